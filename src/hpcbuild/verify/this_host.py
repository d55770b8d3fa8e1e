"""The glibc and the system libraries of the machine that we run on."""

import os
import platform
import re
from functools import cache
from pathlib import Path

from hpcbuild.elf import MalformedElf, read_defined_versions
from hpcbuild.errors import Refused
from hpcbuild.process import run
from hpcbuild.versions import Version

HOST_FORMAT_VERSION = 1
_CACHE_TAGS = {"x86_64": "x86-64", "aarch64": "AArch64"}


def host_arch() -> str:
    return {"arm64": "aarch64"}.get(platform.machine(), platform.machine())


def host_glibc() -> Version:
    name, version = platform.libc_ver()
    if name != "glibc":
        raise Refused("This machine has no glibc.", "Name the target with --glibc-max or --host.")
    return Version.parse(version).series


@cache
def host_libraries() -> dict[str, Path]:
    """What the loader finds with no run path and no LD_LIBRARY_PATH."""
    arch = host_arch()
    defaults = ("/usr/lib64", "/lib64", f"/usr/lib/{arch}-linux-gnu", f"/lib/{arch}-linux-gnu")
    found = {path.name: path for folder in defaults for path in Path(folder).glob("*.so*")}
    listing = run(["/sbin/ldconfig", "-p"], env={"LC_ALL": "C"})
    entry = rf"^\s+(\S+) \(libc6,{_CACHE_TAGS.get(arch, '')}(?:, OS ABI[^)]*)?\) => (.+)$"
    # The first entry for a name wins, and the cache comes before the default folders.
    cached = reversed(re.findall(entry, listing, re.MULTILINE))
    return found | {name: Path(path) for name, path in cached}


def host_versions(name: str) -> tuple[str, ...] | None:
    """The versions that a system library defines; None if there is no such library."""
    try:
        return read_defined_versions(host_libraries()[name])
    except (KeyError, OSError, MalformedElf):
        return None


def describe_this_host() -> dict[str, object]:
    """The content of a host file."""
    versions = {name: host_versions(name) for name in sorted(host_libraries())}
    return {
        "format_version": HOST_FORMAT_VERSION,
        "name": os.uname().nodename,
        "arch": host_arch(),
        "glibc": str(host_glibc()),
        "libraries": {name: list(found) for name, found in versions.items() if found is not None},
    }
