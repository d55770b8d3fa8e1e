"""The places that one release of a source can come from."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hpcbuild.files import fingerprint
from hpcbuild.sources import debian, git, settings, web
from hpcbuild.sources.conda import CondaPin
from hpcbuild.sources.pypi import WheelPin
from hpcbuild.sources.store import receive, stored_path


@dataclass(frozen=True, kw_only=True)
class Origin(ABC):
    kind: ClassVar[str]
    # (path in the package, path in upstream's layout). Empty: the archive's one top folder.
    take: tuple[tuple[str, str], ...] = ()

    @property
    @abstractmethod
    def text(self) -> str:
        """For people and for the manifest. It never names a mirror."""

    @property
    @abstractmethod
    def checksum(self) -> str: ...

    @abstractmethod
    def stored(self) -> list[tuple[Path, str]]:
        """Files in the store, each with the SHA-256 that it should have."""

    @abstractmethod
    def fetch(self, route: str) -> None: ...

    def checksum_of(self, stored: Path) -> str:
        """What the manifest records."""
        return self.checksum

    def routes(self) -> list[tuple[int, str]]:
        """The allowed URLs, with their ranks. A registry has none: its client knows the way."""
        ranks = settings.origin_ranks()
        return [(ranks[self.kind], "")] if self.kind in ranks else []


@dataclass(frozen=True, kw_only=True)
class FileOrigin(Origin):
    file_name: str
    sha256: str

    @property
    def checksum(self) -> str:
        return f"sha256:{self.sha256}"

    def stored(self) -> list[tuple[Path, str]]:
        path = stored_path(self.file_name, self.sha256)
        return [(path, self.sha256)] if path.is_file() else []

    def fetch(self, route: str) -> None:
        path = stored_path(self.file_name, self.sha256)
        receive(path, self.sha256, functools.partial(self.transfer, route))

    @abstractmethod
    def transfer(self, route: str, destination: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class DebianOrigin(FileOrigin):
    kind = "debian"
    suite: str

    @property
    def text(self) -> str:
        return f"Debian {self.suite} {self.file_name}"

    def transfer(self, route: str, destination: Path) -> None:
        debian.transfer_orig(self.suite, self.file_name, destination)


@dataclass(frozen=True, kw_only=True)
class PackageOrigin(FileOrigin):
    pin: CondaPin | WheelPin

    def transfer(self, route: str, destination: Path) -> None:
        self.pin.transfer(destination, hasty=True)


class CondaOrigin(PackageOrigin):
    kind = "conda"

    @property
    def text(self) -> str:
        return f"conda-forge {self.file_name}"


class PypiOrigin(PackageOrigin):
    kind = "pypi"

    @property
    def text(self) -> str:
        return f"PyPI {self.pin.name} {self.pin.version}"


@dataclass(frozen=True, kw_only=True)
class UpstreamOrigin(Origin):
    url: str

    def routes(self) -> list[tuple[int, str]]:
        return settings.routes(self.url)


@dataclass(frozen=True, kw_only=True)
class UrlOrigin(UpstreamOrigin, FileOrigin):
    @property
    def text(self) -> str:
        return self.url

    def transfer(self, route: str, destination: Path) -> None:
        web.transfer(route, destination)


@dataclass(frozen=True, kw_only=True)
class GitOrigin(UpstreamOrigin):
    commit: str

    @property
    def text(self) -> str:
        return f"{self.url} at commit {self.commit}"

    @property
    def checksum(self) -> str:
        return f"git:{self.commit}"

    def stored(self) -> list[tuple[Path, str]]:
        return git.stored_snapshots("git", self.commit)

    def fetch(self, route: str) -> None:
        git.fetch_snapshot(route, self.commit, "git")


@dataclass(frozen=True, kw_only=True)
class GitRefOrigin(UpstreamOrigin):
    """For a source whose commit is not known. The first fetch settles it for that store."""

    ref: str

    @property
    def text(self) -> str:
        return f"{self.url} at {self.ref}"

    @property
    def checksum(self) -> str:
        return f"ref:{fingerprint([self.url, self.ref])[:16]}"

    @property
    def _shelf(self) -> str:
        return self.checksum.replace(":", "_")

    def checksum_of(self, stored: Path) -> str:
        return f"git:{git.commit_of(stored)}"

    def stored(self) -> list[tuple[Path, str]]:
        return git.stored_snapshots(self._shelf)

    def fetch(self, route: str) -> None:
        git.fetch_snapshot(route, self.ref, self._shelf)
