"""What every kind of transfer shares: how long to wait, when to retry, what not to print."""

import re
from collections.abc import Callable, Iterable

from hpcbuild.errors import ToolFailed

CONNECT_SECONDS = 8.0  # for the first sign of life; compute nodes often drop packets in silence
STALL_SECONDS = 60.0  # for more data, once some has come
ATTEMPTS = 3

_SECRET = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[^/\s]+|(?<=[^\s?]\?)[^\s)'\"]+")


class CutShort(ToolFailed):
    """A transfer began and broke off. Unlike a refusal or silence, this is worth another try."""


def without_secrets(text: str) -> str:
    """Hide what a mirror's URL may hold: a password, a conda token or a signed query."""
    return _SECRET.sub("***", text)


def with_retries(attempt: Callable[[], None]) -> None:
    for _ in range(ATTEMPTS - 1):
        try:
            return attempt()
        except CutShort:
            continue
    return attempt()


def from_first(urls: Iterable[str], attempt: Callable[[str], object]) -> None:
    """Try each URL until one serves. The error says what became of each."""
    failures = []
    for url in urls:
        try:
            attempt(url)
        except ToolFailed as error:
            failures.append(without_secrets(f"{url}: {error.cause}"))
        else:
            return
    raise ToolFailed("; ".join(failures))
