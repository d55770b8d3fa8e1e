"""Programs that tests need from the host."""

import os
import shutil
from pathlib import Path

import pytest


def missing(what):
    """Skip the test. CI installs everything, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    return Path(shutil.which(program) or missing(program))
