"""Load one library or program, on paper: breadth first, as glibc does."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from hpcbuild.verify.library import File, Library
from hpcbuild.verify.search import Miss, Search

_MAX_CHAIN = 32


class Load:
    """A process after it has loaded `root`.

    `resident` names the system libraries that were in the process before. `opened_by` is the
    chain of files, nearest first, that called dlopen on the root.
    """

    def __init__(
        self, root: File, search: Search, resident: Sequence[str], opened_by: Sequence[File] = ()
    ) -> None:
        self.root = root
        self.opened_by = opened_by
        self.by_name: dict[str, Library] = {}
        self.misses: list[tuple[File, str, Miss]] = []
        # Each library with the one that loaded it, in the order in which symbols are looked up.
        self.parents: dict[Library, Library | None] = {}
        self.files: list[File] = []
        for name in resident:
            if library := search.system.find(name):
                self._add(library, name, None)
        self._add(root, root.name, None)
        self._load_dependencies(search)

    def _add(self, library: Library, name: str, parent: Library | None) -> bool:
        self.by_name.setdefault(name, library)
        self.by_name.setdefault(library.name, library)
        if library in self.parents:
            return False
        self.parents[library] = parent
        if isinstance(library, File):
            self.files.append(library)
        return True

    def _load_dependencies(self, search: Search) -> None:
        queue: list[Library] = [self.root]
        for library in queue:
            for name in library.needed:
                if name in self.by_name:
                    continue
                found = search.find(name, self.loaders(library))
                if isinstance(found, Library):
                    if self._add(found, name, library):
                        queue.append(found)
                elif isinstance(library, File):
                    self.misses.append((library, name, found))

    def loaders(self, library: Library) -> Iterator[Library]:
        """`library`, then the one that loaded it, up to the root."""
        current: Library | None = library
        while current:
            yield current
            current = self.parents[current]

    def chain(self, library: Library) -> list[Library]:
        """From what the user loads down to `library`. A very long one keeps its end."""
        return [*islice(self.loaders(library), _MAX_CHAIN), *self.opened_by][::-1]

    @cached_property
    def position(self) -> dict[Library, int]:
        return {library: index for index, library in enumerate(self.parents)}
