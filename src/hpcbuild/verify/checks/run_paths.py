"""Run path entries that load, yet tie a file to one machine or one working folder."""

from collections.abc import Iterator

from hpcbuild.verify.library import File
from hpcbuild.verify.report import Finding
from hpcbuild.verify.search import Search, is_relative_to_origin

_REMOVE = "Remove the entry with `patchelf --set-rpath`."


def check_run_paths(file: File, search: Search) -> Iterator[Finding]:
    absolute = []
    for entry in dict.fromkeys(file.elf.runpath or file.elf.rpath):
        if "stubs" in entry.split("/"):
            message = f"has {entry} on its run path, whose stubs would hide the real GPU driver"
            yield Finding("warning", "run-path-unsafe", message, _REMOVE)
        elif is_relative_to_origin(entry):
            continue
        elif not entry.startswith("/"):
            what = f"the relative run path entry {entry}" if entry else "an empty run path entry"
            message = f"has {what}, so it loads libraries from the working folder"
            yield Finding("warning", "run-path-unsafe", message, _REMOVE)
        elif not search.is_given(search.folder(entry, file.origin)):
            absolute.append(entry)
    if absolute:
        message = f"has the absolute run path {':'.join(absolute)}"
        fix = "Use $ORIGIN, or name the folder with --library-path if the host has it."
        yield Finding("warning", "run-path-absolute", message, fix)
