"""A plan with the CUDA that was found for it.

This alone answers "which cache entry?", "which prefix?" and "is that install current?".
"""

import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from hpcbuild import finish, install, loadtest
from hpcbuild.cuda import Cuda, find_cuda
from hpcbuild.errors import CheckFailed
from hpcbuild.files import CLOCK_TICK_SECONDS, fingerprint
from hpcbuild.paths import home
from hpcbuild.pipeline import first_format
from hpcbuild.pipeline.plan import Plan

HASH_LENGTH = 10
SITE_PREFIX = re.compile(rf".+-[0-9a-f]{{{HASH_LENGTH}}}")
PASSED_CHECKS = "packages/checked"


@dataclass(frozen=True)
class Settings:
    """Where and how a plan is carried out. Nothing here changes the package."""

    prefix: Path
    build_dir: Path | None = None
    jobs: int | None = None
    offline: bool = False
    binary_cache: Path | None = None
    permissions: install.Permissions = field(default_factory=install.Permissions)
    tarball: bool = True
    module: install.ModuleOptions | None = None
    is_site: bool = False  # so another build in the prefix stays, and this one goes beside it


class Status(Enum):
    ABSENT = auto()  # the prefix holds another build, or none
    DAMAGED = auto()  # files are changed or lost
    BROKEN = auto()  # it is whole, and does not load
    UNCHECKED = auto()  # it is whole, and its CUDA is not on this machine
    CURRENT = auto()


@dataclass(frozen=True)
class Build:
    label: str
    manifest: finish.Manifest  # all but the sources' origins and the files
    cuda: Cuda | None  # None for the CPU, and where this machine lacks it
    first_keys: tuple[str, str] = ("", "")  # its identity and build key in format 1

    @property
    def lacks_cuda(self) -> bool:
        return bool(self.manifest.cuda and not self.cuda)

    @property
    def identities(self) -> set[str]:
        return {self.manifest.identity, self.first_keys[0]} - {""}

    def is_in(self, prefix: Path) -> bool:
        if not (found := install.sound_manifest(prefix)):
            return False
        keys = ((self.manifest.identity, self.manifest.build_key), self.first_keys)
        if self.lacks_cuda:
            return found.identity in self.identities
        return (found.identity, found.build_key) in keys

    def placed(self, settings: Settings) -> Settings:
        """Choose the prefix: in a site, the one that holds this build, or else one that is free."""
        first = settings.prefix
        if not (settings.is_site and first.parent.is_dir()):
            return settings
        names = (name for name in os.listdir(first.parent) if name.startswith(self.label))  # noqa: PTH208
        others = (first.with_name(name) for name in sorted(names) if SITE_PREFIX.fullmatch(name))
        if holding := [each for each in others if not each.is_symlink() and self.is_in(each)]:
            served = settings.module and install.prefix_in(settings.module.path_for(self.manifest))
            return replace(settings, prefix=served if served in holding else holding[0])
        if install.sound_manifest(first):
            name = f"{first.name}-{self.manifest.build_key[:HASH_LENGTH]}"
            return replace(settings, prefix=first.with_name(name))
        return settings

    def status(self, prefix: Path) -> Status:
        if not self.is_in(prefix):
            is_damaged = install.is_install(prefix) and not install.sound_manifest(prefix)
            return Status.DAMAGED if is_damaged else Status.ABSENT
        found = finish.read_manifest(prefix)
        own = [prefix / name for name in (str(finish.MANIFEST), *found.files, *found.links)]
        if not _passes("whole", own, lambda: not finish.changed_files(prefix, found)):
            return Status.DAMAGED
        if self.lacks_cuda:
            return Status.UNCHECKED if load_failure(prefix) else Status.CURRENT
        folders = nvidia_dirs(self.cuda, fetched=False)
        outside = sorted(path for folder in folders for path in folder.glob("lib[cn][uv]*.so*"))
        loads = _passes("loads", [*own, *outside], lambda: not load_failure(prefix))
        return Status.CURRENT if loads else Status.BROKEN


