"""The host that a binary must load on: this one, a glibc ceiling, a preset or a host file."""

import json
import os
import platform
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hpcbuild.console import note
from hpcbuild.elf import MalformedElf, read_defined_versions
from hpcbuild.errors import Refused
from hpcbuild.machines import MACHINES
from hpcbuild.paths import TOOLCHAINS
from hpcbuild.process import try_run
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
_MAX_HOST_FILE_BYTES = 16 << 20
_HOW_TO_MAKE_ONE = "Make one on the node with `hpcbuild doctor --json > node.json`."
HOST_FORMAT_VERSION = 1
LDCONFIG = "/sbin/ldconfig"


@dataclass(frozen=True)
class Target:
    name: str
    glibc: Version
    arch: str
    ceilings: Mapping[str, Version] = field(hash=False)  # by family, such as GLIBCXX
    kernel: Version | None = None  # its release of Linux
    # From a host file: each library of that node, with the versions that it defines.
    libraries: Mapping[str, tuple[str, ...]] | None = field(default=None, hash=False, repr=False)
    assumed: tuple[str, ...] = ()  # glob patterns of further libraries that the host has
    is_this_host: bool = False  # so its real libraries can be read
    assumed_symbols: tuple[str, ...] = ()  # glob patterns of what the loading program defines

    def ceiling(self, family: str) -> Version | None:
        return self.glibc if family == "GLIBC" else self.ceilings.get(family)

    def describe(self) -> dict[str, str]:
        """Give the limits as plain data. Stored identities hash this, so it must not change."""
        ceilings = {family: str(number) for family, number in sorted(self.ceilings.items())}
        return {"arch": self.arch, "glibc": str(self.glibc)} | ceilings


def rebuild_for(target: Target) -> str:
    return f"Rebuild it against glibc {target.glibc} or older, or use a build that was."


def resolve_target(
    glibc_max: str | None = None,
    host: str | None = None,
    *,
    arch: str | None = None,
    glibcxx_max: str | None = None,
    cxxabi_max: str | None = None,
    assume: tuple[str, ...] = (),
    assume_symbols: tuple[str, ...] = (),
) -> Target:
    """Describe this host, unless a ceiling, a preset or a host file is named."""
    glibc = None if glibc_max is None else Version.parse(glibc_max).series
    if host is not None:
        target = _named_host(host, arch)
    elif glibc:
        target = _oldest_host(glibc, _arch(arch))
    else:
        target = _this_host()

    if glibc not in (None, target.glibc):
        raise Refused(
            f"--glibc-max is {glibc}, but {target.name} has glibc {target.glibc}.",
            "Give --glibc-max or --host, not both.",
        )
    if arch is not None and _arch(arch) != target.arch:
        raise Refused(
            f"--arch is {arch}, but {target.name} is {target.arch}.",
            "Name a target for that machine with --glibc-max or a --host preset.",
        )
    overrides = {
        family: Version.parse(text.removeprefix(f"{family}_"))
        for family, text in (("GLIBCXX", glibcxx_max), ("CXXABI", cxxabi_max))
        if text is not None
    }
    ceilings = {**target.ceilings, **overrides}
    return replace(
        target, ceilings=ceilings, assumed=target.assumed + assume, assumed_symbols=assume_symbols
    )


def _arch(text: str | None = None) -> str:
    """Give the usual name of a machine, by default of this one."""
    text = platform.machine() if text is None else text
    if text.lower() not in MACHINES:
        names = " or ".join(dict.fromkeys(machine.name for machine in MACHINES.values()))
        raise Refused(f"{text} is not a supported machine.", f"Use --arch {names}.")
    return MACHINES[text.lower()].name


def _ceilings_of(libraries: Mapping[str, Iterable[str]]) -> dict[str, Version]:
    versions = (
        split_version(each) for name in FAMILIES.values() for each in libraries.get(name, ())
    )
    known = sorted((number, family) for family, number in versions if number and family in FAMILIES)
    return {family: number for number, family in known}


@cache
def _this_host() -> Target:
    versions = {name: _host_versions(name) or () for name in FAMILIES.values()}
    ceilings, kernel = _ceilings_of(versions), _kernel(os.uname().release)
    return Target("this host", host_glibc(), _arch(), ceilings, kernel, is_this_host=True)


def _named_host(host: str, arch: str | None) -> Target:
    if "/" not in host and (name := preset_name(host)):
        glibc, ceilings, libraries, _, kernel = presets()[name]
        return Target(name, glibc, _arch(arch), ceilings, kernel, assumed=libraries)
    path = Path(host).expanduser()
    if not path.exists() or path.is_dir():
        raise Refused(
            f"{host!r} is neither a known host nor a host file.",
            f"Use one of {', '.join(presets())}; or a host file. {_HOW_TO_MAKE_ONE}",
        )
    try:
        return _read_host_file(path)
    except KeyError as error:
        raise Refused(f"{path} is not a host file: it has no {error}.", _HOW_TO_MAKE_ONE) from error
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, Refused) as error:
        raise Refused(f"Cannot use {path} as a host file: {error}", _HOW_TO_MAKE_ONE) from error


