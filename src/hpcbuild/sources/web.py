"""Downloads by URL."""

import functools
import re
from pathlib import Path

from hpcbuild.errors import ToolFailed
from hpcbuild.sources import network, settings
from hpcbuild.sources.store import receive

CHUNK = 1 << 20
MIRROR_FIX = f"Check the network and https_proxy, or name a mirror in {settings.MIRRORS_VARIABLE}."


def download(url: str, destination: Path, sha256: str | None) -> str:
    """Save an upstream URL, or its mirror's copy, and return its SHA-256.

    `destination` appears whole and checked, or stays as it was.
    """
    ways = [way for _, way in settings.routes(url)]
    if not ways:
        raise ToolFailed(f"Cannot download {url}: {settings.LEFT_OUT}.", MIRROR_FIX)
    try:
        return network.from_first(
            ways, lambda way: receive(destination, sha256, functools.partial(transfer, way))
        )
    except ToolFailed as error:
        raise ToolFailed(f"Cannot download {error.cause}", MIRROR_FIX) from error


def transfer(url: str, destination: Path) -> None:
    if url.startswith("file:"):
        network.copy_from_folder(url, destination)
    else:
        network.with_retries(lambda: _get(url, destination))


def _get(url: str, destination: Path) -> None:
    import requests
    import urllib3

    waits = (network.CONNECT_SECONDS, network.STALL_SECONDS)
    try:
        response = requests.get(
            url, stream=True, timeout=waits, headers={"Accept-Encoding": "identity"}
        )
    except requests.Timeout as error:
        raise ToolFailed("no answer") from error
    except requests.RequestException as error:
        raise ToolFailed(_root_cause(error)) from error
    with response, destination.open("wb") as stream:
        if response.status_code != requests.codes.ok:
            raise ToolFailed(f"HTTP {response.status_code} {response.reason}")
        try:
            # Undecoded, because some servers label a .tar.gz as a gzip-encoded tar.
            stream.writelines(response.raw.stream(CHUNK, decode_content=False))
        except urllib3.exceptions.HTTPError as error:
            raise network.CutShort(f"the download was cut short: {_root_cause(error)}") from error


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return re.sub(r"^\[Errno -?\d+\] ", "", str(error))
