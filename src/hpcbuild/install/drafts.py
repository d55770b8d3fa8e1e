"""The hidden folders beside a prefix that an install goes through, and their clean-up.

A name tells which process made the folder, so the next run can tell a leftover from work in
progress without a lock.
"""

import os
import re
import shutil
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path

from hpcbuild.console import note
from hpcbuild.errors import Refused
from hpcbuild.files import fingerprint
from hpcbuild.finish import foreign_files, read_manifest

DRAFT = ".draft"  # on its way in or out
EARLIER = ".earlier"  # a whole install that has stepped aside
# Nothing tells whether a process on another node is alive, but no install takes this long.
ABANDONED_AFTER_SECONDS = 24 * 3600

_NAME = re.compile(
    r"\.(?P<prefix>.+)\.hpcbuild-(?P<node>\w{8})-(?P<pid>\d{1,8})-\w{8}\.(draft|earlier)", re.DOTALL
)


def new_draft(prefix: Path) -> Path:
    owner = f"{_this_node()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    return prefix.with_name(f".{prefix.name}.hpcbuild-{owner}{DRAFT}")


def recover(folder: Path) -> None:
    """Put back the installs in `folder` that a killed run left aside, and delete its drafts."""
    for path in folder.glob(".*.hpcbuild-*"):
        if not (name := _NAME.fullmatch(path.name)):
            continue
        prefix = folder / name["prefix"]
        # Another run may be recovering the same folder, or another user may own it.
        with suppress(OSError):
            if path.suffix == EARLIER and not os.path.lexists(prefix):
                path.rename(prefix)
            elif _is_abandoned(path, name["node"], int(name["pid"])):
                discard(path, prefix)


def discard(tree: Path, prefix: Path) -> None:
    """Delete a tree that was `prefix`, or was to be, unless someone has added files to it."""
    if _has_foreign_files(tree):
        kept = tree.rename(prefix.with_name(f"{prefix.name}.kept-{uuid.uuid4().hex[:8]}"))
        note(f"Files were added to {prefix} while it was being replaced. They are in {kept}.")
        return
    # Renamed first, so that half a tree is never taken for an install to put back.
    # NFS keeps the files that running jobs have open: a later run deletes those.
    shutil.rmtree(tree.rename(tree.with_suffix(DRAFT)), ignore_errors=True)


def _has_foreign_files(tree: Path) -> bool:
    try:
        return bool(foreign_files(tree, read_manifest(tree)))
    except Refused:  # no whole manifest: a draft that was cut short, or is half deleted
        return False


def _this_node() -> str:
    """Names the set of processes that this one can see."""
    return fingerprint([socket.gethostname(), Path("/proc/self/ns/pid").readlink()])[:8]


def _is_abandoned(path: Path, node: str, pid: int) -> bool:
    if node == _this_node():
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
    return time.time() - path.stat().st_ctime > ABANDONED_AFTER_SECONDS
