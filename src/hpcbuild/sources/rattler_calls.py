"""py-rattler behind plain functions. It is slow to import, so import this module late."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import rattler
from rattler import package_streaming

from hpcbuild.errors import ToolFailed
from hpcbuild.sources import network
from hpcbuild.sources.condarc import conda_channels


def download(path_in_channel: str, destination: Path, patience: float) -> None:
    def from_channel(channel: str) -> None:
        with _as_tool_failure():
            url = f"{rattler.Channel(channel).base_url.rstrip('/')}/{path_in_channel}"
        if url.startswith("file:"):
            network.copy_from_folder(url, destination)
        else:
            network.with_retries(lambda: asyncio.run(_download(url, destination, patience)))

    network.from_first(conda_channels(), from_channel)


def install(archives: Sequence[Path], draft: Path, *, final_prefix: Path, cache: Path) -> None:
    async def link() -> None:
        records = [await rattler.RepoDataRecord.from_package_archive(path) for path in archives]
        await rattler.install(
            records,
            draft,
            cache_dir=cache,
            alternative_target_prefix=final_prefix,
            execute_link_scripts=False,
            show_progress=False,
        )

    with _as_tool_failure(f"Cannot install conda packages into {final_prefix}: "):
        asyncio.run(link())


async def _download(url: str, destination: Path, patience: float) -> None:
    client = rattler.Client.default_client(max_retries=0)
    with destination.open("wb") as stream:
        transfer = asyncio.ensure_future(package_streaming.download_to_writer(client, url, stream))
        try:
            with _as_tool_failure():
                await _while_it_grows(transfer, stream, patience)
        except ToolFailed as error:
            if stream.tell():
                raise network.CutShort(f"the download was cut short: {error.cause}") from error
            raise


async def _while_it_grows(
    transfer: "asyncio.Future[None]", stream: BinaryIO, patience: float
) -> None:
    """Wait for the transfer. rattler's own limit is on the total time, which suits no big file."""
    size = 0
    while not (await asyncio.wait([transfer], timeout=patience))[0]:
        if stream.tell() == size:
            transfer.cancel()
            raise TimeoutError(f"no answer in {patience:g} s")
        size, patience = stream.tell(), network.STALL_SECONDS
    transfer.result()


@contextmanager
def _as_tool_failure(context: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rattler's errors have no common base
        raise ToolFailed(network.without_secrets(f"{context}{error}")) from error
