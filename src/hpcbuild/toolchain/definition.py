"""A toolchain file. The shipped toolchains and a site's own have the same format."""

import difflib
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcbuild.errors import Refused
from hpcbuild.paths import TOOLCHAINS
from hpcbuild.toolchain.shipped import shipped

FORMAT_VERSION = 1
LARGEST_FILE = 64 * 1024
SHIPPED = ("manylinux2014", "manylinux_2_28", "site", "cray-sles15")
COMPILER_KEYS = ("cc", "cxx", "cuda_host_cxx")
PATH_KEYS = ("sysroot", "container")
LIST_KEYS = ("compile_flags", "link_flags", "modules", "unload_modules")
TABLE_KEYS = ("environment", "provision")
TEXT_KEYS = ("name", *COMPILER_KEYS, *PATH_KEYS)
PROVISION_GROUPS = {"gcc": "gcc-", "cuda_host_gcc": "gcc-", "sysroot": "sysroot-"}
FORMAT_FIX = "docs/toolchains.md describes the format."


@dataclass(frozen=True)
class Definition:
    name: str
    cc: str | None = None
    cxx: str | None = None
    cuda_host_cxx: str | None = None
    sysroot: Path | None = None
    container: Path | None = None
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    unload_modules: tuple[str, ...] = ()
    # As pairs, so that a definition can be the key of a cache.
    environment: tuple[tuple[str, str], ...] = ()
    provision: tuple[tuple[str, str], ...] = ()


def load_definition(name_or_file: str) -> Definition:
    is_shipped = name_or_file in SHIPPED
    path = TOOLCHAINS / f"{name_or_file}.toml" if is_shipped else Path(name_or_file).expanduser()
    settings = {"name": path.stem} | _read(path)
    if settings.pop("format_version", None) != FORMAT_VERSION:
        raise Refused(
            f"{path} is not in toolchain format {FORMAT_VERSION}.",
            f"It needs the line `format_version = {FORMAT_VERSION}`; a later format needs a later"
            " hpcbuild.",
        )
    for key, value in settings.items():
        if fault := _type_fault(key, value):
            raise Refused(f"{path}: {fault}.", FORMAT_FIX)
    if fault := _meaning_fault(settings):
        raise Refused(f"{path}: {fault}.", FORMAT_FIX)
    folder = path.absolute().parent
    return Definition(**{key: _value(key, settings, folder) for key in settings})


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise Refused(
            f"{str(path)!r} is neither a toolchain's name nor a file.",
            f"Use {', '.join(SHIPPED)} or the path of a toolchain file.",
        )
    if path.stat().st_size > LARGEST_FILE:
        raise Refused(f"{path} is over {LARGEST_FILE // 1024} KiB: no toolchain file.", FORMAT_FIX)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"Cannot read {path} as TOML: {error}.", FORMAT_FIX) from error


def _type_fault(key: str, value: object) -> str:
    if key in TEXT_KEYS:
        return "" if _is_text(value) else f"{key} must be text that is printable and not empty"
    if key in LIST_KEYS:
        is_valid = isinstance(value, list) and all(map(_is_text, value))
        return "" if is_valid else f'{key} must be a list of texts, like ["a", "b"]'
    if key in TABLE_KEYS:
        is_valid = isinstance(value, dict) and all(map(_is_text, value.values()))
        return "" if is_valid else f"[{key}] must be a table of texts"
    close = difflib.get_close_matches(key, [*TEXT_KEYS, *LIST_KEYS, *TABLE_KEYS], n=1, cutoff=0)
    return f"{key!r} is not a setting; the nearest is {close[0]!r}"


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and value.isprintable()


def _meaning_fault(settings: dict[str, Any]) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", settings["name"]):
        return "name, which goes into module names, takes up to 64 letters, digits and . _ -"
    for module in [*settings.get("modules", ()), *settings.get("unload_modules", ())]:
        if not re.fullmatch(r"\w[\w./+@:=~,-]*", module):
            return f"{module!r} is not the name of one module"
    for variable in settings.get("environment", ()):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable) or variable == "PATH":
            return f"[environment] cannot set {variable!r}"
    for flag in [*settings.get("compile_flags", ()), *settings.get("link_flags", ())]:
        if flag == "-static-libgcc":
            return "-static-libgcc would make every CUDA error abort the process"
        if re.fullmatch(r"-m(arch|tune|cpu)=native", flag):
            return f"{flag} depends on the machine that builds; name the processor instead"
        if " -" in flag:
            return f"{flag!r} holds several flags; give each its own place in the list"
    if "://" in settings.get("container", ""):
        return "container must be a local image or folder; get one with `apptainer pull`"
    return _provision_fault(settings) if "provision" in settings else ""


def _provision_fault(settings: dict[str, Any]) -> str:
    if clash := [key for key in (*COMPILER_KEYS, *PATH_KEYS) if key in settings]:
        return f"[provision] supplies the compilers and the sysroot, so {clash[0]} cannot be set"
    if set(settings["provision"]) != set(PROVISION_GROUPS):
        return f"[provision] needs exactly {', '.join(PROVISION_GROUPS)}"
    for key, stem in PROVISION_GROUPS.items():
        known = [name for name in shipped("pins/conda") if name.startswith(stem)]
        if settings["provision"][key] not in known:
            return f"[provision] {key} must be one of {', '.join(known)}"
    return ""


def _value(key: str, settings: dict[str, Any], folder: Path) -> Any:
    """Relative paths start at the file's folder. A compiler with no slash is looked up on PATH."""
    value = settings[key]
    if key in PATH_KEYS:
        return (folder / Path(value).expanduser()).resolve()
    if key in COMPILER_KEYS and "/" in value:
        return str(folder / Path(value).expanduser())
    if key in TABLE_KEYS:
        return tuple(sorted(value.items()))
    return tuple(value) if key in LIST_KEYS else value
