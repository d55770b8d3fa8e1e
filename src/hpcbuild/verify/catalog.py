"""Every file that a run looks at, read once, with the name that reports give it."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from hpcbuild.elf import ElfFile
from hpcbuild.verify.identify import Unloadable, identify
from hpcbuild.verify.inputs import Input
from hpcbuild.verify.library import File


class Catalog:
    def __init__(self, inputs: Sequence[Input], arch: str) -> None:
        self._arch = arch
        self._owners = {path: source for source in reversed(inputs) for path in source.paths}
        self._roots = {source.root: source for source in inputs if source.kind != "file"}
        self._file_folders = {source.root for source in inputs if source.kind == "file"}
        self._identified: dict[Path, ElfFile | Unloadable] = {}
        self._files: dict[tuple[Path, Path], File] = {}
        self.open = cache(self._open)

    def _open(self, folder: Path, name: str) -> File | Unloadable | None:
        """What is under `name` in a folder that has no links in it."""
        path = folder / name
        if not os.path.lexists(path):
            return None
        real = path.resolve() if path.is_symlink() and os.access(path, os.F_OK) else path
        if real not in self._identified:
            self._identified[real] = identify(real, self._arch)
        found = self._identified[real]
        if isinstance(found, Unloadable):
            return found
        if owner := self._owners.get(path):
            self._owners.setdefault(real, owner)
        # The kernel resolves links for a program. The loader does not for a library.
        origin = real.parent if found.kind == "program" else folder
        if (real, origin) not in self._files:
            self._files[real, origin] = File.of(found, origin)
        return self._files[real, origin]

    def owner(self, path: Path) -> Input | None:
        """The input that holds this file; None for one that was only reached from an input."""
        return self._owners.get(path)

    def is_input_folder(self, folder: Path) -> bool:
        return folder in self._file_folders or self.tree_of(folder) is not None

    def tree_of(self, path: Path) -> Input | None:
        """The folder or archive that `path` is in."""
        return next((self._roots[p] for p in (path, *path.parents) if p in self._roots), None)

    def name_of(self, path: Path) -> str:
        source = self.owner(path) or self.tree_of(path)
        if source and path.is_relative_to(source.root):
            return str(path.relative_to(source.root))
        return str(path)
