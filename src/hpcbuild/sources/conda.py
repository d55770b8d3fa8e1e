"""conda-forge packages by exact pin: no solver, no channel index and no conda install."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.files import published
from hpcbuild.sources.store import obtain, stored_path

CHANNEL_FIX = "Check the network, or name a mirror of conda-forge in HPCBUILD_CONDA_CHANNEL."


@dataclass(frozen=True)
class CondaPin:
    name: str
    version: str
    build: str
    sha256: str
    subdir: str = "linux-64"
    extension: str = ".conda"

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.build}{self.extension}"

    def transfer(self, destination: Path) -> None:
        from hpcbuild.sources import rattler_calls

        rattler_calls.download(f"{self.subdir}/{self.file_name}", destination)


def has_conda(pins: Sequence[CondaPin]) -> bool:
    return all(stored_path(pin.file_name, pin.sha256).is_file() for pin in pins)


def fetch_conda(pins: Sequence[CondaPin], offline: bool) -> list[Path]:
    return [
        obtain(pin.file_name, pin.sha256, pin.transfer, offline=offline, fix=CHANNEL_FIX)
        for pin in pins
    ]


def install_conda(pins: Sequence[CondaPin], prefix: Path, offline: bool) -> None:
    """Create `prefix` from exactly these packages, whole or not at all.

    A prefix that exists is complete and is left alone, so its name should depend on the pins.
    """
    if prefix.is_dir():
        return
    from hpcbuild.sources import rattler_calls

    prefix = prefix.absolute()
    archives = fetch_conda(pins, offline)
    with (
        published(prefix) as draft,
        # On the prefix's file system, so that files are linked into place and not copied.
        tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".", suffix=".partial") as scratch,
    ):
        named = [Path(scratch, pin.file_name) for pin in pins]  # rattler parses the file name
        for link, archive in zip(named, archives, strict=True):
            link.symlink_to(archive)
        rattler_calls.install(named, draft, final_prefix=prefix, cache=Path(scratch, "cache"))
