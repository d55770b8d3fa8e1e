"""What a build needs before it compiles: fit places, room on the disk, and its inputs."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hpcbuild import repair, toolchain
from hpcbuild.console import note
from hpcbuild.cuda import fetch_cuda, find_cuda, parts_to_download, parts_to_fetch
from hpcbuild.errors import Refused
from hpcbuild.files import existing_part
from hpcbuild.install import check_writable
from hpcbuild.ownership import some_of
from hpcbuild.paths import home
from hpcbuild.pipeline.listed import absent_sources, fetch_sources
from hpcbuild.pipeline.package_cache import is_cached
from hpcbuild.pipeline.plan import Plan
from hpcbuild.pipeline.resolved import Build, Settings
from hpcbuild.pipeline.workspace import check_plain_path, work_root

FETCHED_CUDA_GB = {"cache": 5, "install": 4, "wheel": 1.2}  # each of these carries the libraries
TOOLCHAIN_GB = 2
GB = 10**9

_missing: dict[tuple[str, str, str], list[str]] = {}


def check_places(settings: Settings) -> None:
    chosen = {work_root(settings.build_dir): "--build-dir"} if settings.build_dir else {}
    for folder, option in ({home(): "HPCBUILD_HOME"} | chosen).items():
        check_plain_path(folder, f"Point {option} at a folder with a plainer path.")
        check_writable(folder)


def mention_cuda(plan: Plan) -> None:
    """Say which CUDA a build would use. One that is missing here may be on the build node."""
    if plan.cuda:
        try:
            if parts := parts_to_fetch(plan.cuda, may_fetch=plan.request.fetch_cuda):
                note(f"The build would download {' and '.join(part.name for part in parts)}.")
            elif cuda := find_cuda(plan.cuda):
                cudnn = f"cuDNN {cuda.cudnn_version} at {cuda.cudnn_library_dir.parent}"
                note(f"Using CUDA {cuda.version} at {cuda.home} and {cudnn}.")
        except Refused as error:
            note(f"The build cannot start here yet. {error.cause} {error.fix}")


def fetch_inputs(plan: Plan) -> None:
    """Store all that an offline build of `plan` needs, on this host or another."""
    for each in reversed(list(plan.walk())):
        fetch_sources(each, offline=False)
        toolchain.fetch_toolchain(each.toolchain)
    if plan.has_prebuilt:
        toolchain.fetch_toolchain(repair.compilers())
    toolchain.fetch_runtime(plan.target.glibc)
    toolchain.fetch_pythons(plan.pythons)
    if plan.cuda and plan.request.fetch_cuda:
        fetch_cuda(plan.cuda)


def missing_inputs(plan: Plan) -> list[str]:
    """Say what a build lacks on this machine: downloads, or a CUDA that it cannot get."""
    key = (plan.package, plan.version, repr(replace(plan.request, cuda_arch=None)))
    if key not in _missing:  # the search is slow, and the same for every architecture
        _missing[key] = list(_missing_inputs(plan))
    return _missing[key]


def _missing_inputs(plan: Plan) -> Iterator[str]:
    absent = [name for each in plan.walk() for name in absent_sources(each)]
    downloads = [f"the source of {some_of(absent)}"] if absent else []
    if not all(toolchain.has_toolchain(each.toolchain) for each in plan.walk()):
        downloads.append("the compilers")
    if not toolchain.has_runtime(plan.target.glibc):
        downloads.append("an old loader")
    if not toolchain.has_pythons(plan.pythons):
        downloads.append("a Python to test with")
    if plan.cuda:
        try:
            downloads += parts_to_download(plan.cuda, may_fetch=plan.request.fetch_cuda)
        except Refused as error:
            yield error.cause
    if downloads:
        yield f"To download: {'; '.join(downloads)}."


def gather(plan: Plan, build: Build, settings: Settings, *, new_cuda: bool) -> None:
    """Check the room and fetch sources, the asked package's first: they are likeliest to fail."""
    to_compile = [p for p in plan.walk() if not is_cached(p, build.cuda, settings.binary_cache)]
    new_toolchain = not toolchain.has_toolchain(plan.toolchain)
    _check_room(to_compile, settings, new_toolchain=new_toolchain, new_cuda=new_cuda)
    for each in reversed(to_compile):
        fetch_sources(each, offline=settings.offline)
    for version in plan.pythons:  # for the load tests, which come after hours of compiling
        toolchain.provision_python(version, offline=settings.offline)


def _check_room(
    to_compile: Sequence[Plan], settings: Settings, *, new_toolchain: bool, new_cuda: bool
) -> None:
    """Refuse a disk that is too small. The needs of places on one file system add up."""
    sizes = [getattr(plan.recipe.disk_gb, "cuda" if plan.cuda else "cpu") for plan in to_compile]
    cache_gb = sum(sizes) / 4 + TOOLCHAIN_GB * new_toolchain + FETCHED_CUDA_GB["cache"] * new_cuda
    install_gb = sum(sizes) / 8 + FETCHED_CUDA_GB["install"] * new_cuda
    for plan in to_compile:
        if plan.pythons and plan.cuda and plan.request.fetch_cuda:
            install_gb += FETCHED_CUDA_GB["wheel"] * (len(plan.pythons) + 1)  # one is a draft
    work_option = "--build-dir" if settings.build_dir else "HPCBUILD_HOME or --build-dir"
    needs = [
        (home(), cache_gb, "HPCBUILD_HOME"),
        (work_root(settings.build_dir), max(sizes, default=0), work_option),
        (settings.prefix.resolve(), install_gb, "--prefix"),
    ]
    needs = [(existing_part(folder), gb, option) for folder, gb, option in needs]
    for folder, _, option in needs:
        total = sum(gb for other, gb, _ in needs if other.stat().st_dev == folder.stat().st_dev)
        free = shutil.disk_usage(folder).free / GB
        if free < total:
            raise Refused(
                f"The disk that holds {folder} has {free:.1f} GB free; this needs {total:.1f} GB.",
                f"Point {option} at a larger disk, or run `hpcbuild cache clean`.",
            )
