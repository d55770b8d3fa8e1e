"""From stored sources to a package in the cache, or to a profile for plain Conan."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hpcbuild import sources, verify
from hpcbuild.console import note
from hpcbuild.cuda import LINKED_LIBRARIES, Cuda, locate_cuda
from hpcbuild.errors import Refused, ToolFailed
from hpcbuild.files import fingerprint
from hpcbuild.finish import SourceRecord
from hpcbuild.ownership import is_as_written, written
from hpcbuild.paths import home
from hpcbuild.pipeline import package_cache
from hpcbuild.pipeline.conan import Conan, make_conan_home
from hpcbuild.pipeline.listed import fetch_sources
from hpcbuild.pipeline.package_cache import CachedPackage
from hpcbuild.pipeline.plan import Plan
from hpcbuild.pipeline.profile import cudnn_library, nvcc_flags, render_profile
from hpcbuild.pipeline.recipe import recipe_files
from hpcbuild.pipeline.resolved import Settings
from hpcbuild.pipeline.workspace import Jobs, check_plain_path, choose_jobs, workspace
from hpcbuild.process import run
from hpcbuild.toolchain import Toolchain, provision_toolchain

PROBES = Path(__file__).parent / "probes"
NOT_FOR_THE_COMPILE = ("hooks", "prebuilt", "test_package")  # and so not in its identity


def compile_package(
    plan: Plan,
    dependencies: Sequence[CachedPackage],
    toolchain: Toolchain,
    cuda: Cuda | None,
    settings: Settings,
) -> CachedPackage:
    """Compile one package in a work folder of its own, and put it in the cache."""
    stored = fetch_sources(plan, offline=settings.offline)
    compiling_cuda = cuda if plan.recipe.cuda == "compiles" else None
    jobs = choose_jobs(settings.jobs, plan.job_memory_gb)
    with workspace(settings.build_dir) as work:
        if not plan.recipe.is_prebuilt:
            _check_compilers(plan, toolchain, compiling_cuda, work)
        prepare_work(work, plan, stored, toolchain, compiling_cuda, jobs)
        # In the home, since the work folder may be on a compute node's own disk.
        log = home() / "logs" / f"{plan.label}-{work.name.removeprefix('hpcbuild-')}.log"
        log.parent.mkdir(parents=True, exist_ok=True)

        name = f"{plan.package} {plan.version}"
        doing = f"Compiling {name} with {jobs.total} jobs"
        note(f"{f'Unpacking {name}' if plan.recipe.is_prebuilt else doing}; the log is {log}")
        archive = work / package_cache.ARCHIVE
        needed = [dependency.archive for dependency in dependencies]
        conan = Conan(plan.package, work, toolchain, log, _cuda_folders(cuda))
        conan.create(plan.version, needed, archive, jobs.total)
        records = [SourceRecord(s.name, s.version, s.license, s.origin, s.checksum) for s in stored]
        return package_cache.store(package_cache.entry_name(plan, cuda), archive, records)


def prepare_work(
    work: Path,
    plan: Plan,
    stored: Sequence[sources.StoredSource],
    toolchain: Toolchain,
    cuda: Cuda | None,
    jobs: Jobs,
) -> None:
    """Fill `work` with a Conan home, `profile`, and `recipe` with each source in its src/NAME."""
    make_conan_home(work)
    profile, helpers = render_profile(work, plan, toolchain, cuda, jobs, is_plain=False)
    for name, text in (helpers | {"profile": profile}).items():
        (work / name).write_text(text)
    recipe = work / "recipe"
    for file in recipe_files(plan.recipe.folder):
        inner = file.relative_to(plan.recipe.folder)
        if inner.parts[0] not in NOT_FOR_THE_COMPILE:
            (recipe / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, recipe / inner)
    pins = recipe / "conandata.yml"  # it travels in the cached package
    pins.write_bytes(sources.conandata_without_secrets(pins))
    for source in stored:
        sources.unpack(source, recipe / "src" / source.name)


def make_profile(plan: Plan, *, jobs: int | None, offline: bool) -> str:
    """Return a profile for plain Conan, and put in the cache folder all that it refers to."""
    check_plain_path(home(), "Point HPCBUILD_HOME at a folder with a plainer path.")
    plans = list(plan.walk())
    stored = {each.package: fetch_sources(each, offline=offline) for each in reversed(plans)}
    toolchain = provision_toolchain(plan.toolchain, offline=offline)
    cuda = None
    if plan.cuda and any(each.recipe.cuda == "compiles" for each in plans):
        cuda = locate_cuda(plan.cuda, fetch=plan.request.fetch_cuda, offline=offline)
    with workspace(None) as work:
        _check_compilers(plan, toolchain, cuda, work)
    if toolchain.container:
        note(f"The compilers are in {toolchain.container}, so run Conan in that image.")

    fitting = choose_jobs(jobs, max(each.job_memory_gb for each in plans))
    key = fingerprint([plan.compile_identity, cuda])[:12]
    folder = home() / "profiles" / f"{plan.package}-{plan.version}-{key}"
    profile, helpers = render_profile(folder, plan, toolchain, cuda, fitting, is_plain=True)
    if not is_as_written(folder, fingerprint(helpers)):
        with written(folder, made_from=fingerprint(helpers)) as draft:
            for package, its_sources in stored.items():
                (draft / package).mkdir(parents=True)
                for source in its_sources:
                    sources.unpack(source, draft / package / source.name)
            for name, text in helpers.items():
                (draft / name).write_text(text)
    return profile


def _check_compilers(plan: Plan, toolchain: Toolchain, cuda: Cuda | None, work: Path) -> None:
    """Build a small library with the real flags, and judge it as the package will be judged."""
    note("Checking the compilers")
    library = work / "probe" / "libprobe.so"
    library.parent.mkdir()
    link: list[str | Path] = [toolchain.cxx, *toolchain.compile_flags, "-std=c++17", "-fPIC"]
    link += ["-shared", "-pthread", PROBES / "probe.cpp", "-o", library]
    steps = [link]
    if cuda:
        for folder in (cuda.home, cuda.cudnn_library_dir):
            check_plain_path(folder, "Install it under a plainer path, or use --fetch-cuda.")
        device_object = work / "tmp" / "probe.o"
        steps.insert(0, _nvcc_command(plan, toolchain, cuda, device_object))
        link += [device_object, cudnn_library(cuda)]
        link += [f"-L{folder}" for folder in cuda.library_dirs]
        link += [f"-l{name}" for name in LINKED_LIBRARIES]
    link += toolchain.link_flags

    fix = "Check --toolchain" + (", --cuda-home and --cudnn-home." if cuda else ".")
    try:
        for step in steps:
            command = toolchain.command(*step, binds=(work, PROBES, *_cuda_folders(cuda)))
            run(command, env={**toolchain.env, "TMPDIR": str(work / "tmp")})
    except ToolFailed as error:
        raise Refused(f"A small test library does not compile. {error.cause}", fix) from error
    folders = (cuda.cudnn_library_dir, *cuda.library_dirs) if cuda else ()
    report = verify.verify([library], plan.target, library_path=folders)
    if not report.passed:
        cause = f"A small test library would not load there.\n{verify.render_text(report)}"
        raise Refused(cause, fix)


def _nvcc_command(plan: Plan, toolchain: Toolchain, cuda: Cuda, output: Path) -> list[str | Path]:
    assert plan.cuda
    return [
        cuda.nvcc,
        *(f"-ccbin={toolchain.cuda_host_cxx}", *nvcc_flags(toolchain)),
        *(f"-gencode=arch=compute_{each},code=sm_{each}" for each in plan.cuda.architectures),
        *(f"-I{folder}" for folder in (cuda.cudnn_include_dir, *cuda.include_dirs)),
        *("-std=c++17", "-Xcompiler=-fPIC", "-c", str(PROBES / "probe.cu"), f"-o={output}"),
    ]


def _cuda_folders(cuda: Cuda | None) -> tuple[Path, ...]:
    if not cuda:
        return ()
    cudnn = (cuda.cudnn_include_dir, cuda.cudnn_library_dir)
    return (cuda.home, *cuda.include_dirs, *cuda.library_dirs, *cudnn)
