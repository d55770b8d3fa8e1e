"""Which imports may be bound to an older symbol version: toolchains/rebindings.toml."""

import tomllib
from collections.abc import Iterable
from functools import cache
from typing import Any

from hpcbuild.paths import TOOLCHAINS
from hpcbuild.verify.tables import split_version
from hpcbuild.verify.target import Target


@cache
def rebindings() -> dict[str, Any]:
    return tomllib.loads((TOOLCHAINS / "rebindings.toml").read_text())


def rebindable_symbols(library: str, version: str) -> frozenset[str]:
    return frozenset(rebindings()["symbols"].get(library, {}).get(version, ()))


def older_version(library: str, version: str, symbols: Iterable[str], target: Target) -> str | None:
    """What to ask for in place of a version that `target` lacks, if it serves all of `symbols`."""
    allowed = rebindable_symbols(library, version)
    if not allowed or not allowed.issuperset(symbols):
        return None
    first: str = rebindings()["first_version"][target.arch]
    oldest, newest = (split_version(name)[1] or () for name in (first, version))
    return first if oldest <= target.glibc < newest else None
