"""The order in which to try files, so that a dependency is judged through what loads it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from posixpath import basename

from hpcbuild.verify.library import File


def loaders_first(names: Mapping[File, set[str]]) -> Iterator[File]:
    """Each file once, after all those that need one of its names. Cycles come last."""
    needs = {file: set(map(basename, file.needed)) - names[file] for file in names}
    askers = Counter(name for needed in needs.values() for name in needed)
    holders = defaultdict(list)
    for file in names:
        for name in names[file]:
            holders[name].append(file)

    waits = {file: sum(name in askers for name in names[file]) for file in names}
    ready = [file for file in names if not waits[file]]
    for file in ready:
        yield file
        for name in sorted(needs[file]):
            askers[name] -= 1
            for holder in () if askers[name] else holders[name]:
                waits[holder] -= 1
                if not waits[holder]:
                    ready.append(holder)
    yield from (file for file in names if waits[file])
