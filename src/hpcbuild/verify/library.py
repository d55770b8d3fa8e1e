"""One object in a simulated process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from hpcbuild.elf import ElfFile

# A "system" library is the target's own. An "assumed" one is taken on trust.
Provenance = Literal["file", "system", "assumed"]


@dataclass(frozen=True, eq=False)
class Library:
    name: str
    provenance: Provenance
    needed: tuple[str, ...] = ()
    versions: frozenset[str] = frozenset()
    exports_by_version: Mapping[str, frozenset[str]] = field(default_factory=dict)
    exports: frozenset[str] = frozenset()
    has_unknown_exports: bool = False

    def defines(self, symbol: str, version: str) -> bool:
        """An export with no version serves an import of any version."""
        exports = self.exports_by_version
        return symbol in exports.get(version, ()) or symbol in exports.get("", ())

    def offers(self, version: str) -> bool:
        return self.provenance == "assumed" or version in self.versions


@dataclass(frozen=True, eq=False, kw_only=True)
class File(Library):
    """A library or program that is judged. `elf.path` has no links in it."""

    elf: ElfFile
    origin: Path  # $ORIGIN: the folder in which it was found, which a link may leave

    @cached_property
    def unlinked_libraries(self) -> tuple[str, ...]:
        """Those that its version needs name and DT_NEEDED does not."""
        return tuple(sorted({need.library for need in self.elf.version_needs} - set(self.needed)))

    @classmethod
    def of(cls, elf: ElfFile, origin: Path) -> Self:
        return cls(
            name=elf.soname or elf.path.name,
            provenance="file",
            needed=elf.needed,
            versions=frozenset(elf.defined_versions),
            exports_by_version=elf.exports_by_version,
            exports=elf.exports,
            elf=elf,
            origin=origin,
        )
