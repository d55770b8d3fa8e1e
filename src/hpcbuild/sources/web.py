"""Download by URL, and what every client shares: how long to wait, and what to try again."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

lazy import requests
lazy import urllib3

from hpcbuild.credentials import for_requests, split_credentials
from hpcbuild.errors import ToolFailed
from hpcbuild.process import run
from hpcbuild.sources import settings

CONNECT_SECONDS = 8.0  # for the first sign of life; compute nodes often drop packets in silence
STALL_SECONDS = 90.0  # for data from a live server; a caching mirror may fetch a big file first
ATTEMPTS = 5
CHUNK = 1 << 16

# In the words of requests, rattler, apt-get, pip and git.
PASSING = re.compile(
    r"[\s(](408|429|50[0234])(\s|$)|reset by peer|closed connection|Error reading from server"
    r"|IncompleteRead|early EOF|RPC failed|Empty reply|Undetermined Error|Wheel .* is invalid"
)


class PassingFault(ToolFailed):
    """Unlike a refusal or silence, this is worth another try."""


class CutShort(PassingFault):
    """Data came, so the next try need not wait."""


class Mismatch(ToolFailed):
    """What has come so far is not the file."""


class NotFound(ToolFailed):
    pass


class Silence(ToolFailed):
    pass


def failure(reason: str, details: str = "") -> ToolFailed:
    """Choose the kind of error from a client's words."""
    text = f"{reason}\n{details}"
    if PASSING.search(text):
        return PassingFault(reason)
    if re.search(r"[\s(]416\s|Hash Sum mismatch", text):  # 416: there is no more to resume
        return Mismatch(reason)
    return NotFound(reason) if re.search(r"[\s(]404(\s|$)", text) else ToolFailed(reason)


def download(url: str, file: Path, wait: float) -> Path:
    """Save a URL as `file`. What that holds already is taken for the start."""
    if not url.startswith("file:"):
        return _get(url, file, wait)
    source = Path(unquote(urlsplit(url).path))
    if not source.is_file() or not os.access(source, os.R_OK):
        raise NotFound("no readable file there")
    return shutil.copyfile(source, file)


def _get(url: str, file: Path, wait: float) -> Path:
    url, credentials = split_credentials(url)
    headers = {"Accept-Encoding": "identity"}
    if file.exists():
        headers["Range"] = f"bytes={file.stat().st_size}-"
    try:
        proxies = requests.utils.get_environ_proxies(url)
        response = requests.get(
            url,
            auth=cast(Any, credentials),
            headers=headers,
            proxies={scheme: for_requests(proxy) for scheme, proxy in proxies.items()},
            stream=True,
            timeout=(wait, STALL_SECONDS),
            verify=settings.certificates("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        )
    except requests.Timeout as error:
        raise Silence("no answer") from error
    except (requests.RequestException, ValueError) as error:
        raise failure(_root_cause(error)) from error
    with response:
        if response.status_code not in (requests.codes.ok, requests.codes.partial_content):
            raise failure(f"HTTP {response.status_code} {response.reason}")
        with file.open("wb" if response.status_code == requests.codes.ok else "ab") as stream:
            try:
                # Undecoded, because some servers label a .tar.gz as a gzip-encoded tar.
                stream.writelines(response.raw.stream(CHUNK, decode_content=False))
            except urllib3.exceptions.HTTPError as error:
                raise CutShort(f"the download was cut short: {_root_cause(error)}") from error
    return file


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return re.sub(r"^\[Errno -?\d+\] ", "", str(error))


def run_client(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str] = os.environ
) -> str:
    """Run apt-get, pip or git, and cut a failure down to the line that says why."""
    # Messages in English, but the user's encoding, in which pip reads its settings.
    encoding = env.get("LC_ALL") or env.get("LC_CTYPE", "")
    english = {"LC_ALL": "", "LC_MESSAGES": "C", "LC_CTYPE": encoding}
    try:
        return run(command, cwd=cwd, env={**env, **english})
    except ToolFailed as error:
        line = re.search("^(?:E|ERROR|fatal): (.*)", error.cause, re.MULTILINE)
        complaints = re.sub("(?m)^(Get:|Fetched|Need to get| *Downloading).*", "", error.cause)
        raise failure(line[1] if line else error.cause, complaints) from error
