"""Links, files that are not libraries, and other platforms."""

import shutil

from hpcbuild.elf import read_elf
from hpcbuild.process import run
from support import elf_workshop as make
from support.elf_workshop import (
    ENTRY,
    EXPF_CODE,
    LEAF,
    PLAIN_CODE,
    new,
    old,
    patchelf,
    runpath,
    takes_address,
)
from support.loader_cases.registry import OLD_PASSES, case, fails, single
from support.loader_cases.search import origin
from support.needs import need
from support.old_compiler import compile_c


def link_leaf(folder, target):
    origin(folder)
    (folder / LEAF).rename(folder / f"{LEAF}.2")
    (folder / LEAF).symlink_to(target)


@case(OLD_PASSES)
def link(folder):
    link_leaf(folder, f"{LEAF}.2")


@case(fails("2.17", names="dangling"))
def dangling_link(folder):
    link_leaf(folder, f"{LEAF}.1")


@case(fails("2.17", names="dangling"))
def link_to_itself(folder):
    link_leaf(folder, LEAF)


@case(fails("2.17", names="saved as text"))
def link_saved_as_text(folder):
    origin(folder)
    (folder / LEAF).rename(folder / f"{LEAF}.2")
    (folder / LEAF).write_text(f"{LEAF}.2")


@case(fails("2.17", names="linker script"))
def linker_script_ends_the_search(folder):
    make.with_leaf(folder, runpath("$ORIGIN:$ORIGIN/real"), leaf=f"real/{LEAF}")
    (folder / LEAF).write_text(f"INPUT(real/{LEAF})\n")


for name, text, word in (
    ("lfs_pointer", make.LFS_POINTER, "LFS"),
    ("lfs_pointer_from_windows", "\ufeff" + make.LFS_POINTER.replace("\n", "\r\n"), "LFS"),
    ("error_page", "\n<!DOCTYPE html>\n<title>404</title>", "HTML"),
    ("empty_file", "", "empty"),
    ("other_text", "Not Found", "not an ELF"),
):
    single(name, lambda path, text: path.write_text(text), text, verdicts=fails("2.17", names=word))


@case(OLD_PASSES)
def bystanders(folder):
    origin(folder)
    (folder / "libleaf.so").write_text(f"INPUT({LEAF})\n")
    (folder / f"{LEAF}-gdb.py").write_text("pass\n")
    run([need("objcopy"), "--only-keep-debug", folder / LEAF, folder / f"{LEAF}.debug"])
    compile_c(make.LEAF_CODE, folder / "leaf.o", "-c")


@case(fails("2.17", names="truncated"))
def cut_in_a_segment(folder):
    path = old(folder / ENTRY, PLAIN_CODE)
    make.cut(path, read_elf(path).loads[1].offset)


@case(fails("2.17", names="truncated"))
def cut_in_the_header(folder):
    make.cut(old(folder / ENTRY, PLAIN_CODE), 40)


@case(OLD_PASSES)
def cut_in_the_section_headers(folder):
    path = old(folder / ENTRY, PLAIN_CODE)
    make.cut(path, make.sections_offset(path) + 8)


@case(fails("2.17", "2.26", names="expf"))
def new_without_sections(folder):
    make.drop_sections(new(folder / ENTRY, EXPF_CODE, "-lm"))


@case(OLD_PASSES)
def old_without_sections(folder):
    make.drop_sections(old(folder / ENTRY, EXPF_CODE, "-lm"))


@case(fails("2.17", names="expf"))
def no_exports_and_no_sections(folder):
    flags = ("-lm", "-fvisibility=hidden", "-Wl,--hash-style=gnu")
    make.drop_sections(new(folder / ENTRY, takes_address("expf"), *flags))


# Other platforms


@case(fails("2.17", names="aarch64"))
def other_machine(folder):
    make.set_machine(old(folder / ENTRY, PLAIN_CODE), make.AARCH64)


@case(OLD_PASSES)
def other_machine_is_passed_over(folder):
    make.with_leaf(folder, runpath("$ORIGIN/arm64:$ORIGIN/x64"), leaf=f"x64/{LEAF}")
    shutil.copytree(folder / "x64", folder / "arm64")
    make.set_machine(folder / "arm64" / LEAF, make.AARCH64)


@case(fails("2.17", names="musl"))
def musl(folder):
    patchelf(old(folder / ENTRY, PLAIN_CODE, "-nostdlib"), "--add-needed", "libc.musl-x86_64.so.1")
    old(folder / "libneutral.so", make.LEAF_CODE, "-nostdlib")
