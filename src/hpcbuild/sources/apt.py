"""apt-get with a private source list and state: any Debian suite, no root, no trace on the host."""

import functools
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hpcbuild.errors import ToolFailed
from hpcbuild.process import run
from hpcbuild.sources import network

MIRROR_VARIABLE = "HPCBUILD_DEBIAN_MIRROR"
DEBIAN_SUITE = re.compile(r"buster|bullseye|bookworm|trixie|forky|duke|sid|testing|(old|un)*stable")
# Every file is held to a checksum of ours, so the index needs no signature, and the host's
# keyring and clock need not suit the suite.
TRUST = "trusted=yes check-valid-until=no arch=amd64"
# Even to list its sources, apt would load the host's packages, which takes most of a second.
NO_PACKAGES = (
    f"-oDir::State::Lists={os.devnull}",
    f"-oDir::State::Status={os.devnull}",
    "-oDir::Cache::pkgcache=",
    "-oDir::Cache::srcpkgcache=",
)


def debian_mirrors() -> list[str]:
    """The Debian archives that this host's apt uses. Empty where Debian is out of reach."""
    if not shutil.which("apt-get"):
        return []
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return [chosen]
    fields = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    command = ["apt-get", *NO_PACKAGES, "indextargets", "--no-release-info", "--format", fields]
    try:
        targets = run(command)
    except ToolFailed:
        return []
    rows = (row for line in targets.splitlines() if len(row := line.split()) == 3)
    uris = (uri for uri, suite, part in rows if DEBIAN_SUITE.fullmatch(suite) and part == "main")
    return list(dict.fromkeys(uris))


class Apt:
    """The index of one suite on one mirror. It lasts as long as this process."""

    def __init__(self, kind: str, mirror: str, suite: str, components: Sequence[str]) -> None:
        self._state = tempfile.TemporaryDirectory(prefix="hpcbuild-apt-")
        self._folder = Path(self._state.name)
        for name in ("lists/partial", "cache/archives/partial", "empty"):
            (self._folder / name).mkdir(parents=True)
        (self._folder / "status").touch()
        (self._folder / "sources.list").write_text(
            f"{kind} [{TRUST}] {mirror} {suite} {' '.join(components)}\n"
        )
        # The host's hooks would act on the host's own cache.
        (self._folder / "apt.conf").write_text(
            "".join(
                f"#clear APT::Update::{hook};\n"
                for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
            )
        )
        try:
            self.get("update", "-oAPT::Update::Error-Mode=any", "-oAcquire::Retries=0")
            self.failure = ""
        except ToolFailed as error:
            self.failure = error.cause

    def get(self, *arguments: str, cwd: Path | None = None) -> str:
        settings = {
            "Dir::Etc::SourceList": self._folder / "sources.list",
            "Dir::Etc::SourceParts": self._folder / "empty",
            "Dir::Etc::PreferencesParts": self._folder / "empty",
            "Dir::State::Lists": self._folder / "lists",
            "Dir::State::Status": self._folder / "status",
            "Dir::Cache": self._folder / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": "amd64",
            "APT::Default-Release": "",
            "APT::Sandbox::User": "root",  # only root obeys it; _apt cannot write to our folders
            "Acquire::Languages": "none",
            "Acquire::GzipIndexes": "true",
            "Acquire::Retries": network.ATTEMPTS - 1,
            "Acquire::http::Timeout": round(
                network.CONNECT_SECONDS if arguments[0] == "update" else network.STALL_SECONDS
            ),
        }
        options = [f"-o{key}={value}" for key, value in settings.items()]
        command = ["apt-get", "-q", "-c", str(self._folder / "apt.conf"), *options, *arguments]
        try:
            return run(command, cwd=cwd, env=os.environ | {"LC_ALL": "C"})
        except ToolFailed as error:
            raise network.reason_from(error, "E: ") from error


# Failures are remembered too, so that a dozen sources wait once for a silent mirror.
_indexed = functools.cache(Apt)


def index(kind: str, mirror: str, suite: str, components: Sequence[str]) -> Apt:
    apt = _indexed(kind, mirror, suite, tuple(components))
    if apt.failure:
        raise ToolFailed(apt.failure)
    return apt
