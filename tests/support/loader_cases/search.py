"""Where the loader looks."""

from support import elf_workshop as make
from support.elf_workshop import ENTRY, LEAF, PLAIN_CODE, old, patchelf, rpath, runpath
from support.loader_cases.registry import OLD_PASSES, case, fails, passes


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
    patchelf(old(folder / ENTRY, PLAIN_CODE), "--add-needed", "libtinfo.so.6")


@case(OLD_PASSES)
def cycle(folder):
    origin(folder)
    patchelf(folder / LEAF, "--add-needed", ENTRY, "--set-rpath", "$ORIGIN")


@case(OLD_PASSES)
def dependency_uses_its_loaders_symbol(folder):
    leaf = old(folder / LEAF, "int above(void); int leaf(void) { return above(); }")
    source = f"int above(void) {{ return 0; }} {make.CALLS_LEAF}"
    old(folder / ENTRY, source, leaf, runpath("$ORIGIN"))
