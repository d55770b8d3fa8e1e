"""Write toolchains/pins/conda.toml from conda-forge's index. No package is downloaded.

Edit the requests below and run `python scripts/pin_conda.py [GROUP...]`. Groups that are not named
keep their pins, because new pins give every package built with them a new identity.
"""

import asyncio
import sys
import tomllib
from pathlib import Path

from rattler import GenericVirtualPackage, MatchSpec, PackageName, Version, solve
from rattler.exceptions import SolverError
from rattler.package import BuildString

PINS = Path(__file__).parent.parent / "toolchains" / "pins" / "conda.toml"
HEADER = """\
# conda-forge packages by group, each with its SHA-256. Written by scripts/pin_conda.py.
format_version = 1
"""
SYSROOT = ("sysroot_linux-64", "kernel-headers_linux-64")
# Data that no build reads, and what comes in a group of its own.
LEFT_OUT = {"tzdata", "ca-certificates", "_openmp_mutex", "_libgcc_mutex", "libsanitizer", *SYSROOT}
LEFT_OUT |= {"perl"}  # git needs none to fetch

# With all that they depend on, for a host with glibc 2.17.
PROGRAMS = {
    "gcc-13": ["gxx_impl_linux-64 13.4.0", "binutils_impl_linux-64 >=2.40"],
    "gcc-10": ["gxx_impl_linux-64 10.4.0", "binutils_impl_linux-64 >=2.40"],
    "tools": [
        "cmake 3.31.*",  # CMake 4 refuses some of ONNX Runtime's dependencies
        "ninja",
        "ccache >=4.12",
        "make",
        "patch",
        "libprotobuf 3.21.12",
    ],
    "binutils": ["binutils_impl_linux-64 >=2.40"],
    "python": ["python 3.15.*"],
    "git": ["git"],
}
OLD_ZLIB = "zlib 1.2.11 h516909a_1010"
# Exactly these, with no dependencies.
FILES = {
    "sysroot-2.17": ["sysroot_linux-64 2.17 h0157908_18", "kernel-headers_linux-64 3.10.0"],
    "sysroot-2.28": ["sysroot_linux-64 2.28", "kernel-headers_linux-64 4.18.0"],
    "system-libraries-gcc-4.8": ["libgcc 4.8.*", "zlib 1.2.8"],
    "system-libraries-gcc-8": ["libstdcxx-ng 8.5.0", "libgcc-ng 8.5.0", OLD_ZLIB],
    "cudnn-8.9-cuda-11": ["cudnn 8.9.7.29 hbc23b4c_3"],
    "cudnn-9.10-cuda-12": ["libcudnn 9.10.2.21", "libcudnn-dev 9.10.2.21"],
    "cudnn-9.12-cuda-13": ["libcudnn 9.12.0.46", "libcudnn-dev 9.12.0.46"],
}
# Interpreters for the load tests, with no C++ runtime, which would hide the old host's.
PYTHONS = [f"cpython-3.{minor}" for minor in range(9, 14)]
# A module that lacks its library takes this host's, and the old loader does not survive that.
PYTHON_PARTS = {"python", "libpython", "bzip2", "libexpat", "libffi", "liblzma", "libmpdec"}
PYTHON_PARTS |= {"libuuid", "libzlib", "openssl"}
TOOLKIT = [
    *("cuda-nvcc-tools", "cuda-nvcc-dev_linux-64", "cuda-cccl_linux-64", "cuda-cuobjdump"),
    *("cuda-crt-tools", "cuda-crt-dev_linux-64", "cuda-nvvm-tools", "cuda-nvvm-impl"),
    *("cuda-cudart_linux-64", "cuda-cudart-dev_linux-64", "cuda-cudart-static_linux-64"),
    *("cuda-driver-dev_linux-64", "cuda-nvrtc", "cuda-nvrtc-dev", "libcusparse-dev"),
    *("libcublas", "libcublas-dev", "libcufft", "libcufft-dev", "libcurand", "libcurand-dev"),
]
TOOLKIT_RELEASES = ["12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"]


def solved(specs: list[str], glibc: str) -> dict[str, dict[str, str]]:
    """Each package's pin, by its name."""
    host = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in (("__glibc", glibc), ("__linux", "3.10"), ("__unix", "0"))
    ]
    wanted = [MatchSpec(spec) for spec in specs]
    request = solve(
        ["conda-forge"], wanted, platforms=["linux-64", "noarch"], virtual_packages=host
    )
    return {
        record.name.normalized: {f"{record.subdir}/{record.file_name}": record.sha256.hex()}
        for record in asyncio.run(request)
    }


def pins_of(group: str) -> list[dict[str, str]]:
    if group in PROGRAMS:
        found = solved([*PROGRAMS[group], "sysroot_linux-64 2.17"], "2.17")
        return [pin for name, pin in found.items() if name not in LEFT_OUT]
    if group in FILES:
        return [solved([spec], "2.28")[spec.split()[0]] for spec in FILES[group]]
    if group in PYTHONS:
        version = group.removeprefix("cpython-")
        found = solved(
            [f"python {version}.*", f"python_abi {version} *_cp{version.replace('.', '')}"], "2.17"
        )
        return [found[name] for name in PYTHON_PARTS if name in found]
    release = group.removeprefix("cuda-")
    found = solved([*TOOLKIT, f"cuda-version {release}.*"], "2.28")
    return [found[name] for name in TOOLKIT]


def main() -> None:
    old = tomllib.loads(PINS.read_text()) if PINS.exists() else {}
    text = HEADER
    for group in [
        *PROGRAMS,
        *FILES,
        *(f"cuda-{release}" for release in TOOLKIT_RELEASES),
        *PYTHONS,
    ]:
        pins = old.get(group)
        if pins is None or group in sys.argv[1:]:
            try:
                pins = {file: sha256 for pin in pins_of(group) for file, sha256 in pin.items()}
            except SolverError as error:
                print(f"{group} has no solution, and is left out: {error}", file=sys.stderr)
                continue
        text += f'\n["{group}"]\n' + "".join(
            f'"{file}" = "{pins[file]}"\n' for file in sorted(pins)
        )
    PINS.write_text(text)


if __name__ == "__main__":
    main()
