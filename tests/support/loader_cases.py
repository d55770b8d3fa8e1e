"""Small packages that each try one of the loader's rules.

A case fills a folder, whose libentry.so or `program` is what the user loads. It states a verdict
for each glibc, with a word that the report must hold.
"""

import shutil
from typing import NamedTuple

from hpcbuild.elf import read_elf
from hpcbuild.process import run
from support import elf_workshop as make
from support.elf_workshop import ENTRY, LEAF, new, old, patchelf, rpath, runpath, takes_address
from support.needs import need
from support.old_compiler import compile_c


class Verdict(NamedTuple):
    glibc: str
    loads: bool
    word: str


CASES = {}


def passes(*releases, warns=""):
    return [Verdict(release, True, warns) for release in releases]


def fails(*releases, names):
    return [Verdict(release, False, names) for release in releases]


def case(*verdicts):
    def register(build):
        CASES[build.__name__] = (build, [verdict for group in verdicts for verdict in group])
        return build

    return register


def single(name, build, source, *flags, verdicts):
    """A case of one library."""
    CASES[name] = (lambda folder: build(folder / ENTRY, source, *flags), verdicts)


# Symbol versions

EXPF = make.EXPF_CODE
OLD_PASSES = passes("2.17")
single("new_libm", new, EXPF, "-lm", verdicts=fails("2.17", "2.26", names="expf") + passes("2.28"))
single("old_libm", old, EXPF, "-lm", verdicts=passes("2.17", "2.26"))
single("one_digit_version", new, takes_address("pipe2"), verdicts=passes("2.17", "2.26"))
single(
    "version_at_the_ceiling",
    new,
    takes_address("reallocarray"),
    verdicts=fails("2.17", names="reallocarray") + passes("2.26"),
)
single(
    "private_symbol",
    new,
    takes_address("__libc_early_init"),
    verdicts=fails("2.17", names="GLIBC_PRIVATE"),
)
single("public_symbol", new, takes_address("realloc"), verdicts=OLD_PASSES)
single(
    "version_of_the_loader",
    new,
    takes_address("__rseq_size"),
    verdicts=fails("2.17", "2.28", names="ld-linux-x86-64.so.2"),
)


def deep_expf(folder, build):
    leaf = build(folder / "deps" / LEAF, EXPF.replace("entry", "leaf"), "-lm")
    old(folder / ENTRY, make.CALLS_LEAF, leaf, runpath("$ORIGIN/deps"))


@case(fails("2.17", "2.26", names=f"{ENTRY} -> deps/{LEAF}"))
def new_dependency(folder):
    deep_expf(folder, new)


@case(OLD_PASSES)
def old_dependency(folder):
    deep_expf(folder, old)


@case(fails("2.17", "2.26", names="GLIBC_2.27"))
def need_that_no_symbol_uses(folder):
    return patchelf(new(folder / ENTRY, EXPF, "-lm"), "--clear-symbol-version", "expf")


@case(OLD_PASSES)
def defined_version_is_no_need(folder):
    old(folder / ENTRY, make.PLAIN_CODE, make.versioned(folder, "GLIBC_2.34"))


@case(OLD_PASSES)
def glibc_version_from_a_shim(folder):
    source = "float expf(float x) { return 1 + x; }"
    shim = old(folder / "libshim.so", source, make.versioned(folder, "GLIBC_2.27"))
    old(folder / ENTRY, EXPF, shim, runpath("$ORIGIN"))


def versioned_leaf(folder):
    leaf = old(folder / LEAF, make.LEAF_CODE, make.versioned(folder, "V2"))
    return old(folder / ENTRY, make.CALLS_LEAF, leaf, runpath("$ORIGIN"))


@case(fails("2.17", names=LEAF))
def need_on_a_library_that_is_not_linked(folder):
    patchelf(versioned_leaf(folder), "--remove-needed", LEAF)


@case(fails("2.17", names="V2"))
def bundled_library_of_another_release(folder):
    versioned_leaf(folder)
    old(folder / LEAF, make.LEAF_CODE, make.versioned(folder, "V1"))


@case(fails("2.17", "2.28", names="leaf"))
def bundled_library_without_the_symbol(folder):
    versioned_leaf(folder)
    old(folder / LEAF, "int other;", make.versioned(folder, "V2"))


@case(passes("2.17", warns="no version information"))
def bundled_library_that_defines_no_versions(folder):
    versioned_leaf(folder)
    old(folder / LEAF, make.LEAF_CODE)


@case()  # it depends on the loader's build: Debian's aborts on an assertion, and CentOS's does not
def bundled_library_with_no_version_tables(folder):
    versioned_leaf(folder)
    old(folder / LEAF, make.LEAF_CODE, "-nostdlib")


# The C++ runtime

WAIT = """#include <condition_variable>
void await(std::condition_variable &v, std::unique_lock<std::mutex> &lock) { v.wait(lock); }"""
APPEND = "#include <string>\nvoid grow(std::string &text, const char *more) { text.append(more); }"


