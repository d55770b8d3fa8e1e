"""Make every file of a package find its libraries with no help from the environment."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from hpcbuild.elf import ElfFile
from hpcbuild.errors import Refused
from hpcbuild.finish.closure import closure
from hpcbuild.finish.edits import add_needed, from_origin, set_run_path

# Not lib/ itself, which a module puts on LD_LIBRARY_PATH for every program that the user runs.
BUNDLED = PurePosixPath("lib/bundled")


def add_soname_links(library: ElfFile) -> None:
    """libx.so -> libx.so.1 -> libx.so.1.2.3: the names that the linker and the loader ask for."""
    if not library.soname or ".so." not in library.soname:
        return
    target = library.path.name
    for name in (library.soname, library.soname.partition(".so.")[0] + ".so"):
        link = library.path.parent / PurePosixPath(name).name
        if not os.path.lexists(link):
            link.symlink_to(target)
        target = link.name


def link(
    root: Path,
    binary: ElfFile,
    own_dirs: Sequence[Path],
    external_dirs: Sequence[Path],
    bundle_from: Sequence[Path],
) -> None:
    """Bundle what `binary` needs from `bundle_from`, and point its run path at all it needs."""
    here = binary.path.parent
    searched = [here] if binary.kind == "library" else []  # for what it opens with dlopen
    nearest_first = sorted(own_dirs, key=lambda folder: len(os.path.relpath(folder, here)))
    outside = []
    for name in binary.needed:
        if folder := next((folder for folder in nearest_first if (folder / name).exists()), None):
            searched.append(folder)
        else:
            outside.append(name)

    supplied = closure(outside, [*bundle_from, *external_dirs])
    for library in supplied:
        if library.path.parent in bundle_from:
            _copy_unchanged(library.path, root / BUNDLED / library.path.name)
            searched.append(root / BUNDLED)
    suppliers = {library.path.parent for library in supplied} - set(bundle_from)
    entries = [from_origin(folder, here) for folder in searched]
    entries += [_absolute_entry(folder) for folder in external_dirs if folder in suppliers]
    set_run_path(binary, list(dict.fromkeys(entries)))

    # Naming the whole closure here makes this run path find it, whatever run paths it has itself.
    linked = [library.path.name for library in supplied if library.is_linked]
    add_needed(binary.path, [name for name in linked if name not in binary.needed])


def _absolute_entry(folder: Path) -> str:
    entry = str(folder.absolute())
    if ":" in entry or "$" in entry:
        raise Refused(
            f"The loader cannot search {entry}: it gives `:` and `$` a meaning.",
            "Move that folder to a path without them.",
        )
    return entry


def _copy_unchanged(source: Path, destination: Path) -> None:
    """A copy and no hard link, so that a change of permissions cannot reach the cache."""
    if not destination.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)
        destination.chmod(0o755)
