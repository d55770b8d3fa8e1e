"""Decide on a toolchain with no download, or refuse it and name one that works."""

import functools
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hpcbuild.errors import Refused
from hpcbuild.files import fingerprint
from hpcbuild.machines import BUILD_MACHINE, this_machine
from hpcbuild.paths import TOOLCHAINS
from hpcbuild.toolchain.gcc import BINUTILS
from hpcbuild.toolchain.pins import SPARE_BINUTILS, TOOLS, TRIPLET, Prefix
from hpcbuild.toolchain.site_compilers import NvccNeeds, SiteCompilers, find_site_compilers
from hpcbuild.versions import Version
lazy from hpcbuild.toolchain.definition import Definition, load_definition

DEFAULTS = ("manylinux2014", "manylinux_2_28")  # oldest sysroot first
HELPER_SPECS = TOOLCHAINS / "static-helpers.specs"
LINK_FLAGS = (
    "-static-libstdc++",  # an old host's is too old
    "-shared-libgcc",  # see HELPER_SPECS
    "-Wl,-z,noexecstack",  # assembly files with no stack note would ask for one
    "-Wl,--allow-shlib-undefined",  # NVIDIA's libraries need the host's libstdc++ and libz
)


class CudaRelease(Protocol):
    """The CUDA that a toolchain has to work with."""

    @property
    def version(self) -> Version: ...
    @property
    def rule(self) -> NvccNeeds: ...


@dataclass(frozen=True)
class ToolchainChoice:
    """Compilers and where they are, or will be once `prefixes` are provisioned."""

    definition: Definition
    identity: str  # of its content, never of its path
    summary: str
    glibc: Version  # of the sysroot, or of the host where there is none
    gcc_version: Version
    cuda_host_gcc_version: Version
    cc: Path
    cxx: Path
    cuda_host_cxx: Path  # nvcc may need an older GCC than the one that compiles host code
    binutils: Mapping[str, Path]  # ar, ranlib, nm, strip, objcopy, objdump, readelf, ld
    programs: tuple[Path, ...]  # the folders of the assembler and the linker
    prefixes: tuple[Prefix, ...]
    site: SiteCompilers | None = None

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def cmake_version(self) -> Version:
        return TOOLS.version_of("cmake")

    @property
    def supporting_content(self) -> str:
        """Hash what shapes a result and is not in `identity`, whose value lock files hold.

        That is nothing for pinned compilers, and a site's headers, start files and wrappers.
        """
        if self.site is None:
            return ""
        compilers = (self.cc, self.cxx, self.cuda_host_cxx)
        return fingerprint(list(map(self.site.supporting_content, compilers)))

    @property
    def host_content(self) -> str:
        """Hash `cc`, `cxx` and their sysroot alone, which are the same for every CUDA."""
        if self.site is None:
            return self.prefixes[0].content
        compilers, supporting = (self.site.cc, self.site.cxx), self.site.supporting_content
        return fingerprint([(each.content, supporting(each.path)) for each in compilers])


def choose_toolchain(
    name_or_file: str | None, cuda: CudaRelease | None, glibc_max: Version
) -> ToolchainChoice:
    if (platform.system(), this_machine()) != ("Linux", BUILD_MACHINE):
        raise Refused("hpcbuild compiles only on Linux for x86-64.", "Run it on such a host.")
    definition = load_definition(_default(cuda) if name_or_file is None else name_or_file)
    choice = (
        _choose_pinned(definition, cuda) if definition.provision else _choose_site(definition, cuda)
    )
    if choice.glibc > glibc_max:
        raise Refused(
            f"The toolchain {choice.name} builds against glibc {choice.glibc}, and the ceiling"
            f" is {glibc_max}.",
            _advise_toolchain(cuda, glibc_max),
        )
    if cuda and choice.glibc < cuda.rule.glibc:
        raise Refused(
            f"CUDA {cuda.version} needs glibc {cuda.rule.glibc}, and the toolchain {choice.name}"
            f" builds against {choice.glibc}.",
            _advise_toolchain(cuda, glibc_max),
        )
    return choice


