"""What the target has: its system libraries, and the programs that load plug-ins."""

import re
from collections import defaultdict
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from hpcbuild.elf import ElfFile, MalformedElf, read_elf
from hpcbuild.verify.catalog import Library
from hpcbuild.verify.tables import Group, Table, load_table, split_version
from hpcbuild.verify.target import FAMILIES, Target, host_libraries


class System:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.assumed = cache(lambda name: Library(name, "assumed", has_unknown_exports=True))
        self.find = cache(self._find)

    def _find(self, name: str) -> Library | None:
        library = self._real(name) if self._target.is_this_host else self._modelled(name)
        is_assumed = any(fnmatchcase(name, glob) for glob in self._target.assumed)
        return library or (self.assumed(name) if is_assumed else None)

    def _real(self, name: str) -> Library | None:
        try:
            elf = read_elf(host_libraries()[name])
        except KeyError, FileNotFoundError, PermissionError, IsADirectoryError, MalformedElf:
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
        """List those of glibc releases that are newer than the tables, up to the ceiling."""
        minors = range(table.newest_glibc[1] + 1, min(self._target.glibc[1], 999) + 1)
        return {f"GLIBC_2.{minor}" for minor in minors}

    def _within_ceilings(self, name: str, versions: tuple[str, ...]) -> frozenset[str]:
        """Drop a real library's versions that are above a ceiling which the user lowered."""

        def is_within(version: str) -> bool:
            family, number = split_version(version)
            ceiling = self._target.ceilings.get(family) if FAMILIES.get(family) == name else None
            return not (number and ceiling and number > ceiling)

        return frozenset(filter(is_within, versions))


class Host(NamedTuple):
    """A program that loads plug-ins."""

    is_plug_in: Callable[[ElfFile], bool]
    libraries: tuple[str, ...] = ()  # the system's that it has loaded, in the order of look-up
    # Matches the start of each name that it defines. None if those follow no pattern.
    symbols: str | None = "(?!)"


def _exporting(pattern: str) -> Callable[[ElfFile], bool]:
    return lambda elf: any(map(re.compile(pattern).match, elf.exports))


PYTHON = Host(
    lambda elf: f"PyInit_{elf.path.name.partition('.')[0]}" in elf.exports,
    ("libpthread.so.0", "libutil.so.1", "libm.so.6"),
    r"_?Py[A-Z_]",
)
NODE = Host(
    lambda elf: elf.path.suffix == ".node" or "napi_register_module_v1" in elf.exports,
    ("libstdc++.so.6", "libm.so.6", "libgcc_s.so.1", "libpthread.so.0"),
    r"napi_|node_|uv_|_ZNK?(2v8|4node)",
)
JAVA = Host(
    lambda elf: "JNI_OnLoad" in elf.exports or any(n.startswith("Java_") for n in elf.exports),
    ("libpthread.so.0", "libm.so.6"),
    r"JNI_|JVM_",
)
HOSTS = (
    PYTHON,
    NODE,
    JAVA,
    Host(_exporting("luaopen_"), symbols="luaL?_"),
    Host(_exporting("boot_"), symbols="Perl|PL_"),
    Host(_exporting("Init_"), symbols="rb_|ruby_|st_|onig"),
    Host(_exporting("R_init_"), symbols=None),
    Host(_exporting("Pg_magic_func$"), symbols=None),  # PostgreSQL
    Host(_exporting("get_module$"), symbols=None),  # PHP
    Host(_exporting("plugin_type$|slurm_spank_"), symbols=None),  # Slurm
)