def _read_host_file(path: Path) -> Target:
    with path.open("rb") as stream:
        data = json.loads(stream.read(_MAX_HOST_FILE_BYTES))
    data = data.get("host", data)
    libraries = data["libraries"]
    if data["format_version"] != HOST_FORMAT_VERSION:
        raise ValueError(f"its format {data['format_version']} is not one that this hpcbuild reads")
    if not all(isinstance(versions, list) for versions in libraries.values()):
        raise ValueError("each library must have a list of versions")
    if "libc.so.6" not in libraries:
        raise ValueError("it lists no libc.so.6")
    return Target(
        name=str(data["name"]),
        glibc=Version.parse(data["glibc"]).series,
        arch=_arch(str(data["arch"])),
        ceilings=_ceilings_of(libraries),
        libraries={name: tuple(map(str, versions)) for name, versions in libraries.items()},
        kernel=_kernel(data.get("kernel", "")),
    )


class Preset(NamedTuple):
    glibc: Version
    ceilings: dict[str, Version]
    libraries: tuple[str, ...]
    is_policy: bool
    kernel: Version


@cache
def presets() -> dict[str, Preset]:
    data = tomllib.loads((TOOLCHAINS / "hosts.toml").read_text())
    return {
        name: Preset(
            Version.parse(host["glibc"]),
            {family: Version.parse(number) for family, number in host["ceilings"].items()},
            tuple(data["policy_libraries"]) if "is_policy" in host else (),
            "is_policy" in host,
            Version.parse(host["kernel"]),
        )
        for host in data["hosts"]
        for name in host["names"]
    }


def preset_name(text: str) -> str | None:
    """Find the preset that `text` spells: "SLES 15 SP2" and "sles-15.2" are both sles15.2."""
    return {_key(name): name for name in presets()}.get(_key(text))


def _key(name: str) -> tuple[str, ...]:
    words = re.sub(r"(?<=\d)[-_ ]?sp(?=\d)", ".", name.lower())
    return tuple(re.findall(r"\d+|[a-z]", words))


def _oldest_host(glibc: Version, arch: str) -> Target:
    """Find what all known real hosts with this glibc, or the nearest older one, have."""
    hosts = [host for host in presets().values() if not host.is_policy and host.glibc <= glibc]
    if not hosts or len(glibc) < 2 or glibc[0] != 2:
        raise Refused(f"There is no known host with glibc {glibc}.", "Write it like 2.17 or 2.26.")
    nearest = max(host.glibc for host in hosts)
    hosts = [host for host in hosts if host.glibc == nearest]
    shared = set.intersection(*(set(host.ceilings) for host in hosts))
    ceilings = {family: min(host.ceilings[family] for host in hosts) for family in shared}
    return Target(f"glibc {glibc}", glibc, arch, ceilings, min(host.kernel for host in hosts))


def _kernel(release: str) -> Version | None:
    match = re.match(r"[0-9]+\.[0-9]+(\.[0-9]+)?", release)
    return Version.parse(match[0]) if match else None


def host_glibc() -> Version:
    name, version = platform.libc_ver()
    if name != "glibc":
        raise Refused("This machine has no glibc.", "Name the target with --glibc-max or --host.")
    return Version.parse(version).series


@cache
def host_libraries() -> dict[str, Path]:
    """List what the loader finds with no run path and no LD_LIBRARY_PATH."""
    machine = MACHINES[_arch()]
    defaults = ("/usr/lib64", "/lib64", f"/usr/lib/{machine.triplet}", f"/lib/{machine.triplet}")
    found = {path.name: path for folder in defaults for path in Path(folder).glob("*.so*")}
    listing = try_run([LDCONFIG, "-p"], env={"LC_ALL": "C"}) or ""
    if not listing and Path("/etc/ld.so.cache").is_file():
        note(f"{LDCONFIG} lists nothing here, so only the loader's default folders are searched.")
    entry = rf"^\s+(\S+) \(libc6,{machine.ldconfig_tag}(?:, OS ABI[^)]*)?\) => (.+)$"
    # The first entry for a name wins, and the cache comes before the default folders.
    cached = reversed(re.findall(entry, listing, re.MULTILINE))
    return found | {name: Path(path) for name, path in cached}


def _host_versions(name: str) -> tuple[str, ...] | None:
    """Read the versions that a system library defines; None if there is no such library."""
    try:
        return read_defined_versions(host_libraries()[name])
    except KeyError, OSError, MalformedElf:
        return None


def describe_this_host() -> dict[str, object]:
    """Make the content of a host file."""
    versions = {name: _host_versions(name) for name in sorted(host_libraries())}
    return {
        "format_version": HOST_FORMAT_VERSION,
        "name": os.uname().nodename,
        "arch": _arch(),
        "glibc": str(host_glibc()),
        "kernel": os.uname().release,
        "libraries": {name: list(found) for name, found in versions.items() if found is not None},
    }
