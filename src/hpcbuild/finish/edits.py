"""Change one ELF file in place."""

import functools
import os
import struct
from collections.abc import Sequence
from pathlib import Path
lazy from importlib.metadata import files

from hpcbuild.elf import ElfFile
from hpcbuild.elf.model import PF_X, PT_GNU_STACK
from hpcbuild.process import run

PROGRAM_HEADERS = struct.Struct("<32xQ14xH")  # e_phoff and e_phentsize of an Elf64_Ehdr


def clear_executable_stack(elf: ElfFile) -> None:
    """Clear the flag that assembly files set by omission: glibc 2.41 will not dlopen with it."""
    with elf.path.open("r+b") as file:
        table, entry_size = PROGRAM_HEADERS.unpack(file.read(PROGRAM_HEADERS.size))
        for number, segment in enumerate(elf.segments):
            if segment.type == PT_GNU_STACK:
                file.seek(table + number * entry_size)
                file.write(struct.pack("<II", segment.type, segment.flags & ~PF_X))


def from_origin(folder: Path, origin: Path) -> str:
    return str(Path("$ORIGIN", os.path.relpath(folder, origin)))


def set_run_path(elf: ElfFile, entries: Sequence[str], *, inherited: bool = True) -> None:
    """Set the run path. `inherited` makes it a DT_RPATH, which also serves what this one needs."""
    if entries or elf.rpath or elf.runpath:  # this also blanks the old text, as removing does not
        patchelf(elf.path, *["--force-rpath"] * inherited, "--set-rpath", ":".join(entries))
        if not entries:
            patchelf(elf.path, "--remove-rpath")


def patchelf(path: Path, *options: str) -> None:
    run([_patchelf_program(), *options, path.absolute()])


@functools.cache
def _patchelf_program() -> Path:
    """Find the one installed with hpcbuild: PATH's may be 0.18, whose files old loaders reject."""
    return next(Path(file.locate()) for file in files("patchelf") or () if file.name == "patchelf")
