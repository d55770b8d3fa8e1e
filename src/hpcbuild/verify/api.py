"""Tell whether binaries will load on a target."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcbuild.errors import Refused
from hpcbuild.verify.catalog import Catalog
from hpcbuild.verify.cuda import CudaExpectation, check_cuda, load_cudnn_parts
from hpcbuild.verify.entry_points import loaders_first
from hpcbuild.verify.inputs import open_inputs
from hpcbuild.verify.inspection import Inspection
from hpcbuild.verify.library import File
from hpcbuild.verify.misses import report_misses
from hpcbuild.verify.packages import PACKAGES
from hpcbuild.verify.processes import INTERPRETER_SYMBOLS
from hpcbuild.verify.repairable import suggest_repair
from hpcbuild.verify.report import Checked, Dependency, Report
from hpcbuild.verify.search import Search
from hpcbuild.verify.survey import Survey
from hpcbuild.verify.target import Target


def verify(
    paths: Sequence[Path],
    target: Target,
    *,
    library_path: Sequence[Path] = (),
    cuda: CudaExpectation | None = None,
    strict: bool = False,
) -> Report:
    """Judge files, folders and archives, without running or loading any of them.

    `strict` is for a package of one's own. It makes errors of stray undefined symbols, executable
    stacks and unsafe run paths, and each library must load without the help of a program's RPATH.
    A bad package gives findings. Only a wrong call raises.
    """
    cuda = cuda or CudaExpectation(None)
    for folder in (*library_path, *cuda.library_dirs):
        if not folder.is_dir():
            raise Refused(f"{folder} is not a folder.", "Name a folder that holds libraries.")
    report = _judge(paths, target, library_path, cuda, strict)
    if strict:  # the remedy for one's own build is a better build
        return report

    def alone(label: str) -> Report:
        if len(paths) == 1:
            return report
        return _judge([Path(label)], target, library_path, cuda, strict)

    return suggest_repair(report, [*library_path, *cuda.library_dirs], alone)


def _judge(
    paths: Sequence[Path],
    target: Target,
    library_path: Sequence[Path],
    cuda: CudaExpectation,
    strict: bool,
) -> Report:
    provided = [INTERPRETER_SYMBOLS, *(package.PROVIDED_SYMBOLS for package in PACKAGES)]
    with open_inputs(paths) as inputs:
        catalog = Catalog(inputs, target.arch)
        search = Search(catalog, target, library_path, cuda.library_dirs, strict)
        inspection = Inspection(catalog, search, target, strict, provided)
        survey = Survey(inspection, inputs)
        _load_all(inspection, survey)
        for package in PACKAGES:
            package.check(inspection, cuda)
        load_cudnn_parts(inspection)
        report_misses(inspection, survey)
        if cuda.wants_gpu:
            check_cuda(inspection, cuda)
        return _report(inspection, survey)


def _load_all(inspection: Inspection, survey: Survey) -> None:
    covered: set[Path] = set()
    for file in loaders_first(survey.names):
        if file.elf.path not in covered:
            load = inspection.load(file, survey.sources[file])
            if not (inspection.strict and file.elf.kind == "program"):
                covered.update(loaded.elf.path for loaded in load.files)


def _report(inspection: Inspection, survey: Survey) -> Report:
    findings = [replace(finding, chain=chain) for finding, chain in inspection.findings.items()]
    floors = dict(sorted(inspection.floors.items()))
    return Report(
        target=inspection.target,
        findings=tuple(sorted(findings, key=lambda finding: finding.severity != "error")),
        checked=tuple(_checked(inspection, file) for file in inspection.first_load),
        skipped=tuple(survey.skipped),
        lowest_glibc=floors.pop("GLIBC", None),
        lowest_versions=floors,
        host_must_provide=tuple(sorted(inspection.assumed)),
    )


def _checked(inspection: Inspection, file: File) -> Checked:
    load = inspection.first_load[file]
    dependencies = tuple(
        Dependency(
            name,
            library.provenance if library else "missing",
            inspection.name_of(library) if isinstance(library, File) else None,
        )
        for name, library in inspection.providers(file, load).items()
    )
    label = inspection.input_of(file).label
    return Checked(label, inspection.name_of(file), file is load.root, dependencies)
