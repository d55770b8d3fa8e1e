"""Commands that run inside an Apptainer image."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from hpcbuild.errors import Refused

# The image's start-up scripts may set these. Only the toolchain's own values count.
IMAGE_VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LC_ALL"),
)


def find_apptainer(search_path: str) -> Path:
    found = shutil.which("apptainer", path=search_path)
    found = found or shutil.which("singularity", path=search_path)
    if found is None:
        raise Refused(
            "The toolchain names a container, and neither apptainer nor singularity is on PATH.",
            "Load its module, or add that to `modules` in the toolchain file.",
        )
    return Path(found).absolute()


def entering(apptainer: Path, image: Path, binds: Iterable[Path]) -> list[str | Path]:
    """The start of a command that sees `binds` at their own paths, and no home folder."""
    words: list[str | Path] = [apptainer, "--silent", "exec", "--no-home"]
    for folder in sorted(set(binds)):
        if {":", ","} & set(str(folder)):
            raise Refused(
                f"Apptainer cannot bind {folder}.", "Choose a path with no colon and no comma."
            )
        words += ["--bind", folder]
    return [*words, image]


def restoring(env: Mapping[str, str]) -> list[str]:
    """The words that undo what the image does to the environment `env`."""
    unset = [f"--unset={name}" for name in IMAGE_VARIABLES if name not in env]
    # A caller may run the command with a TMPDIR of its own.
    kept = [f"{name}={value}" for name, value in env.items() if name != "TMPDIR"]
    return ["/usr/bin/env", *unset, *kept]
