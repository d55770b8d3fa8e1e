"""The libraries that the target itself provides."""

from collections import defaultdict
from fnmatch import fnmatchcase

from hpcbuild.elf import MalformedElf, read_elf
from hpcbuild.verify import this_host
from hpcbuild.verify.library import Library
from hpcbuild.verify.tables import Group, Table, load_table, split_version
from hpcbuild.verify.target import FAMILIES, Target


class System:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._found: dict[str, Library | None] = {}

    def find(self, name: str) -> Library | None:
        if name not in self._found:
            library = self._real(name) if self._target.is_this_host else self._modelled(name)
            if not library and any(fnmatchcase(name, glob) for glob in self._target.assumed):
                library = assumed_library(name)
            self._found[name] = library
        return self._found[name]

    def _real(self, name: str) -> Library | None:
        try:
            elf = read_elf(this_host.host_libraries()[name])
        except (KeyError, OSError, MalformedElf):
            return None
        versions = self._within_ceilings(name, elf.defined_versions)
        return Library(name, "system", elf.needed, versions, elf.exports_by_version, elf.exports)

    def _modelled(self, name: str) -> Library | None:
        listed = self._target.libraries
        if listed is not None and name not in listed:
            return None
        table = load_table(self._target.arch, name)
        if table is None:
            if listed is None:
                return None
            return Library(name, "system", (), frozenset(listed[name]), has_unknown_exports=True)

        groups = [group for group in table.groups if self._has_arrived(group)]
        if not groups:
            return None
        exports: dict[str, frozenset[str]] = defaultdict(frozenset)
        for group in groups:
            # A version outlives its symbols: libpthread kept all of its versions after 2.34.
            has_left = group.until and group.until <= self._target.glibc
            exports[group.version] |= frozenset() if has_left else group.symbols
        if listed is None:
            versions = frozenset(exports) | self._future_versions(table)
        else:
            # Private symbols change with every build, and a host file does not list symbols.
            versions = self._within_ceilings(name, listed[name]) - {"GLIBC_PRIVATE"}
        names = frozenset().union(*exports.values())
        return Library(name, "system", table.needed, versions, dict(exports), names)

    def _has_arrived(self, group: Group) -> bool:
        if group.since:
            return group.since <= self._target.glibc
        family, number = split_version(group.version)
        ceiling = self._target.ceiling(family)
        return not group.version or bool(number and ceiling and number <= ceiling)

    def _future_versions(self, table: Table) -> set[str]:
        """Those of glibc releases that are newer than the tables, and within the ceiling."""
        minors = range(table.newest_glibc[1] + 1, min(self._target.glibc[1], 999) + 1)
        return {f"GLIBC_2.{minor}" for minor in minors}

    def _within_ceilings(self, name: str, versions: tuple[str, ...]) -> frozenset[str]:
        """A real library's versions, less those above a ceiling that the user lowered."""

        def is_within(version: str) -> bool:
            family, number = split_version(version)
            ceiling = self._target.ceilings.get(family) if FAMILIES.get(family) == name else None
            return not (number and ceiling and number > ceiling)

        return frozenset(filter(is_within, versions))


def assumed_library(name: str) -> Library:
    return Library(name, "assumed", has_unknown_exports=True)
