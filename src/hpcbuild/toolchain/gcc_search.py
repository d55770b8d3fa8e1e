"""Find a site's compilers: CC and CXX, loaded modules, devtoolsets, and behind Cray's wrappers."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from hpcbuild.errors import Refused
from hpcbuild.toolchain.gcc_probe import BINUTILS, Shell
from hpcbuild.versions import Version

TOOLSETS = "/opt/rh"
LAUNCHERS = ("ccache", "sccache", "distcc")
LIST_GCCS = """
toolsets=$1 seen=
set -f; IFS=:; set -- $PATH; set +f
for folder in "$@" "$toolsets"/*toolset-*/root/usr/bin; do
    case $folder in */ccache|*/ccache/*|[!/]*|'') continue; esac
    for compiler in "$folder"/g++ "$folder"/g++-[0-9] "$folder"/g++-[0-9][0-9]; do
        [ -x "$compiler" ] || continue
        real=$(readlink -f "$compiler")
        case $seen in *"|$real|"*) continue; esac
        seen="$seen|$real|"
        version=$("$compiler" -dumpfullversion -dumpversion) && echo "$version $compiler"
    done
done
exit 0
"""
# GCC's own choice first: a devtoolset's binutils need not be on PATH.
LOCATE_BINUTILS = """
compiler=$1; shift
for tool; do
    name=$("$compiler" -print-prog-name="$tool")
    command -v "$name" || command -v "${compiler%/*}/$tool" || echo "$tool"
done
"""


def search_path(env: Mapping[str, str]) -> str:
    """PATH, led by the GCC that Cray's wrappers would call."""
    behind_wrappers = [f"{env['GCC_PATH']}/bin"] if env.get("GCC_PATH") else []
    return ":".join([*behind_wrappers, env.get("PATH", "")])


def list_gccs(shell: Shell) -> dict[Path, Version]:
    """Every g++, in the order of PATH and then of the toolsets."""
    found = re.findall(r"^([0-9]+(?:\.[0-9]+)*) (/.*)$", shell(LIST_GCCS, TOOLSETS), re.M)
    return {Path(path): Version.parse(version) for version, path in found}


def compiler_from_variable(shell: Shell, env: Mapping[str, str], variable: str) -> Path | None:
    """What CC or CXX names, unless that is one of Cray's wrappers."""
    try:
        words = shlex.split(env.get(variable, ""))
    except ValueError as error:
        raise Refused(f"Cannot read {variable}: {error}.", "Set it to a compiler.") from error
    words = [word for word in words if Path(word).name not in LAUNCHERS]
    if len(words) > 1:
        raise Refused(
            f"{variable} holds flags, which would change the build unseen: {env[variable]}",
            "Set it to the compiler alone, and put the flags in a toolchain file.",
        )
    return locate_compiler(shell, words[0]) if words else None


def locate_compiler(shell: Shell, name: str) -> Path | None:
    """None for a wrapper of Cray's, which would link MPI and LibSci into everything."""
    path, _, real = shell(
        'path=$(command -v "$1") && echo "$path" && readlink -f "$path"; :', name
    ).partition("\n")
    if not path:
        raise Refused(f"There is no compiler {name}.", "Check its name, and the loaded modules.")
    if Path(real.strip()).name in LAUNCHERS:
        behind = (each for each in list_gccs(shell) if each.name == as_cxx(Path(path)).name)
        return next((each.with_name(Path(path).name) for each in behind), Path(path))
    return None if "/craype/" in real else Path(path).absolute()


def locate_binutils(shell: Shell, compiler: Path) -> dict[str, Path]:
    tools = ("as", *BINUTILS)
    paths = map(Path, shell(LOCATE_BINUTILS, compiler, *tools).splitlines())
    found = dict(zip(tools, paths, strict=True))
    if absent := [tool for tool, path in found.items() if not path.is_absolute()]:
        raise Refused(
            f"There is no {absent[0]} for {compiler}.",
            "Load a binutils module, or use --toolchain manylinux2014.",
        )
    return found


def as_c(cxx: Path) -> Path:
    return cxx.with_name(re.sub(r"c\+\+", "cc", cxx.name.replace("g++", "gcc")))


def as_cxx(cc: Path) -> Path:
    return cc.with_name(
        re.sub(r"gcc|\bcc\b", lambda found: "g++" if found[0] == "gcc" else "c++", cc.name)
    )
