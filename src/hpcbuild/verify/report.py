"""The result of `verify`, as data. docs/verify.schema.json describes its JSON form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Literal

from hpcbuild.verify.target import Target
from hpcbuild.versions import Version

REPORT_FORMAT_VERSION = 1
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    code: str
    message: str
    fix: str
    library: str | None = None  # the one that is asked for
    version: str | None = None
    symbols: tuple[str, ...] = ()
    input: str = ""  # the path that the user named
    file: str = ""  # relative to the input; absolute for a file that was only reached from it
    chain: tuple[str, ...] = ()  # from what the user loads down to `file`


@dataclass(frozen=True)
class Dependency:
    name: str
    source: Literal["file", "system", "assumed", "missing"]
    file: str | None = None


@dataclass(frozen=True)
class Checked:
    input: str
    file: str
    is_entry_point: bool
    dependencies: tuple[Dependency, ...]


@dataclass(frozen=True)
class Skipped:
    input: str
    file: str
    reason: str


@dataclass(frozen=True)
class Report:
    target: Target
    findings: tuple[Finding, ...]  # errors first
    checked: tuple[Checked, ...]
    skipped: tuple[Skipped, ...]
    lowest_glibc: Version | None  # None if nothing sets a floor
    lowest_versions: Mapping[str, Version]  # the same for GLIBCXX and the other families
    host_must_provide: tuple[str, ...]

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def passed(self) -> bool:
        return not self.errors

    def as_json(self) -> dict[str, object]:
        return {
            "format_version": REPORT_FORMAT_VERSION,
            "passed": self.passed,
            "target": {"name": self.target.name} | self.target.describe(),
            "lowest_glibc": str(self.lowest_glibc) if self.lowest_glibc else None,
            "lowest_versions": {name: str(number) for name, number in self.lowest_versions.items()},
            "host_must_provide": self.host_must_provide,
            "findings": list(map(asdict, self.findings)),
            "checked": list(map(asdict, self.checked)),
            "skipped": list(map(asdict, self.skipped)),
        }
