"""The named hosts of toolchains/hosts.toml."""

import re
import tomllib
from functools import cache
from typing import NamedTuple

from hpcbuild.errors import Refused
from hpcbuild.paths import TOOLCHAINS
from hpcbuild.versions import Version


class Preset(NamedTuple):
    glibc: Version
    ceilings: dict[str, Version]
    libraries: tuple[str, ...]
    is_policy: bool


@cache
def presets() -> dict[str, Preset]:
    data = tomllib.loads((TOOLCHAINS / "hosts.toml").read_text())
    return {
        name: Preset(
            Version.parse(host["glibc"]),
            {family: Version.parse(number) for family, number in host["ceilings"].items()},
            tuple(data["policy_libraries"]) if "is_policy" in host else (),
            "is_policy" in host,
        )
        for host in data["hosts"]
        for name in host["names"]
    }


def preset_name(text: str) -> str | None:
    """The preset that `text` spells: "SLES 15 SP2" and "sles-15.2" are both sles15.2."""
    return {_key(name): name for name in presets()}.get(_key(text))


def _key(name: str) -> tuple[str, ...]:
    words = re.sub(r"(?<=\d)[-_ ]?sp(?=\d)", ".", name.lower())
    return tuple(re.findall(r"\d+|[a-z]", words))


@cache
def ceilings_for(glibc: Version) -> dict[str, Version]:
    """What every known real host has, among those with this glibc or the nearest older one."""
    hosts = [host for host in presets().values() if not host.is_policy and host.glibc <= glibc]
    if not hosts or len(glibc) < 2 or glibc[0] != 2:
        raise Refused(f"There is no known host with glibc {glibc}.", "Write it like 2.17 or 2.26.")
    nearest = max(host.glibc for host in hosts)
    rows = [host.ceilings for host in hosts if host.glibc == nearest]
    shared = [family for family in rows[0] if all(family in row for row in rows)]
    return {family: min(row[family] for row in rows) for family in shared}