def cxx(path, source, *flags):
    return new(path, source, *flags, language="c++")


single("cxx_12", cxx, WAIT, verdicts=fails("2.17", "2.26", "2.28", names="GLIBCXX_3.4.30"))
single("cxx_5", cxx, APPEND, verdicts=fails("2.17", names="GLIBCXX_3.4.21") + passes("2.26"))
single("cxx_old_abi", cxx, APPEND, "-D_GLIBCXX_USE_CXX11_ABI=0", verdicts=OLD_PASSES)


@case(OLD_PASSES)
def cxx_runtime_bundled(folder):
    cxx(folder / ENTRY, WAIT, "-Wl,--as-needed", rpath("$ORIGIN"))
    source = "void _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(void) {}"
    old(folder / "libstdc++.so.6", source, make.versioned(folder, "GLIBCXX_3.4.30"))


# Symbols with no version, and weak ones

WEAK = """int getentropy(void *, unsigned long) __attribute__((weak));
int entry(void) { char byte; return getentropy ? getentropy(&byte, 1) : 0; }"""
single(
    "unversioned_newer_name",
    old,
    takes_address("getrandom"),
    verdicts=fails("2.17", names="getrandom") + passes("2.26"),
)
single(
    "unversioned_name_that_is_never_called",
    old,
    "long __isoc23_strtol(); long unused(char *text) { return __isoc23_strtol(text, 0, 10); }",
    verdicts=fails("2.17", "2.28", names="__isoc23_strtol"),
)
single("unversioned_old_name", old, takes_address("strlen"), "-nostdlib", verdicts=OLD_PASSES)
single("unversioned_python_name", old, takes_address("PyLong_FromLong"), verdicts=OLD_PASSES)
single("libm_is_not_linked", old, EXPF, verdicts=fails("2.17", names="libm.so.6"))
single("weak_unversioned", old, WEAK, verdicts=OLD_PASSES)


@case(fails("2.17", names="getentropy"))
def weak_symbol_of_a_weak_need(folder):
    make.weaken_need(new(folder / ENTRY, WEAK), "GLIBC_2.25")


@case(passes("2.17", "2.26"))
def weak_need_that_no_symbol_uses(folder):
    make.weaken_need(need_that_no_symbol_uses(folder), "GLIBC_2.27")


# Symbols that moved into libc in 2.34

THREAD = takes_address("pthread_create")
PINNED = f'__asm__(".symver pthread_create, pthread_create@GLIBC_2.2.5"); {THREAD}'
single("new_pthread", new, THREAD, verdicts=fails("2.17", "2.28", names="pthread_create"))
single(
    "old_librt",
    old,
    '__asm__(".symver clock_gettime, clock_gettime@GLIBC_2.2.5");' + takes_address("clock_gettime"),
    "-lrt",
    verdicts=passes("2.17", "2.28"),
)
single("old_pthread", old, THREAD, "-pthread", verdicts=OLD_PASSES)
single("old_version_asked_of_libc", new, PINNED, verdicts=fails("2.17", names="pthread_create"))


@case(fails("2.17", names="pthread_create"))
def libc_is_searched_before_libpthread(folder):
    patchelf(new(folder / ENTRY, PINNED), "--add-needed", "libpthread.so.0")


# Relocations, layout and notes

POINTER = "static int x; static int *volatile p = &x; int entry(void) { return p != &x; }"
PACKED = "-Wl,-z,pack-relative-relocs"
PLAIN = make.PLAIN_CODE
BOTH = ("2.17", "2.28")
single("relr_unmarked", new, POINTER, "-nostdlib", PACKED, verdicts=fails(*BOTH, names="RELR"))
single("relr_marked", new, PLAIN, PACKED, verdicts=fails(*BOTH, names="RELR"))
single("relr_off", new, POINTER, verdicts=OLD_PASSES)
single(
    "large_alignment",
    old,
    PLAIN,
    "-Wl,-z,max-page-size=0x200000,-z,noseparate-code,-z,norelro",
    verdicts=OLD_PASSES,
)


@case(fails(*BOTH, names="align"))
def offset_and_address_disagree(folder):
    make.overalign_last_segment(old(folder / ENTRY, PLAIN, "-Wl,-z,max-page-size=4096"))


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


single("executable_stack", old, PLAIN, "-Wl,-z,execstack", verdicts=passes(*BOTH, warns="stack"))
single("plain", old, PLAIN, "-Wl,-z,noexecstack", verdicts=OLD_PASSES)
for level in ("x86-64-v3", "x86-64-v4"):
    single(level, old, PLAIN, f"-Wl,-z,{level}", verdicts=passes(*BOTH, warns=level))
single("not_for_dlopen", old, PLAIN, "-Wl,-z,nodlopen", verdicts=fails("2.17", names="dlopen"))


# Search paths


