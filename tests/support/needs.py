"""Programs that tests need from the host."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from hpcbuild.files import fingerprint
from hpcbuild.paths import home
from hpcbuild.process import run


def missing(what):
    """Skip the test. CI installs everything, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    return Path(shutil.which(program) or missing(program))


def python_tool(*requirements, python=sys.executable):
    """Install them into an environment of their own, once for each home, and return its bin."""
    folder = home() / "tests" / f"python-{fingerprint([requirements, str(python)])[:12]}"
    if not (folder / "complete").exists():
        run([python, "-m", "venv", "--clear", folder])
        run([folder / "bin/python", "-m", "pip", "install", *requirements])
        (folder / "complete").touch()
    return folder / "bin"
