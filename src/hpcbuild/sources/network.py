"""What every kind of transfer shares: how long to wait, when to retry, what not to print."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from hpcbuild.errors import ToolFailed

CONNECT_SECONDS = 8.0  # for the first sign of life; compute nodes often drop packets in silence
STALL_SECONDS = 90.0  # for data from a live server; a caching mirror may fetch a big file first
ATTEMPTS = 3

T = TypeVar("T")
_SECRET = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[^/\s]+|(?<=[^\s?]\?)[^\s)'\"]+")


class CutShort(ToolFailed):
    """A transfer began and broke off. Unlike a refusal or silence, this is worth another try."""


def without_secrets(text: str) -> str:
    """Hide what a mirror's URL may hold: a password, a conda token or a signed query."""
    return _SECRET.sub("***", text)


def first_wait(*, hasty: bool) -> float:
    """For clients that cannot tell a slow server from a silent one. Be hasty if others remain."""
    return CONNECT_SECONDS if hasty else STALL_SECONDS


def copy_from_folder(file_url: str, destination: Path) -> None:
    """The transfer for a mirror on a shared file system."""
    source = Path(unquote(urlsplit(file_url).path))
    if not source.is_file() or not os.access(source, os.R_OK):
        raise ToolFailed("no readable file there")
    shutil.copyfile(source, destination)


def with_retries(attempt: Callable[[], None]) -> None:
    for _ in range(ATTEMPTS - 1):
        try:
            return attempt()
        except CutShort:
            continue
    return attempt()


def from_first(urls: Iterable[str], attempt: Callable[[str], T]) -> T:
    """Try each URL until one serves. The error says what became of each."""
    failures = []
    for url in urls:
        try:
            return attempt(url)
        except ToolFailed as error:
            failures.append(without_secrets(f"{url}: {error.cause}"))
    raise ToolFailed("; ".join(failures))


def reason_from(error: ToolFailed, marker: str) -> ToolFailed:
    """A client's failure, cut down to its first line that starts with `marker`."""
    line = re.search(f"^{marker}(.*)", error.cause, re.MULTILINE)
    return ToolFailed(without_secrets(line[1] if line else error.cause))
