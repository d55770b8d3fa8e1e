"""Imports that the loader cannot bind under RTLD_NOW."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hpcbuild.elf import Import, VersionNeed
from hpcbuild.verify import nvidia
from hpcbuild.verify.checks import rebuild_for
from hpcbuild.verify.library import File, Library
from hpcbuild.verify.loader import Load
from hpcbuild.verify.report import Finding
from hpcbuild.verify.search import Search
from hpcbuild.verify.tables import LENIENT_GLIBC, first_definition
from hpcbuild.verify.target import Target

# Slurm, PostgreSQL and others gave these to their plug-ins long before glibc 2.38 had them.
_PROGRAMS_OWN_COPIES = frozenset({"strlcpy", "strlcat"})
_FROM_THE_PROGRAM = Finding(
    "warning",
    "symbol-undefined",
    "imports symbols that none of its libraries defines",
    "It loads only into a process that already has them.",
)


def open_imports(file: File, providers: Mapping[str, Library | None]) -> list[Import]:
    """Those that the file's own dependencies do not settle. Usually there are few."""
    used = [symbol for symbol in file.elf.imports if symbol.is_used]
    names = {symbol.name for symbol in used if not (symbol.need or symbol.is_weak)}
    for provider in filter(None, providers.values()):
        names -= names & provider.exports
    return [
        symbol
        for symbol in used
        if (
            _is_open(symbol.name, symbol.need, providers[symbol.need.library])
            if symbol.need
            else symbol.name in names
        )
    ]


def _is_open(name: str, need: VersionNeed, provider: Library | None) -> bool:
    if provider is None or provider.has_unknown_exports or provider.defines(name, need.version):
        return False
    if provider.offers(need.version):
        # A host can have a version that is newer than the symbol tables.
        return isinstance(provider, File) or need.version in provider.exports_by_version
    return need.is_weak or not provider.versions  # otherwise the version itself is reported


class Binder:
    """Looks for open imports in the whole of one process."""

    def __init__(
        self,
        load: Load,
        imports: Iterable[Import],
        search: Search,
        target: Target,
        provided: Sequence[re.Pattern[str]],
    ) -> None:
        self._load = load
        self._search = search
        self._target = target
        self._provided = provided
        names = {symbol.name for symbol in imports}
        self._definers: dict[str, list[Library]] = defaultdict(list)
        for library in load.parents:
            for name in names & library.exports:
                self._definers[name].append(library)
        self._opaque = {
            nvidia.product_of(library.name)
            for library in load.parents
            if library.has_unknown_exports
        }

    def check(self, imports: Iterable[Import], is_complete: bool) -> Iterator[Finding]:
        """`is_complete`: the program that loads the file is not expected to add any symbol."""
        symbols = defaultdict(list)
        for symbol in imports:
            if symbol.need:
                finding = self._versioned(symbol, symbol.need)
            else:
                finding = self._unversioned(symbol.name, is_complete)
            if finding:
                symbols[finding].append(symbol.name)
        if _FROM_THE_PROGRAM in symbols:  # so this is a plug-in
            for finding, names in list(symbols.items()):
                is_from_glibc = finding.version == "GLIBC_2.38"
                if is_from_glibc and _PROGRAMS_OWN_COPIES.issuperset(names):
                    symbols[_FROM_THE_PROGRAM] += symbols.pop(finding)
        for finding, names in symbols.items():
            yield replace(finding, symbols=tuple(sorted(names)))

    def _versioned(self, symbol: Import, need: VersionNeed) -> Finding | None:
        position, target = self._load.position, self._target
        definers = [d for d in self._definers[symbol.name] if d.defines(symbol.name, need.version)]
        asked = self._load.by_name[need.library]
        if target.glibc >= LENIENT_GLIBC:
            if definers or symbol.is_weak:
                return None
        elif definers and position[definers[0]] < position.get(asked, 0):
            return None
        message = f"asks {need.library} for symbols of {need.version} that it does not have"
        fix = f"Use the release of {need.library} that it was linked to."
        if asked.provenance == "system":
            message, fix = f"{message} on {target.name}", rebuild_for(target)
        return Finding("error", "symbol-missing", message, fix, need.library, need.version)

    def _unversioned(self, name: str, is_complete: bool) -> Finding | None:
        # A library that was not found may well have had it.
        if self._definers[name] or self._load.misses:
            return None
        if any(nvidia.is_symbol_of(product, name) for product in self._opaque if product):
            return None
        if finding := self._system_symbol(name):
            return replace(finding, severity="warning") if None in self._opaque else finding
        is_loaded_by_other = self._load.root.elf.kind != "program"
        if None in self._opaque or (
            is_loaded_by_other and any(pattern.match(name) for pattern in self._provided)
        ):
            return None
        if any(nvidia.is_symbol_of(product, name) for product in self._search.products_at_hand):
            message = "imports symbols that the given CUDA and cuDNN do not provide to it"
            return Finding("error", "symbol-missing", message, "Use those that it was built for.")
        if is_complete:
            return replace(_FROM_THE_PROGRAM, severity="error", fix="Link the code that has them.")
        return _FROM_THE_PROGRAM

    def _system_symbol(self, name: str) -> Finding | None:
        first = first_definition(self._target.arch, name)
        if first is None:
            return None
        library, group = first
        on_target = self._search.system.find(library)
        if on_target and name in on_target.exports:
            message = f"uses {library}, but does not link it"
            fix = f"Link it, or run `patchelf --add-needed {library}`."
            return Finding("error", "symbol-missing", message, fix, library)
        message = f"imports, with no version, symbols that {library} gained in {group.version}"
        fix = rebuild_for(self._target)
        return Finding("error", "symbol-missing", message, fix, library, group.version)