def _default(cuda: CudaRelease | None) -> str:
    return next(name for name in DEFAULTS if not cuda or _glibc_of(name) >= cuda.rule.glibc)


@functools.cache
def _glibc_of(name: str) -> Version:
    return _choose_pinned(load_definition(name), None).glibc


def _advise_toolchain(cuda: CudaRelease | None, glibc_max: Version) -> str:
    name = _default(cuda)
    if (glibc := _glibc_of(name)) > glibc_max:
        return f"The nearest request that works is --toolchain {name} --glibc-max {glibc}."
    return f"Use --toolchain {name}, which brings a sysroot with glibc {glibc}."


def _choose_pinned(definition: Definition, cuda: CudaRelease | None) -> ToolchainChoice:
    groups = definition.provision
    assert groups
    host, older = (Prefix((gcc, groups.sysroot)) for gcc in (groups.gcc, groups.cuda_host_gcc))
    cuda_host = host if not cuda or cuda.rule.accepts_gcc(host.gcc_version) else older
    if cuda and not cuda.rule.accepts_gcc(cuda_host.gcc_version):
        raise Refused(
            f"CUDA {cuda.version} does not work with GCC {cuda_host.gcc_version}.",
            f"Choose an older cuda_host_gcc, or use --toolchain {_default(cuda)}.",
        )
    under_nvcc = "" if cuda_host == host else f" ({cuda_host.gcc_version} under nvcc)"
    # Each GCC has the sysroot as its own, so no path of the cache is among the flags, which some
    # packages write into their libraries.
    return ToolchainChoice(
        definition=definition,
        identity=_identity(definition, [host.content, cuda_host.content]),
        summary=f"GCC {host.gcc_version}{under_nvcc}, sysroot with glibc {host.glibc}",
        glibc=host.glibc,
        gcc_version=host.gcc_version,
        cuda_host_gcc_version=cuda_host.gcc_version,
        cc=host.program("gcc"),
        cxx=host.program("g++"),
        cuda_host_cxx=cuda_host.program("g++"),
        binutils={name: host.program(name) for name in BINUTILS},
        programs=(host.folder / "bin", host.folder / TRIPLET / "bin"),
        prefixes=(host, cuda_host),  # `host_content` counts on this order
    )


def _choose_site(definition: Definition, cuda: CudaRelease | None) -> ToolchainChoice:
    found = find_site_compilers(
        definition, cuda.rule if cuda else None, frozenset(os.environ.items())
    )
    host, cuda_host = found.cxx, found.cuda_host_cxx
    facts = [
        f"GCC {host.version} at {host.path}",
        cuda_host != host and f"GCC {cuda_host.version} at {cuda_host.path} under nvcc",
        f"glibc {host.glibc}" + (f" from {definition.sysroot}" if definition.sysroot else ""),
        definition.container and f"in {definition.container}",
        found.library_path and f"which needs LD_LIBRARY_PATH={found.library_path}",
    ]
    contents = [found.cc.content, host.content, cuda_host.content, found.library_path]
    spare = (SPARE_BINUTILS,) if definition.container else ()
    locate = SPARE_BINUTILS.program if spare else found.binutils.__getitem__
    return ToolchainChoice(
        definition=definition,
        identity=_identity(definition, [*contents, *(prefix.content for prefix in spare)]),
        summary=", ".join(fact for fact in facts if isinstance(fact, str) and fact),
        glibc=host.glibc,
        gcc_version=host.version,
        cuda_host_gcc_version=cuda_host.version,
        cc=found.cc.path,
        cxx=host.path,
        cuda_host_cxx=cuda_host.path,
        binutils={name: locate(name) for name in BINUTILS},
        programs=(found.binutils["as"].parent, found.binutils["ld"].parent),
        prefixes=spare,
        site=found,
    )


def _identity(definition: Definition, compilers: list[str]) -> str:
    own = [definition.compile_flags, definition.link_flags, definition.environment]
    return fingerprint([compilers, own, TOOLS.content, LINK_FLAGS, HELPER_SPECS.read_text()])
