"""Checksums, and results that appear whole or not at all."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpcbuild.owners import is_abandoned, owner_tag


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(value: object) -> str:
    """A stable hash of plain data. Paths and the like count by their text."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def published(destination: Path) -> Iterator[Path]:
    """Yield an unused path to create, and rename it to `destination` on success.

    Locks are unreliable on cluster file systems, and a rename is not. A file replaces the one
    that is there. A folder yields to one that another process published first.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    for leftover in destination.parent.glob(".*.partial"):  # of runs that were killed
        with suppress(OSError):  # another run may be removing it, or another user may own it
            if is_abandoned(leftover):
                remove(leftover)
    draft = destination.with_name(f".{destination.name}.{owner_tag()}.partial")
    try:
        yield draft
        try:
            draft.replace(destination)
        except OSError:
            if not (draft.is_dir() and destination.is_dir()):
                raise
    finally:
        remove(draft)
