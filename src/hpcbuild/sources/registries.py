"""PyPI and conda-forge, each through its own client and so through the user's settings."""

import ast
import os
import re
import sys
from pathlib import Path
from typing import BinaryIO
lazy import asyncio

lazy import rattler
lazy from rattler.package_streaming import download_to_writer

from hpcbuild.credentials import escape_url, for_requests
from hpcbuild.process import run
from hpcbuild.sources import settings, web
from hpcbuild.sources.store import Origin

PIP_URLS = "index-url|extra-index-url|find-links|proxy"
HEAD_BYTES = 64


def from_pypi(origin: Origin, _: str, work: Path, wait: float) -> Path:
    wanted = [f"{origin.name}=={origin.version}", f"--platform={origin.place}", "--no-deps"]
    wanted += [f"--python-version={origin.python}"] if origin.python else []
    wanted += ["--only-binary=:all:"]  # a source distribution would run its own code
    # pip takes an index that answers 503 for an empty one, so it must retry by itself.
    limits = [f"--timeout={wait}", f"--retries={web.ATTEMPTS - 1}", "--no-cache-dir"]
    run_pip(Path(sys.executable), "download", *wanted, *limits, f"--dest={work}", scratch=work)
    return next(work.glob("*.whl"))


def run_pip(python: Path, *arguments: str | Path, scratch: Path | None = None) -> str:
    """Run pip with the user's settings, escaped so that it neither misreads nor prints a secret."""
    settings.apply_client_settings()
    pip: list[str | Path] = [python, "-P", "-m", "pip", "--no-input", "--disable-pip-version-check"]
    listed = run([*pip, "config", "list"], prints_secrets=True)
    env = os.environ | ({"TMPDIR": str(scratch)} if scratch else {})
    env |= {name: for_requests(url) for name, url in env.items() if name.lower().endswith("_proxy")}
    for section in ("global", arguments[0], ":env:"):  # a later one overrides
        for key, text in re.findall(rf"^{section}\.({PIP_URLS})=(.*)", listed, re.MULTILINE):
            urls = settings.split_urls(value := ast.literal_eval(text))
            escape = settings.proxy_url if key == "proxy" else escape_url
            escaped = " ".join(for_requests(escape(url)) for url in urls)
            env[f"PIP_{key.upper().replace('-', '_')}"] = escaped if "@" in value else value
    return web.run_client([*pip, *arguments], Path.cwd(), env)


def from_conda(origin: Origin, channel: str, work: Path, wait: float) -> Path:
    async def transfer(url: str, rest: _Rest, wait: float) -> None:
        """Limit the time without data. rattler's own limit is on the total time."""
        client = rattler.Client.default_client(max_retries=0, headers=rest.headers)
        task, received = asyncio.ensure_future(download_to_writer(client, url, rest)), 0
        while not (await asyncio.wait([task], timeout=wait))[0]:
            if rest.received == received:
                raise TimeoutError(f"no answer in {wait:g} s")
            received, wait = rest.received, web.STALL_SECONDS
        task.result()

    base = channel if "://" in channel else rattler.Channel(channel).base_url
    url, file = f"{base.rstrip('/')}/{origin.place}/{origin.file_name}", work / "download"
    if url.startswith("file:"):
        return web.download(url, file, wait)
    with file.open("a+b") as stream:
        rest = _Rest(stream)
        try:
            asyncio.run(transfer(url, rest, wait))
        except Exception as error:  # rattler's errors have no common base
            if rest.received:
                raise web.CutShort(f"the download was cut short: {error}") from error
            if settings.has_proxy() and "error sending request" in str(error):
                raise web.PassingFault(str(error)) from error  # all that it says of a proxy's 503
            raise web.failure(str(error)) from error
    return file


class _Rest:
    """Takes the rest of a file from rattler, which does not tell if the server began anew."""

    def __init__(self, stream: BinaryIO) -> None:
        self.headers = {"Range": f"bytes={stream.tell()}-"} if stream.tell() else {}
        self.received = 0
        stream.seek(0)
        self._stream, self._head = stream, stream.read(HEAD_BYTES)

    def write(self, chunk: bytes) -> None:
        if not self.received and chunk[:HEAD_BYTES] == self._head:
            self._stream.truncate(0)
        self.received += self._stream.write(chunk)