def chain(folder, entry_path, *middle_flags):
    leaf = old(folder / "deps" / LEAF, make.LEAF_CODE)
    source = make.CALLS_LEAF.replace("entry", "middle")
    middle = old(folder / "deps" / "libmiddle.so", source, leaf, *middle_flags)
    return old(folder / ENTRY, make.CALLS_LEAF.replace("leaf", "middle"), middle, entry_path)


@case(fails("2.17", names=LEAF))
def runpath_is_not_inherited(folder):
    return chain(folder, runpath("$ORIGIN/deps"))


@case(OLD_PASSES)
def rpath_is_inherited(folder):
    chain(folder, rpath("$ORIGIN/deps"))


@case(fails("2.17", names=LEAF))
def runpath_turns_rpath_off(folder):
    chain(folder, rpath("$ORIGIN/deps"), runpath("$ORIGIN/elsewhere"))


@case(OLD_PASSES)
def loaded_name_matches(folder):
    patchelf(runpath_is_not_inherited(folder), "--add-needed", LEAF)


@case(fails("2.17", names=LEAF))
def no_search_beside_a_library(folder):
    make.with_leaf(folder)


@case(OLD_PASSES)
def origin(folder):
    make.with_leaf(folder, runpath("$ORIGIN"))


@case(OLD_PASSES)
def origin_in_braces(folder):
    make.with_leaf(folder, runpath("${ORIGIN}/a/../b"), leaf=f"b/{LEAF}")
    (folder / "a").mkdir()


@case(fails("2.17", names=LEAF))
def run_path_through_a_missing_folder(folder):
    make.with_leaf(folder, runpath("$ORIGIN/a/../b"), leaf=f"b/{LEAF}")


@case(OLD_PASSES)
def origin_in_a_needed_name(folder):
    patchelf(make.with_leaf(folder), "--replace-needed", LEAF, f"$ORIGIN/{LEAF}")


@case(fails("2.17", names=LEAF))
def origin_is_where_the_link_is(folder):
    chain(folder, runpath("$ORIGIN"), runpath("$ORIGIN"))
    (folder / "libmiddle.so").symlink_to("deps/libmiddle.so")


@case(passes("2.17", warns="/nonexistent/build/lib"))
def unused_absolute_entry(folder):
    make.with_leaf(folder, runpath("$ORIGIN:/nonexistent/build/lib"))


@case(passes("2.17", warns="empty"))
def unused_empty_entry(folder):
    make.with_leaf(folder, runpath("$ORIGIN:"))


@case(fails("2.17", names="libtinfo.so.6"))
def library_of_this_machine_only(folder):
    patchelf(old(folder / ENTRY, PLAIN), "--add-needed", "libtinfo.so.6")


@case(OLD_PASSES)
def cycle(folder):
    origin(folder)
    patchelf(folder / LEAF, "--add-needed", ENTRY, "--set-rpath", "$ORIGIN")


@case(OLD_PASSES)
def dependency_uses_its_loaders_symbol(folder):
    leaf = old(folder / LEAF, "int above(void); int leaf(void) { return above(); }")
    source = f"int above(void) {{ return 0; }} {make.CALLS_LEAF}"
    old(folder / ENTRY, source, leaf, runpath("$ORIGIN"))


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


# Links, and files that are not libraries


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
    path = old(folder / ENTRY, PLAIN)
    make.cut(path, read_elf(path).loads[1].offset)


@case(fails("2.17", names="truncated"))
def cut_in_the_header(folder):
    make.cut(old(folder / ENTRY, PLAIN), 40)


@case(OLD_PASSES)
def cut_in_the_section_headers(folder):
    path = old(folder / ENTRY, PLAIN)
    make.cut(path, make.sections_offset(path) + 8)


@case(fails("2.17", "2.26", names="expf"))
def new_without_sections(folder):
    make.drop_sections(new(folder / ENTRY, EXPF, "-lm"))


@case(OLD_PASSES)
def old_without_sections(folder):
    make.drop_sections(old(folder / ENTRY, EXPF, "-lm"))


@case(fails("2.17", names="expf"))
def no_exports_and_no_sections(folder):
    flags = ("-lm", "-fvisibility=hidden", "-Wl,--hash-style=gnu")
    make.drop_sections(new(folder / ENTRY, takes_address("expf"), *flags))


# Other platforms


@case(fails("2.17", names="aarch64"))
def other_machine(folder):
    make.set_machine(old(folder / ENTRY, PLAIN), make.AARCH64)


@case(OLD_PASSES)
def other_machine_is_passed_over(folder):
    make.with_leaf(folder, runpath("$ORIGIN/arm64:$ORIGIN/x64"), leaf=f"x64/{LEAF}")
    shutil.copytree(folder / "x64", folder / "arm64")
    make.set_machine(folder / "arm64" / LEAF, make.AARCH64)


@case(fails("2.17", names="musl"))
def musl(folder):
    patchelf(old(folder / ENTRY, PLAIN, "-nostdlib"), "--add-needed", "libc.musl-x86_64.so.1")
    old(folder / "libneutral.so", make.LEAF_CODE, "-nostdlib")
