"""The oldest system libraries that would do."""

from collections.abc import Iterator, Mapping

from hpcbuild.verify.checks.layout import layout_floor
from hpcbuild.verify.library import File, Library
from hpcbuild.verify.tables import first_definition, load_table, split_version
from hpcbuild.versions import Version


def floors_of(file: File, providers: Mapping[str, Library | None]) -> Iterator[tuple[str, Version]]:
    """Pairs of a family, such as GLIBC, and a version that the host must reach in it."""
    elf = file.elf
    bundled = [library for library in providers.values() if isinstance(library, File)]
    tables = {
        name: load_table(elf.machine, name)
        for name, library in providers.items()
        if not isinstance(library, File)
    }
    versions = {n.version for n in elf.version_needs if tables.get(n.library) and not n.is_weak}
    releases = {layout_floor(elf)}
    for name, need, is_weak, is_used, _ in elf.imports:
        if not is_used:
            continue
        if need and (table := tables.get(need.library)):
            # Later than its version says, if the symbol moved here from another library.
            releases.add(table.arrivals.get((name, need.version)))
        elif (
            not (need or is_weak)
            and (first := first_definition(elf.machine, name))
            and not any(name in library.exports for library in bundled)
        ):
            versions.add(first[1].version)
    yield from (("GLIBC", release) for release in releases if release)
    yield from ((family, number) for family, number in map(split_version, versions) if number)
