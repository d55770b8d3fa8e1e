"""The `sources` table of a recipe's conandata.yml."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from hpcbuild import files
from hpcbuild.errors import Refused
from hpcbuild.sources import git, origins
from hpcbuild.sources.conda import CondaPin
from hpcbuild.sources.pypi import WheelPin

FORMAT = "1"
_FILE_NAME = r"\w[\w.+~-]*"
_PATTERNS = {
    "sha256": "[0-9a-f]{64}",
    "commit": git.COMMIT,
    "url": r"\w+://\S+",
    "git": r"\w+://\S+",
    "license": ".+",
    "when": "cuda",
}


@dataclass(frozen=True)
class SourcePin:
    name: str
    version: str
    license: str
    origins: tuple[origins.Origin, ...]
    cuda_only: bool = False
    leave_out: tuple[str, ...] = ()

    @functools.cached_property
    def fingerprint(self) -> str:
        """What gets compiled, and not where it is kept: a URL that moves causes no rebuild."""
        contents = sorted({(origin.checksum, origin.take) for origin in self.origins})
        return files.fingerprint([self.name, self.version, contents, self.leave_out])


def load_pins(conandata: Path, version: str) -> tuple[SourcePin, ...]:
    releases = _parse(conandata.read_bytes(), conandata)
    if version not in releases:
        raise Refused(
            f"{conandata.parent.name} {version} is not a pinned release.",
            f"Choose one of: {', '.join(releases)}.",
        )
    return releases[version]


@functools.cache
def _parse(content: bytes, path: Path) -> dict[str, tuple[SourcePin, ...]]:
    place = "the file"
    try:
        data = yaml.load(content, yaml.CBaseLoader) or {}  # all text, so 1.20 keeps its zero
        if data.get("format", FORMAT) != FORMAT:
            raise ValueError(f"it has format {data['format']}, and this hpcbuild reads {FORMAT}")
        releases = {}
        for release, table in data["sources"].items():
            pins = []
            for name, entry in (table or {}).items():
                place = f"source {name} of {release}"
                pins.append(_pin(name, entry))
            releases[release] = tuple(pins)
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise Refused(f"{path}: cannot read {place}: {reason}.", "See docs/sources.md.") from error
    return releases


def _pin(name: str, entry: dict[str, Any]) -> SourcePin:
    rest = {key: value for key, value in entry.items() if key not in ("origins", "leave_out")}
    fields = _fields(rest | {"name": name}, "name version license", optional="when")
    return SourcePin(
        name,
        fields["version"],
        fields["license"],
        tuple(map(_origin, entry["origins"])),
        cuda_only="when" in fields,
        leave_out=tuple(map(_inner_path, _as_list(entry.get("leave_out", [])))),
    )


def _origin(entry: dict[str, Any]) -> origins.Origin:
    take = tuple((_inner_path(old), _inner_path(new)) for old, new in entry.get("take", {}).items())
    entry = {key: value for key, value in entry.items() if key != "take"}
    if "ref" in entry:
        _fields(entry, "git ref")
        return origins.GitRefOrigin(url=entry["git"], ref=entry["ref"], take=take)
    if "git" in entry:
        _fields(entry, "git commit")
        return origins.GitOrigin(url=entry["git"], commit=entry["commit"], take=take)
    common = {"sha256": entry["sha256"], "take": take}
    if "url" in entry:
        _fields(entry, "url sha256")
        file_name = re.sub(r"[^\w.+~-]", "_", entry["url"].rpartition("/")[2])[-100:]
        return origins.UrlOrigin(url=entry["url"], file_name=file_name, **common)
    if "debian" in entry:
        _fields(entry, "debian suite sha256")
        return origins.DebianOrigin(suite=entry["suite"], file_name=entry["debian"], **common)
    if "conda" in entry:
        fields = _fields(entry, "conda version build sha256", optional="subdir")
        package = CondaPin(fields.pop("conda"), **fields)
        return origins.CondaOrigin(pin=package, file_name=package.file_name, **common)
    if "pypi" in entry:
        fields = _fields(entry, "pypi version sha256", optional="platform")
        wheel = WheelPin(fields.pop("pypi"), **fields)
        return origins.PypiOrigin(pin=wheel, file_name=wheel.file_name, **common)
    raise ValueError("an origin has none of the keys debian, conda, pypi, url and git")


def _fields(entry: dict[str, Any], required: str, optional: str = "") -> dict[str, str]:
    if unknown := entry.keys() - {*required.split(), *optional.split()}:
        raise ValueError(f"{min(unknown)!r} is not a key here")
    for key in [*required.split(), *entry]:
        if not re.fullmatch(_PATTERNS.get(key, _FILE_NAME), entry[key]):
            raise ValueError(f"{entry[key]!r} is not a valid {key}")
    return dict(entry)


def _as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _inner_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{text!r} is not a path inside the source")
    return str(path)
