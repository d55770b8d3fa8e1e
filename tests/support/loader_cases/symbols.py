"""Symbol versions, the C++ runtime, and symbols that are new, weak or moved."""

from support import elf_workshop as make
from support.elf_workshop import (
    ENTRY,
    EXPF_CODE,
    LEAF,
    PLAIN_CODE,
    new,
    old,
    patchelf,
    rpath,
    runpath,
    takes_address,
)
from support.loader_cases.registry import OLD_PASSES, case, fails, passes, single

# Symbol versions

single(
    "new_libm",
    new,
    EXPF_CODE,
    "-lm",
    verdicts=fails("2.17", "2.26", names="expf") + passes("2.28"),
)
single("old_libm", old, EXPF_CODE, "-lm", verdicts=passes("2.17", "2.26"))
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
    leaf = build(folder / "deps" / LEAF, EXPF_CODE.replace("entry", "leaf"), "-lm")
    old(folder / ENTRY, make.CALLS_LEAF, leaf, runpath("$ORIGIN/deps"))


@case(fails("2.17", "2.26", names=f"{ENTRY} -> deps/{LEAF}"))
def new_dependency(folder):
    deep_expf(folder, new)


@case(OLD_PASSES)
def old_dependency(folder):
    deep_expf(folder, old)


@case(fails("2.17", "2.26", names="GLIBC_2.27"))
def need_that_no_symbol_uses(folder):
    return patchelf(new(folder / ENTRY, EXPF_CODE, "-lm"), "--clear-symbol-version", "expf")


@case(OLD_PASSES)
def defined_version_is_no_need(folder):
    old(folder / ENTRY, PLAIN_CODE, make.versioned(folder, "GLIBC_2.34"))


@case(OLD_PASSES)
def glibc_version_from_a_shim(folder):
    source = "float expf(float x) { return 1 + x; }"
    shim = old(folder / "libshim.so", source, make.versioned(folder, "GLIBC_2.27"))
    old(folder / ENTRY, EXPF_CODE, shim, runpath("$ORIGIN"))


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
single("libm_is_not_linked", old, EXPF_CODE, verdicts=fails("2.17", names="libm.so.6"))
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
