"""Named groups of pinned packages, from toolchains/pins/."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from hpcbuild import sources
from hpcbuild.toolchain.shipped import shipped


@dataclass(frozen=True)
class CondaGroup:
    pins: tuple[sources.CondaPin, ...]

    def is_stored(self) -> bool:
        return sources.has_conda(self.pins)

    def is_obtainable(self) -> bool:
        return True

    def fetch(self, offline: bool) -> list[Path]:
        return sources.fetch_conda(self.pins, offline)


@dataclass(frozen=True)
class DebianGroup:
    suite: str
    packages: dict[str, tuple[str, str]]

    def is_stored(self) -> bool:
        return sources.has_debian_binaries(self.packages)

    def is_obtainable(self) -> bool:
        return self.is_stored() or bool(sources.debian_mirrors())

    def fetch(self, offline: bool) -> list[Path]:
        components = ("main", "non-free")
        return sources.fetch_debian_binaries(self.suite, components, self.packages, offline)


@dataclass(frozen=True)
class WheelGroup:
    pin: sources.WheelPin

    def is_stored(self) -> bool:
        return sources.has_wheel(self.pin)

    def is_obtainable(self) -> bool:
        return True

    def fetch(self, offline: bool) -> list[Path]:
        return [sources.fetch_wheel(self.pin, offline)]


Group = CondaGroup | DebianGroup | WheelGroup


def group_names() -> list[str]:
    files = ("pins/debian", "pins/conda", "pins/pypi")
    return [name for file in files for name in shipped(file) if name != "format_version"]


def group(name: str) -> Group:
    if entry := shipped("pins/debian").get(name):
        return DebianGroup(entry["suite"], entry["packages"])
    if entry := shipped("pins/pypi").get(name):
        return WheelGroup(sources.WheelPin(**entry))
    return conda_group(name)


@functools.cache
def conda_group(*names: str) -> CondaGroup:
    """The union of those groups."""
    files = {file: sha256 for name in names for file, sha256 in shipped("pins/conda")[name].items()}
    return CondaGroup(tuple(conda_pin(file, sha256) for file, sha256 in files.items()))


def conda_pin(file: str, sha256: str) -> sources.CondaPin:
    subdir, stem, extension = re.split(r"/|(?=\.conda$|\.tar\.bz2$)", file)
    name, version, build = stem.rsplit("-", 2)
    return sources.CondaPin(name, version, build, sha256, subdir, extension)
