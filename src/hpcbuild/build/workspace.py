"""A folder for one run's compile.

Every run has its own, so no two can meet and nothing needs a lock. An interrupted build resumes
through the compiler cache, on any node.
"""

import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import getpid
from pathlib import Path

from hpcbuild.errors import ToolFailed
from hpcbuild.paths import home

NAME = re.compile(r"hpcbuild-(?P<host>.+)-(?P<pid>\d+)-\w{8}")


def work_root(build_dir: Path | None) -> Path:
    return build_dir.resolve() if build_dir else home() / "work"


@contextmanager
def workspace(build_dir: Path | None) -> Iterator[Path]:
    """After a tool's failure the folder stays for a look, until the next build on this host."""
    root = work_root(build_dir)
    root.mkdir(parents=True, exist_ok=True)
    remove_abandoned(root)
    work = Path(tempfile.mkdtemp(prefix=f"hpcbuild-{socket.gethostname()}-{getpid()}-", dir=root))
    (work / "tmp").mkdir()
    keep = False
    try:
        yield work
    except ToolFailed:
        keep = True
        raise
    finally:
        if not keep:
            shutil.rmtree(work, ignore_errors=True)


def remove_abandoned(root: Path) -> None:
    for folder in root.glob("hpcbuild-*"):
        name = NAME.fullmatch(folder.name)
        if (
            name
            and name["host"] == socket.gethostname()
            and not Path("/proc", name["pid"]).exists()
        ):
            shutil.rmtree(folder, ignore_errors=True)
