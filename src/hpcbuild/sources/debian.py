"""Debian's binary packages, and the upstream tarballs of its source packages."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hpcbuild.errors import ToolFailed
from hpcbuild.sources import apt, network
from hpcbuild.sources.store import obtain, scratch_beside, stored_path

Binaries = Mapping[str, tuple[str, str]]  # name: (version, sha256)
MIRROR_FIX = f"This needs apt-get and a Debian mirror: the host's own, or {apt.MIRROR_VARIABLE}."


def has_debian_binaries(packages: Binaries) -> bool:
    return all(
        stored_path(_deb_name(name, version), sha256).is_file()
        for name, (version, sha256) in packages.items()
    )


def fetch_debian_binaries(
    suite: str, components: Sequence[str], packages: Binaries, offline: bool
) -> list[Path]:
    def transfer(name: str, version: str, destination: Path) -> None:
        def from_mirror(mirror: str, folder: Path) -> Path:
            apt.index("deb", mirror, suite, components).get(
                "download", f"{name}={version}", cwd=folder
            )
            return next(folder.glob("*.deb"))

        _transfer(from_mirror, destination)

    return [
        obtain(
            _deb_name(name, version),
            sha256,
            functools.partial(transfer, name, version),
            offline=offline,
            fix=MIRROR_FIX,
        )
        for name, (version, sha256) in packages.items()
    ]


def transfer_orig(suite: str, file_name: str, destination: Path) -> None:
    """Ask for the package without a version: Debian's revisions change, and the tarball stays."""
    package = file_name.partition("_")[0]

    def from_mirror(mirror: str, folder: Path) -> Path:
        index = apt.index("deb-src", mirror, suite, ["main", "contrib", "non-free"])
        request = ("source", "--only-source", "--download-only", "--tar-only", package)
        if f" {file_name} " not in index.get(*request, "--print-uris", cwd=folder):
            raise ToolFailed(f"{suite} no longer has this version")
        index.get(*request, cwd=folder)
        return folder / file_name

    _transfer(from_mirror, destination)


def _transfer(from_mirror: Callable[[str, Path], Path], destination: Path) -> None:
    mirrors = apt.debian_mirrors()
    if not mirrors:
        raise ToolFailed("this host has no apt-get with a Debian mirror")
    with scratch_beside(destination) as work:
        network.from_first(mirrors, lambda mirror: from_mirror(mirror, work).replace(destination))


def _deb_name(name: str, version: str) -> str:
    return f"{name}_{version.replace(':', '%3a')}.deb"