def resolve(plan: Plan, cuda: Cuda | None = None) -> Build:
    """Join a plan with `cuda`, or with what this machine has. It downloads and changes nothing."""
    cuda = cuda or (find_cuda(plan.cuda) if plan.cuda else None)
    entry, first_entry = cache_entries(plan, cuda)
    outside = nvidia_dirs(cuda, fetched=False)
    pinned = [folder.parent.name for folder in nvidia_dirs(cuda, fetched=True)]
    manifest = _manifest(plan, cuda, build_key=fingerprint([entry, outside, pinned]))
    first_keys = (first_format.identity(plan), fingerprint([first_entry, outside]))
    return Build(plan.label, manifest, cuda, first_keys)


def cache_entries(plan: Plan, cuda: Cuda | None) -> tuple[str, str]:
    """Name the compiled package, as now and as in format 1. Unknown versions make a pattern."""
    toolkit = f"cuda{cuda.version}-cudnn{cuda.cudnn_version}" if cuda else "*"
    name = f"{plan.package}-{plan.version}-%.20s-{toolkit if plan.cuda else 'cpu'}"
    own = fingerprint([plan.compile_identity, plan.toolchain.supporting_content])
    return name % own, name % first_format.compile_identity(plan)


def nvidia_dirs(cuda: Cuda | None, *, fetched: bool) -> list[Path]:
    """List the library folders that are in the cache, or else those that are the user's."""
    if not cuda:
        return []
    cudnn = [cuda.cudnn_library_dir] if cuda.is_cudnn_fetched == fetched else []
    return cudnn + (list(cuda.library_dirs) if cuda.is_fetched == fetched else [])


def load_failure(prefix: Path) -> CheckFailed | None:
    try:
        loadtest.check_install(prefix)
    except CheckFailed as failure:
        return failure
    return None


def _passes(name: str, files: Iterable[Path], check: Callable[[], bool]) -> bool:
    """Run a slow check, unless it has passed since any of `files` was last touched."""
    try:
        seen = [(file, found.st_size, found.st_ctime) for file in files for found in _stats(file)]
    except OSError:
        return check()
    record = home() / PASSED_CHECKS / fingerprint([name, os.confstr("CS_GNU_LIBC_VERSION"), seen])
    is_settled = time.time() - max(changed for *_, changed in seen) > CLOCK_TICK_SECONDS
    if not (os.path.lexists(record) or check()):
        return False
    if is_settled:
        with suppress(OSError):  # the answer holds without it
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return True


def _stats(file: Path) -> tuple[os.stat_result, os.stat_result]:
    return file.lstat(), file.stat()


def _manifest(plan: Plan, cuda: Cuda | None, build_key: str) -> finish.Manifest:
    record = None
    if asked := plan.cuda:
        found = (str(cuda.version), str(cuda.cudnn_version)) if cuda else ("", "")
        record = finish.CudaRecord(str(asked.version), *found, asked.architectures, asked.ptx)
    return finish.Manifest(
        package=plan.package,
        version=plan.version,
        description=plan.recipe.description,
        homepage=plan.recipe.homepage,
        license=plan.recipe.license,
        notices=plan.notices,
        variables=plan.variables,
        options=plan.asked_options,
        pythons=plan.pythons,
        identity=plan.identity,
        build_key=build_key,
        glibc_max=str(plan.target.glibc),
        host=plan.target.name,
        cuda=record,
        toolchain={
            "name": finish.PREBUILT if plan.has_prebuilt else plan.toolchain.name,
            "gcc": str(plan.toolchain.gcc_version),
            "cuda_host_gcc": str(plan.toolchain.cuda_host_gcc_version),
            "glibc": str(plan.toolchain.glibc),
            "identity": plan.toolchain.identity,
        },
        left_out=plan.left_out,
        dependencies=tuple(
            finish.DependencyRecord(each.package, each.version, each.identity)
            for each in plan.dependencies
        ),
    )
