"""Ask a compiler what it is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.errors import Refused
from hpcbuild.files import fingerprint
from hpcbuild.versions import Version

BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump", "readelf", "ld")
# They all define __GNUC__ too.
OTHER_COMPILERS = ("__clang__", "__INTEL_COMPILER", "__NVCOMPILER", "_CRAYC")
# One script, because each entry into a container takes a while.
PROBE = """
set -e
language=$1 compiler=$2; shift 2
echo '#include <features.h>' | "$compiler" "$@" -x "$language" -dM -E -
"$compiler" "$@" -x "$language" -v -fsyntax-only /dev/null 2>&1 | grep 'executable checksum' || :
for tool in as ld; do
    banner=$("$("$compiler" "$@" -print-prog-name=$tool)" --version)
    echo "$banner" | sed "s/^/version of $tool: /;q"
done
for library in libstdc++.a $sysroot_libraries; do
    file=$("$compiler" "$@" -print-file-name=$library)
    if [ -f "$file" ]; then echo "content of $library: $(cksum < "$file")"; fi
done
"""
SYSROOT_LIBRARIES = "libc.so.6 libm.so.6 libc_nonshared.a"

Shell = Callable[..., str]  # runs a script with arguments, and returns its output


@dataclass(frozen=True)
class Gcc:
    path: Path
    version: Version
    glibc: Version  # of the headers that it compiles against
    assembler: Version
    has_static_runtime: bool
    content: str  # the same for a copy of this compiler at another path


def probe_gcc(shell: Shell, path: Path, language: str, flags: Sequence[str]) -> Gcc:
    # The host's own libc does not count: every security update would change the identity.
    has_sysroot = any(flag.startswith("--sysroot") for flag in flags)
    script = f"sysroot_libraries='{SYSROOT_LIBRARIES if has_sysroot else ''}'{PROBE}"
    output = shell(script, language, path, *flags)
    macros = dict(re.findall(r"^#define (\w+) (.*)$", output, re.M))
    wanted = ("__GNUC__", "__GLIBC__", "__x86_64__")
    assembler = re.search(r"^version of as: GNU .*?[ )]([0-9]+\.[0-9]+)", output, re.M)
    is_gcc = all(name in macros for name in wanted) and not macros.keys() & set(OTHER_COMPILERS)
    if not (is_gcc and assembler):
        raise Refused(
            f"{path} is not GCC with the GNU assembler for x86-64 and glibc.",
            "Point CC and CXX at GCC, or use --toolchain manylinux2014, which brings its own.",
        )

    def version(*names: str) -> Version:
        return Version(int(macros[name]) for name in names)

    return Gcc(
        path=path,
        version=version("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
        glibc=version("__GLIBC__", "__GLIBC_MINOR__"),
        assembler=Version.parse(assembler[1]),
        has_static_runtime="content of libstdc++.a" in output,
        content=fingerprint(sorted(output.splitlines())),
    )
