"""Choose among a site's own compilers, on the host or in a container."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.errors import Refused, ToolFailed
from hpcbuild.machines import BUILD_MACHINE
from hpcbuild.process import run
from hpcbuild.toolchain import gcc
from hpcbuild.toolchain.environment import (
    Container,
    compile_environment,
    find_apptainer,
    parse_environment,
    with_modules,
)
from hpcbuild.toolchain.gcc import OWN_GCC_FIX, Gcc, Shell, probe_gcc
from hpcbuild.versions import Version
lazy from hpcbuild.toolchain.definition import Definition

OLDEST_GCC = Version((9,))
# From each GCC on, packages compile kernels with instructions that older assemblers do not know.
ASSEMBLER_FOR_GCC = {13: Version((2, 40)), 11: Version((2, 36))}
PROBE_TIMEOUT = 120


@dataclass(frozen=True)
class NvccNeeds:
    """What a CUDA release asks of a toolchain."""

    highest_gcc: int
    glibc: Version

    def accepts_gcc(self, version: Version) -> bool:
        # nvcc crashes in the <chrono> of GCC 10.3.
        return version[0] <= self.highest_gcc and version.series != (10, 3)


@dataclass(frozen=True)
class SiteCompilers:
    cc: Gcc
    cxx: Gcc
    cuda_host_cxx: Gcc
    binutils: Mapping[str, Path]
    library_path: str  # the shell's LD_LIBRARY_PATH, only if the compilers cannot run without it
    container: Container | None
    # Hashes more of a compiler than `Gcc.content` does, which takes a while.
    supporting_content: Callable[[Path], str]


def sysroot_flags(sysroot: Path | None) -> tuple[str, ...]:
    """Point GCC at a sysroot. With --sysroot alone, Debian's takes libc from the host."""
    if sysroot is None:
        return ()
    triplet = BUILD_MACHINE.triplet
    names = (f"usr/lib/{triplet}", f"lib/{triplet}", "usr/lib64", "lib64")
    folders = [sysroot / name for name in names if (sysroot / name).is_dir()]
    return (f"--sysroot={sysroot}", *(f"-B{folder}/" for folder in folders))


def host_gccs() -> dict[Path, Version]:
    env = {**os.environ, "PATH": gcc.search_path(os.environ)}
    return gcc.list_gccs(functools.partial(_run_script, (), env))


@functools.cache
def find_site_compilers(
    definition: Definition, cuda: NvccNeeds | None, environ: frozenset[tuple[str, str]]
) -> SiteCompilers:
    for path in filter(None, (definition.sysroot, definition.container)):
        if not path.exists():
            raise Refused(f"{path} does not exist.", f"Correct the toolchain {definition.name}.")
    owner = f"the toolchain {definition.name}"
    env = with_modules(dict(environ), definition.modules, definition.unload_modules, owner)
    container = None
    if definition.container:
        container = Container(find_apptainer(env.get("PATH", "")), definition.container)
        env = parse_environment(_shell(definition, container, None)("exec env -0"))
    searching = {name: env[name] for name in ("LD_LIBRARY_PATH",) if name in env}
    shell = _shell(definition, container, searching | {"PATH": gcc.search_path(env)})
    cc, cxx = _find_cc_and_cxx(definition, shell, env)
    binutils = gcc.locate_binutils(shell, cxx)
    flags = (*sysroot_flags(definition.sysroot), *definition.compile_flags)
    own_flags = (*definition.compile_flags, *definition.link_flags)
    with_system = bool(definition.sysroot or definition.container)
    clean = compile_environment(
        [binutils["as"].parent, binutils["ld"].parent], definition.environment
    )

    def probed(extra: Mapping[str, str]) -> SiteCompilers:
        compiling = _shell(definition, container, {**extra, **clean})
        probe = functools.partial(probe_gcc, compiling, flags)
        host = _check_host_compiler(probe(cxx, "c++"))
        for_nvcc = _for_nvcc(definition, shell, host, cuda) if cuda else cxx
        return SiteCompilers(
            cc=probe(cc, "c"),
            cxx=host,
            cuda_host_cxx=host if for_nvcc == cxx else probe(for_nvcc, "c++"),
            binutils=binutils,
            library_path=extra.get("LD_LIBRARY_PATH", ""),
            container=container,
            supporting_content=functools.cache(
                functools.partial(gcc.supporting_content, compiling, flags, own_flags, with_system)
            ),
        )

    for extra in ({}, searching):
        try:
            return _check_versions(probed(extra), cuda)
        except ToolFailed as error:
            failure = error
    raise Refused(
        f"The compilers {cc} and {cxx} do not work. {failure.cause}",
        f"Check them and their flags, {OWN_GCC_FIX}",
    )


