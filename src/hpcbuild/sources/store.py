"""What can be downloaded, and the folder that keeps it.

The files' names hold checksums, so a copy of the folder works in any other home.
"""

import atexit
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from hpcbuild.credentials import public_url
from hpcbuild.drafts import draft_beside
from hpcbuild.errors import ToolFailed
from hpcbuild.files import CLOCK_TICK_SECONDS, existing_part, fingerprint, sha256_of
from hpcbuild.paths import home

FORMAT = "v1"
CARRIED_SOURCES = "HPCBUILD_CARRIED_SOURCES"
COMMIT = "[0-9a-f]{40}"

_recordings: list[set[Path]] = []
_checksums: dict[tuple[object, ...], str] = {}


@dataclass(frozen=True)
class Origin:
    """One place that a pinned file or commit can come from."""

    kind: Literal["debian", "conda", "pypi", "url", "git"]
    text: str  # for people and for the manifest, so it names no mirror and holds no secret
    checksum: str  # sha256:HEX, sha1:HEX, git:COMMIT or ref:ID; empty where nothing is pinned
    file_name: str
    # A URL; or in a registry, the Debian suite, the conda subdir or the wheel's platform tag.
    place: str = field(repr=False)
    name: str = ""
    version: str = ""  # for git, the commit, tag or branch
    python: str = ""  # what a wheel is for, unless it suits any
    # (path in the package, path in upstream's layout). Empty: the archive's one top folder.
    take: tuple[tuple[str, str], ...] = ()

    @property
    def sha256(self) -> str:
        algorithm, _, digits = self.checksum.partition(":")
        return digits if algorithm == "sha256" else ""

    @property
    def stored_path(self) -> Path:
        return self.path_for(self.sha256)

    def path_for(self, sha256: str, commit: str = "") -> Path:
        """Name the stored file, once its SHA-256, and for git its commit, are known."""
        kind, _, pinned = self.checksum.partition(":")
        names = {
            "git": f"git-{pinned}-{sha256}.tar.gz",
            "ref": f"ref_{pinned}-{commit}-{sha256}.tar.gz",
            "sha1": f"sha1_{pinned}-{sha256}-{self.file_name}",
        }
        return store_folder() / names.get(kind, f"{sha256[:16]}-{self.file_name}")

    def copies(self) -> dict[Path, str]:
        """List the stored files, each with the SHA-256 that it should have."""
        if not self.checksum:
            return {}
        if not self.sha256:
            found = _stored_files(self.path_for("?" * 64, "*").name)
            return {path: re.findall(r"\b\w{64}\b", path.name)[0] for path in found}
        # Earlier releases kept a URL's query in the name.
        name = f"{self.sha256[:16]}-*" if "?" in self.place else self.stored_path.name
        return dict.fromkeys(_stored_files(name), self.sha256)

    @classmethod
    def conda(cls, path_in_channel: str, sha256: str) -> Self:
        subdir, file = path_in_channel.split("/")
        name, version, _ = file.rsplit("-", 2)
        return cls("conda", f"conda-forge {file}", f"sha256:{sha256}", file, subdir, name, version)

    @classmethod
    def deb(cls, suite: str, name: str, version: str, sha256: str) -> Self:
        file = f"{name}_{version.replace(':', '%3a')}.deb"
        text = f"Debian {suite} {file}"
        return cls("debian", text, f"sha256:{sha256}", file, suite, name, version)

    @classmethod
    def debian_source(cls, suite: str, file: str, sha256: str) -> Self:
        """Name upstream's tarball, which stays while Debian's revisions of it change."""
        name = file.partition("_")[0]
        return cls("debian", f"Debian {suite} {file}", f"sha256:{sha256}", file, suite, name)

    @classmethod
    def wheel(
        cls, name: str, version: str, sha256: str, platform: str = "any", python: str = ""
    ) -> Self:
        file, text = f"{name}-{version}-{platform}.whl", f"PyPI {name} {version}"
        return cls("pypi", text, f"sha256:{sha256}", file, platform, name, version, python)

    @classmethod
    def url(cls, url: str, sha256: str | None, sha1: str = "") -> Self:
        text = public_url(url)
        file = re.sub(r"[^\w.+~-]", "_", text.partition("?")[0].rpartition("/")[2])[-100:]
        checksum = f"sha256:{sha256}" if sha256 else sha1 and f"sha1:{sha1}"
        return cls("url", text, checksum, file, url)

    @classmethod
    def git_commit(cls, url: str, commit: str) -> Self:
        text = f"{public_url(url)} at commit {commit}"
        return cls("git", text, f"git:{commit}", "source.tar.gz", url, version=commit)

    @classmethod
    def git_ref(cls, url: str, ref: str, ref_id: str = "") -> Self:
        """Name a tag or branch. The first fetch settles its commit for that store."""
        text, ref_id = f"{public_url(url)} at {ref}", ref_id or fingerprint([url, ref])[:16]
        return cls("git", text, f"ref:{ref_id}", "source.tar.gz", url, version=ref)


def store_folder() -> Path:
    chosen = os.environ.get("HPCBUILD_SOURCES")
    return (Path(chosen).expanduser().resolve() if chosen else home() / "sources") / FORMAT


def _stored_files(pattern: str) -> list[Path]:
    """Look in the store, and in the one that came with a carried hpcbuild, which only serves."""
    carried = os.environ.get(CARRIED_SOURCES)
    folders = [store_folder(), *([Path(carried, FORMAT)] if carried else [])]
    return [path for folder in folders for path in sorted(folder.glob(pattern)) if path.is_file()]


def add(file: Path, destination: Path, sha256: str) -> None:
    """Give a checked file its name in the store."""
    file.replace(destination)
    _checksums[_stamp(destination)] = sha256
    record_use(destination)


def draft_until_exit(path: Path) -> Path:
    """Give an unused path beside `path`, which is removed when this process ends."""
    draft = ExitStack()
    atexit.register(draft.close)
    return draft.enter_context(draft_beside(path))


def check_writable() -> None:
    nearest = existing_part(store_folder())
    if not os.access(nearest, os.W_OK):
        raise ToolFailed(
            f"Something must be downloaded, and the source store, {nearest}, is read-only.",
            "Point HPCBUILD_SOURCES at a copy of it, or another folder, that you may write to.",
        )


def is_intact(path: Path, sha256: str) -> bool:
    try:
        return checksum_of(path) == sha256
    except OSError:  # purged just now, another user's, or on a failed disk
        return False


def checksum_of(path: Path) -> str:
    """Compute a file's SHA-256, once in a process unless the file changes."""
    stamp = _stamp(path)
    is_settled = time.time() - path.stat().st_ctime > CLOCK_TICK_SECONDS
    found = _checksums.get(stamp) or sha256_of(path)
    if is_settled:
        _checksums[stamp] = found
    return found


def _stamp(path: Path) -> tuple[object, ...]:
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def recording_use() -> Iterator[set[Path]]:
    """Collect the stored files that are used meanwhile: all that a host with no network needs."""
    _recordings.append(set())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def record_use(path: Path) -> None:
    for recording in _recordings:
        recording.add(path)
