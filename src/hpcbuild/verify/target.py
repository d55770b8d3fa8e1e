"""The host that a binary must load on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hpcbuild.verify.tables import split_version
from hpcbuild.versions import Version

# The library that each family of symbol versions belongs to.
FAMILIES = {
    "GLIBCXX": "libstdc++.so.6",
    "CXXABI": "libstdc++.so.6",
    "GCC": "libgcc_s.so.1",
    "ZLIB": "libz.so.1",
    "XCRYPT": "libcrypt.so.1",
}


@dataclass(frozen=True)
class Target:
    name: str
    glibc: Version
    arch: str
    ceilings: Mapping[str, Version] = field(hash=False)  # by family, such as GLIBCXX
    # From a host file: each library of that node, with the versions that it defines.
    libraries: Mapping[str, tuple[str, ...]] | None = field(default=None, hash=False, repr=False)
    assumed: tuple[str, ...] = ()  # glob patterns of further libraries that the host has
    is_this_host: bool = False  # so its real libraries can be read

    @property
    def glibcxx(self) -> Version | None:
        return self.ceilings.get("GLIBCXX")

    @property
    def cxxabi(self) -> Version | None:
        return self.ceilings.get("CXXABI")

    def ceiling(self, family: str) -> Version | None:
        return self.glibc if family == "GLIBC" else self.ceilings.get(family)

    def describe(self) -> dict[str, str]:
        """The limits as plain data. Two names for the same limits give the same result."""
        ceilings = {family: str(number) for family, number in sorted(self.ceilings.items())}
        return {"arch": self.arch, "glibc": str(self.glibc)} | ceilings


def newest_by_family(versions: Iterable[str]) -> dict[str, Version]:
    newest: dict[str, Version] = {}
    for family, number in map(split_version, versions):
        if number and family in FAMILIES:
            newest[family] = max(number, newest.get(family, number))
    return newest


def ceilings_of(libraries: Mapping[str, Iterable[str]]) -> dict[str, Version]:
    return newest_by_family(
        version for name in set(FAMILIES.values()) for version in libraries.get(name, ())
    )
