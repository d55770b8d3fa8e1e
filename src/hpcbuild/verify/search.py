"""Where the loader looks for a library, and in which order."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hpcbuild.verify import nvidia
from hpcbuild.verify.catalog import Catalog
from hpcbuild.verify.identify import Unloadable
from hpcbuild.verify.library import File, Library
from hpcbuild.verify.system import System, assumed_library
from hpcbuild.verify.target import Target

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})")


class Miss(NamedTuple):
    """A failed search, with the file that has the right name and the wrong content."""

    path: Path | None = None
    obstacle: Unloadable | None = None


def is_relative_to_origin(entry: str) -> bool:
    return entry.startswith(("$ORIGIN", "${ORIGIN}"))


class Search:
    def __init__(
        self,
        catalog: Catalog,
        target: Target,
        library_path: Sequence[Path],
        cuda_dirs: Sequence[Path],
        strict: bool,
    ) -> None:
        self._catalog = catalog
        self._target = target
        self._trusts_local_folders = target.is_this_host and not strict
        self.system = System(target)
        self._library_path = [folder.resolve() for folder in library_path]
        self._cuda_dirs = [folder.resolve() for folder in cuda_dirs]
        # Once some of a product is at hand, the rest of it is no longer taken on trust.
        self.products_at_hand = {found for path in cuda_dirs for found in nvidia.products_in(path)}
        self.folder = cache(self._folder)
        self._run_path = cache(self._expand)
        self._assumed = cache(assumed_library)

    def find(self, name: str, loaders: Iterable[Library]) -> Library | Miss:
        """`loaders` is the library that asks, then the one that loaded it, and so on."""
        files = (loader for loader in loaders if isinstance(loader, File))
        asker = next(files, None)
        if "/" in name:
            parent, _, name = name.rpartition("/")
            folder = self.folder(parent or "/", asker.origin) if asker else None
            return self._search(name, [folder] if folder else [])

        found = self._search(name, self._folders(name, asker, files))
        if isinstance(found, Library) or (found.obstacle and not found.obstacle.is_passed_over):
            return found
        if not (asker and asker.elf.ignores_system_dirs) and (library := self.system.find(name)):
            return library
        # A bundled copy that is broken is a fault, whatever the host may have.
        is_broken = found.obstacle and found.obstacle.kind == "broken"
        return found if is_broken else self.assume(name) or found

    def assume(self, name: str) -> Library | None:
        """One of NVIDIA's libraries, which the host must provide."""
        product = nvidia.product_of(name)
        return self._assumed(name) if product and product not in self.products_at_hand else None

    def is_given(self, folder: Path | None) -> bool:
        """Whether the user says that the target has this folder."""
        return folder in self._library_path or folder in self._cuda_dirs

    def _folders(self, name: str, asker: File | None, above: Iterator[File]) -> Iterator[Path]:
        if asker and not asker.elf.runpath:
            for loader in chain([asker], above):
                if not loader.elf.runpath:
                    yield from self._run_path(loader)
        yield from self._library_path
        if asker and asker.elf.runpath:
            yield from self._run_path(asker)
        if nvidia.product_of(name):
            yield from self._cuda_dirs

    def _expand(self, file: File) -> tuple[Path, ...]:
        entries = file.elf.runpath or file.elf.rpath
        return tuple(dict.fromkeys(filter(None, (self.folder(e, file.origin) for e in entries))))

    def _folder(self, entry: str, origin: Path) -> Path | None:
        """The folder here that a run path entry will stand for on the target, if any."""
        values = {"ORIGIN": str(origin), "LIB": "lib64", "PLATFORM": self._target.arch}
        text = _TOKEN.sub(lambda match: values[match[1] or match[2]], entry)
        # A relative entry depends on the working folder, so nothing can be said to be in it.
        if not text.startswith("/") or not os.access(f"{text}/.", os.F_OK):
            return None
        folder = Path(text).resolve()
        if is_relative_to_origin(entry):
            tree = self._catalog.tree_of(origin)
            has_left = tree and tree.kind == "archive" and not folder.is_relative_to(tree.root)
            return None if has_left else folder
        # A folder that is on this machine, such as a build folder, need not be on the target.
        is_known = self.is_given(folder) or self._catalog.is_input_folder(folder)
        return folder if is_known or self._trusts_local_folders else None

    def _search(self, name: str, folders: Iterable[Path]) -> File | Miss:
        miss = Miss()
        for folder in folders:
            found = self._catalog.open(folder, name) if name else None
            if isinstance(found, File):
                if found.elf.kind == "library":
                    return found
                found = Unloadable("broken", "a program", "Link it with -shared.")
            if found:
                miss = Miss(folder / name, found)
                if not found.is_passed_over:
                    break
        return miss
