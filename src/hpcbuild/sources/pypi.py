"""Wheels by exact pin, through pip and therefore through the user's own index settings."""

import sys
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.errors import ToolFailed
from hpcbuild.process import run
from hpcbuild.sources import network
from hpcbuild.sources.store import obtain, scratch_beside, stored_path

INDEX_FIX = "Check the network, or name a mirror of PyPI in PIP_INDEX_URL or pip.conf."


@dataclass(frozen=True)
class WheelPin:
    name: str
    version: str
    sha256: str
    platform: str = "any"  # the wheel's own tag, such as manylinux2014_x86_64

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}-{self.platform}.whl"

    def transfer(self, destination: Path, *, hasty: bool = False) -> None:
        with scratch_beside(destination) as work:
            options = [
                "--no-deps",
                "--only-binary=:all:",  # a source distribution would run its own code
                "--no-cache-dir",
                "--no-input",
                "--disable-pip-version-check",
                f"--platform={self.platform}",
                f"--timeout={network.first_wait(hasty=hasty)}",
                f"--retries={0 if hasty else network.ATTEMPTS - 1}",
            ]
            pip = [sys.executable, "-m", "pip", "download", *options, f"--dest={work}"]
            try:
                run([*pip, f"{self.name}=={self.version}"], cwd=work)
            except ToolFailed as error:
                raise network.reason_from(error, "ERROR: ") from error
            next(work.glob("*.whl")).replace(destination)


def has_wheel(pin: WheelPin) -> bool:
    return stored_path(pin.file_name, pin.sha256).is_file()


def fetch_wheel(pin: WheelPin, offline: bool) -> Path:
    return obtain(pin.file_name, pin.sha256, pin.transfer, offline=offline, fix=INDEX_FIX)