def _run_script(
    start: Sequence[str | Path], env: Mapping[str, str] | None, script: str, *arguments: str | Path
) -> str:
    """Run a script on this host, or in the container that the words in `start` enter."""
    words = [*start, "/bin/sh", "-c", script, "sh", *arguments]
    return run(words, env=env, cwd=Path("/") if start else None, timeout=PROBE_TIMEOUT)


def _shell(
    definition: Definition, container: Container | None, env: Mapping[str, str] | None
) -> Shell:
    """Run scripts where the compile will run. With no `env`, in the image's own environment."""
    if container is None:
        return functools.partial(_run_script, (), env)
    start = container.command(env, filter(None, [definition.sysroot]))
    return functools.partial(_run_script, start, compile_environment([], definition.environment))


def _find_cc_and_cxx(
    definition: Definition, shell: Shell, env: Mapping[str, str]
) -> tuple[Path, Path]:
    if definition.cc or definition.cxx:
        names = (definition.cc, definition.cxx)
        cc, cxx = (gcc.locate_compiler(shell, name) if name else None for name in names)
    else:
        cc, cxx = (gcc.compiler_from_variable(shell, env, name) for name in ("CC", "CXX"))
    cxx = cxx or (gcc.as_cxx(cc) if cc else _default_cxx(shell))
    return cc or gcc.as_c(cxx), cxx


def _default_cxx(shell: Shell) -> Path:
    """Take the first on PATH, which loaded modules lead. If that is too old, take the newest."""
    found = gcc.list_gccs(shell)
    if not found:
        raise Refused("There is no g++ on PATH.", f"Load a GCC module, {OWN_GCC_FIX}")
    first = next(iter(found))
    return first if found[first] >= OLDEST_GCC else max(found, key=found.__getitem__)


def _check_host_compiler(compiler: Gcc) -> Gcc:
    if compiler.version < OLDEST_GCC:
        raise Refused(
            f"{compiler.path} is GCC {compiler.version}; the oldest that serves is {OLDEST_GCC}.",
            f"Load a newer GCC module, {OWN_GCC_FIX}",
        )
    if not compiler.has_static_runtime:
        raise Refused(
            f"{compiler.path} has no static C++ runtime (libstdc++.a).",
            f"Have libstdc++-static installed, {OWN_GCC_FIX}",
        )
    for major, assembler in ASSEMBLER_FOR_GCC.items():
        if compiler.version[0] >= major and compiler.assembler < assembler:
            raise Refused(
                f"GCC {compiler.version} needs binutils {assembler}, and has {compiler.assembler}.",
                f"Load a newer binutils module, {OWN_GCC_FIX}",
            )
    return compiler


def _for_nvcc(definition: Definition, shell: Shell, host: Gcc, cuda: NvccNeeds) -> Path:
    if definition.cuda_host_cxx:
        return gcc.locate_compiler(shell, definition.cuda_host_cxx) or host.path
    if cuda.accepts_gcc(host.version):
        return host.path
    suited = {
        path: version
        for path, version in gcc.list_gccs(shell).items()
        if OLDEST_GCC <= version <= host.version and cuda.accepts_gcc(version)
    }
    return max(suited, key=suited.__getitem__, default=host.path)


def _check_versions(found: SiteCompilers, cuda: NvccNeeds | None) -> SiteCompilers:
    if found.cc.version != found.cxx.version:
        raise Refused(
            f"{found.cc.path} is GCC {found.cc.version}, and {found.cxx.path} is"
            f" {found.cxx.version}.",
            "Name the C and C++ compilers of one GCC.",
        )
    for_nvcc = found.cuda_host_cxx
    # Its objects are linked with the C++ runtime of the other, which must be no older.
    in_range = OLDEST_GCC <= for_nvcc.version <= found.cxx.version
    if cuda and not (in_range and cuda.accepts_gcc(for_nvcc.version)):
        highest = min(cuda.highest_gcc, found.cxx.version[0])
        raise Refused(
            f"With this CUDA, nvcc needs GCC {OLDEST_GCC} to {highest} (but not 10.3), and"
            f" {for_nvcc.path} is {for_nvcc.version}.",
            f"Load such a GCC, name it as cuda_host_cxx in a toolchain file, {OWN_GCC_FIX}",
        )
    return found
