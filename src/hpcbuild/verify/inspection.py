"""One run of `verify`: it loads files on paper and collects what the checks find."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from hpcbuild.elf import Import
from hpcbuild.verify import nvidia
from hpcbuild.verify.catalog import Catalog
from hpcbuild.verify.checks.layout import check_interpreter, check_layout, check_static_tls
from hpcbuild.verify.checks.needs import check_preloading, check_versions
from hpcbuild.verify.checks.run_paths import check_run_paths
from hpcbuild.verify.checks.symbols import Binder, open_imports
from hpcbuild.verify.floors import floors_of
from hpcbuild.verify.inputs import Input
from hpcbuild.verify.library import File, Library
from hpcbuild.verify.loader import Load
from hpcbuild.verify.processes import process_for
from hpcbuild.verify.report import Finding
from hpcbuild.verify.search import Miss, Search
from hpcbuild.verify.target import Target
from hpcbuild.versions import Version

_FATAL_WHEN_STRICT = {"symbol-undefined", "executable-stack", "run-path-unsafe", "needs-preloading"}
Providers = dict[str, Library | None]


class Inspection:
    def __init__(
        self,
        catalog: Catalog,
        search: Search,
        target: Target,
        strict: bool,
        provided_symbols: Sequence[re.Pattern[str]],
    ) -> None:
        self.catalog = catalog
        self.search = search
        self.target = target
        self.strict = strict
        self._provided_symbols = provided_symbols
        self.first_load: dict[File, Load] = {}  # of every file that was judged
        self.loads: dict[Load, Input] = {}
        self.findings: dict[Finding, tuple[str, ...]] = {}  # each with the first chain to it
        self.floors: dict[str, Version] = {}
        self.assumed: set[str] = set()
        self._open_imports: dict[tuple[File, bool, tuple[Library | None, ...]], list[Import]] = {}

    def load(self, root: File, source: Input, opened_by: Sequence[File] = ()) -> Load:
        """Judge `root` and all that it brings into a process."""
        process = process_for(root.elf, source.is_wheel)
        load = Load(root, self.search, process.resident, opened_by)
        self.loads[load] = source
        for file in load.files:
            self.first_load.setdefault(file, load)

        is_dlopened = root.elf.kind != "program"
        pending = {file: self._check_file(file, load, is_dlopened) for file in load.files}
        if imports := [symbol for symbols in pending.values() for symbol in symbols]:
            binder = Binder(load, imports, self.search, self.target, self._provided_symbols)
            for file, symbols in pending.items():
                self.add(file, binder.check(symbols, process.is_complete), load)
        if is_dlopened:
            for file, finding in check_static_tls(load):
                self.add(file, [finding], load)
        else:
            self.add(root, check_interpreter(root.elf, self._has_interpreter(root)), load)
        return load

    def dlopen(self, caller: File, name: str) -> File | Miss:
        """Search as `dlopen(name)` in `caller` would, and judge what is found."""
        load = self.first_load[caller]
        callers = [file for file in load.loaders(caller) if isinstance(file, File)]
        relied_on = [file for file in callers if not self.strict or file.elf.kind == "library"]
        found = self.search.find(name, relied_on)
        if not isinstance(found, File):
            return found if isinstance(found, Miss) else Miss()
        if found not in self.first_load:
            self.load(found, self.input_of(caller), callers)
        return found

    def add(self, file: File, findings: Iterable[Finding], load: Load | None = None) -> None:
        load = load or self.first_load[file]
        for finding in findings:
            path = file.elf.path
            is_ours = self.catalog.owner(path) and not nvidia.product_of(file.name)
            if finding.severity == "warning" and not is_ours:
                continue
            if self.strict and finding.code in _FATAL_WHEN_STRICT:
                finding = replace(finding, severity="error")
            label = self.input_of(file).label
            placed = replace(finding, input=label, file=self.catalog.name_of(path))
            if placed not in self.findings:
                self.findings[placed] = tuple(map(self.name_of, load.chain(file)))

    def escalate(self, file: File, is_fatal: Callable[[Finding], bool]) -> None:
        """Make errors of those of a file's warnings that a package's rules know to be fatal."""
        place = (self.input_of(file).label, self.name_of(file))
        for finding in [each for each in self.findings if (each.input, each.file) == place]:
            if is_fatal(finding):
                self.findings[replace(finding, severity="error")] = self.findings.pop(finding)

    def add_at(self, source: Input, file: str, finding: Finding) -> None:
        """A finding about a whole input, or about a file that cannot be loaded."""
        self.findings[replace(finding, input=source.label, file=file)] = ()

    def input_of(self, file: File) -> Input:
        """The input that holds the file, or else the one that led to it."""
        return self.catalog.owner(file.elf.path) or self.loads[self.first_load[file]]

    def name_of(self, library: Library) -> str:
        return self.catalog.name_of(library.elf.path) if isinstance(library, File) else library.name

    def providers(self, file: File, load: Load) -> Providers:
        providers = {name: load.by_name.get(name) for name in file.needed}
        for name in file.unlinked_libraries:
            providers[name] = load.by_name.get(name) or self._preloaded(name, load)
        return providers

    def _preloaded(self, name: str, load: Load) -> Library | None:
        found = self.search.find(name, []) if nvidia.product_of(name) else None
        return load.by_name.setdefault(name, found) if isinstance(found, Library) else None

    def _check_file(self, file: File, load: Load, is_dlopened: bool) -> list[Import]:
        """The checks that depend on direct dependencies alone are made once."""
        providers = self.providers(file, load)
        key = (file, is_dlopened, tuple(providers.values()))
        if key not in self._open_imports:
            self._open_imports[key] = open_imports(file, providers)
            self.add(file, check_versions(file, providers, self.target), load)
            self.add(file, check_preloading(file), load)
            self.add(file, check_layout(file.elf, self.target, is_dlopened), load)
            self.add(file, check_run_paths(file, self.search), load)
            for family, number in floors_of(file, providers):
                self.floors[family] = max(number, self.floors.get(family, number))
            self.assumed.update(n for n, p in providers.items() if p and p.provenance == "assumed")
        return self._open_imports[key]

    def _has_interpreter(self, program: File) -> bool:
        path = Path(program.elf.interpreter or "")
        folder = self.search.folder(str(path.parent), program.origin)
        return folder is not None and isinstance(self.catalog.open(folder, path.name), File)
