"""From what the user typed to a Target."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

from hpcbuild.elf import MACHINES
from hpcbuild.errors import Refused
from hpcbuild.verify import this_host
from hpcbuild.verify.presets import ceilings_for, preset_name, presets
from hpcbuild.verify.target import FAMILIES, Target, ceilings_of
from hpcbuild.versions import Version

_ARCH_SPELLINGS = {"x86-64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}
_MAX_HOST_FILE_BYTES = 16 << 20
_HOW_TO_MAKE_ONE = "Make one on the node with `hpcbuild doctor --json > node.json`."


def resolve_target(
    glibc_max: str | None = None,
    host: str | None = None,
    *,
    arch: str | None = None,
    glibcxx_max: str | None = None,
    cxxabi_max: str | None = None,
    assume: tuple[str, ...] = (),
) -> Target:
    """This host, unless a ceiling, a preset or a host file is named."""
    wanted_arch = None if arch is None else _parse_arch(arch)
    glibc = None if glibc_max is None else Version.parse(glibc_max).series
    if host is not None:
        target = _named_host(host, wanted_arch)
    elif glibc:
        target = Target(f"glibc {glibc}", glibc, _or_host_arch(wanted_arch), ceilings_for(glibc))
    else:
        target = _this_host()

    if glibc not in (None, target.glibc):
        raise Refused(
            f"--glibc-max is {glibc}, but {target.name} has glibc {target.glibc}.",
            "Give --glibc-max or --host, not both.",
        )
    if wanted_arch not in (None, target.arch):
        raise Refused(
            f"--arch is {wanted_arch}, but {target.name} is {target.arch}.",
            "Name a target for that machine with --glibc-max or a --host preset.",
        )
    overrides = {
        family: Version.parse(text.removeprefix(f"{family}_"))
        for family, text in (("GLIBCXX", glibcxx_max), ("CXXABI", cxxabi_max))
        if text is not None
    }
    ceilings = {**target.ceilings, **overrides}
    return replace(target, ceilings=ceilings, assumed=target.assumed + assume)


def _parse_arch(text: str) -> str:
    arch = _ARCH_SPELLINGS.get(text.lower(), text.lower())
    if arch not in MACHINES:
        raise Refused(f"{text} is not a supported machine.", "Use --arch x86_64 or aarch64.")
    return arch


def _or_host_arch(arch: str | None) -> str:
    return arch or _parse_arch(this_host.host_arch())


@cache
def _this_host() -> Target:
    glibc = this_host.host_glibc()
    versions = {name: this_host.host_versions(name) or () for name in FAMILIES.values()}
    return Target("this host", glibc, _or_host_arch(None), ceilings_of(versions), is_this_host=True)


def _named_host(host: str, arch: str | None) -> Target:
    if "/" not in host and (name := preset_name(host)):
        preset = presets()[name]
        arch = _or_host_arch(arch)
        return Target(name, preset.glibc, arch, preset.ceilings, assumed=preset.libraries)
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
    if data["format_version"] != this_host.HOST_FORMAT_VERSION:
        raise ValueError(f"its format {data['format_version']} is not one that this hpcbuild reads")
    if not all(isinstance(versions, list) for versions in libraries.values()):
        raise ValueError("each library must have a list of versions")
    if "libc.so.6" not in libraries:
        raise ValueError("it lists no libc.so.6")
    return Target(
        name=str(data["name"]),
        glibc=Version.parse(data["glibc"]).series,
        arch=_parse_arch(data["arch"]),
        ceilings=ceilings_of(libraries),
        libraries={name: tuple(map(str, versions)) for name, versions in libraries.items()},
    )
