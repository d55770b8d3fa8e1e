"""Relocations, segments, thread-local data, notes and programs."""

from support import elf_workshop as make
from support.elf_workshop import ENTRY, LEAF, PLAIN_CODE, new, old, runpath
from support.loader_cases.registry import OLD_PASSES, case, fails, passes, single
from support.old_compiler import compile_c

# Relocations, layout and notes

POINTER = "static int x; static int *volatile p = &x; int entry(void) { return p != &x; }"
PACKED = "-Wl,-z,pack-relative-relocs"
BOTH = ("2.17", "2.28")
single("relr_unmarked", new, POINTER, "-nostdlib", PACKED, verdicts=fails(*BOTH, names="RELR"))
single("relr_marked", new, PLAIN_CODE, PACKED, verdicts=fails(*BOTH, names="RELR"))
single("relr_off", new, POINTER, verdicts=OLD_PASSES)
single(
    "large_alignment",
    old,
    PLAIN_CODE,
    "-Wl,-z,max-page-size=0x200000,-z,noseparate-code,-z,norelro",
    verdicts=OLD_PASSES,
)


@case(fails(*BOTH, names="align"))
def offset_and_address_disagree(folder):
    make.overalign_last_segment(old(folder / ENTRY, PLAIN_CODE, "-Wl,-z,max-page-size=4096"))


TLS = "__thread char block[%d]; int entry(void) { return block[1]; }"
STATIC = "-ftls-model=initial-exec"
single("large_static_tls", old, TLS % 65536, STATIC, verdicts=fails(*BOTH, names="TLS"))
single("static_tls_over_the_limit", old, TLS % 1800, STATIC, verdicts=fails(*BOTH, names="TLS"))
single("static_tls_at_the_limit", old, TLS % 1664, STATIC, verdicts=passes(*BOTH))
single("large_dynamic_tls", old, TLS % 65536, verdicts=OLD_PASSES)


@case(fails(*BOTH, names="TLS"))
def static_tls_of_a_dependency(folder):
    leaf = old(folder / LEAF, "__thread char block[65536];")
    old(folder / ENTRY, "extern " + TLS % 65536, STATIC, leaf, runpath("$ORIGIN"))


single(
    "executable_stack",
    old,
    PLAIN_CODE,
    "-Wl,-z,execstack",
    verdicts=passes(*BOTH, warns="stack"),
)
single("plain", old, PLAIN_CODE, "-Wl,-z,noexecstack", verdicts=OLD_PASSES)
for level in ("x86-64-v3", "x86-64-v4"):
    single(level, old, PLAIN_CODE, f"-Wl,-z,{level}", verdicts=passes(*BOTH, warns=level))
single("not_for_dlopen", old, PLAIN_CODE, "-Wl,-z,nodlopen", verdicts=fails("2.17", names="dlopen"))


# Programs

MAIN = "int leaf(void); int main(void) { return leaf(); }"


@case(OLD_PASSES)
def program_with_large_static_tls(folder):
    leaf = old(folder / "lib" / LEAF, (TLS % 65536).replace("entry", "leaf"), STATIC)
    compile_c(MAIN, folder / "program", leaf, runpath("$ORIGIN/lib"))


@case(fails("2.17", names="leaf"))
def program_with_an_undefined_symbol(folder):
    compile_c(MAIN, folder / "program", old(folder / LEAF, make.LEAF_CODE), runpath("$ORIGIN"))
    old(folder / LEAF, "int other;")


@case(fails("2.17", names="counter"))
def program_copies_a_missing_variable(folder):
    leaf = old(folder / LEAF, "int counter;", make.versioned(folder, "V1"))
    source = "extern int counter; int main(void) { return counter; }"
    compile_c(source, folder / "program", leaf, "-fno-PIC", "-no-pie", runpath("$ORIGIN"))
    old(folder / LEAF, "int other;", make.versioned(folder, "V1"))
