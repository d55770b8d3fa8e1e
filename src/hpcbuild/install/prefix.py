"""Installs that appear, change and go as a whole, and never take other people's files along."""

import errno
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpcbuild.errors import Refused
from hpcbuild.finish import MANIFEST, foreign_files, read_manifest
from hpcbuild.install import drafts
from hpcbuild.install.exchange import exchange
from hpcbuild.install.permissions import Permissions, check_writable

SHOWN_FILES = 5
PAUSES_SECONDS = (0.003, 0.01, 0.03, 0.1)


def check_prefix(prefix: Path, package: str | None = None) -> None:
    """Refuse a prefix that cannot be replaced, or holds more than an install of `package`."""
    prefix = prefix.resolve()
    drafts.recover(prefix.parent)
    _steadily(lambda: _check_place(prefix, package))


@contextmanager
def staging(prefix: Path, permissions: Permissions) -> Iterator[Path]:
    """Yield an empty folder beside `prefix`, which becomes `prefix` if the block succeeds."""
    prefix = prefix.resolve()
    check_prefix(prefix)
    permissions.make_folder(prefix.parent)
    draft = drafts.new_draft(prefix)
    try:
        draft.mkdir(mode=0o700)
        yield draft
        _flush(draft)
        permissions.apply_to_tree(draft)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    earlier = draft.with_suffix(drafts.EARLIER)
    try:
        _move_into_place(draft, prefix, earlier)
    finally:
        drafts.recover(prefix.parent)
        for leftover in (draft, earlier):
            if leftover.exists():
                drafts.discard(leftover, prefix)


def uninstall(prefix: Path) -> None:
    check_prefix(prefix)
    drafts.discard(prefix.rename(drafts.new_draft(prefix)), prefix)


def _steadily(check: Callable[[], None]) -> None:
    """A look at a prefix goes wrong while another run swaps it. Only a lasting failure counts."""
    for pause in PAUSES_SECONDS:
        with suppress(Refused, FileNotFoundError):
            return check()
        time.sleep(pause)
    return check()


def _check_place(prefix: Path, package: str | None) -> None:
    _check_contents(prefix)
    inside = f"Name a new folder inside it, such as {prefix / (package or 'package')}."
    if prefix.is_dir():
        if prefix.is_mount() or not os.access(prefix.parent, os.W_OK):
            raise Refused(f"An install replaces its prefix, and {prefix} cannot be moved.", inside)
        if Path.cwd().is_relative_to(prefix):
            raise Refused(f"An install replaces its prefix, and you are in {prefix}.", inside)
        check_writable(prefix)
    check_writable(prefix.parent)
    if package and (prefix / MANIFEST).exists():
        installed = read_manifest(prefix).package
        if installed != package:
            raise Refused(f"{prefix} holds {installed}.", f"Give {package} a prefix of its own.")


def _check_contents(prefix: Path) -> None:
    if not os.path.lexists(prefix):
        return
    if not prefix.is_dir():
        raise Refused(f"{prefix} is not a folder.", "Choose another prefix.")
    if (prefix / MANIFEST).exists():
        foreign = foreign_files(prefix, read_manifest(prefix))
    else:
        foreign = sorted(path.name for path in prefix.iterdir())
    if foreign:
        more = f" and {len(foreign) - SHOWN_FILES} more" if len(foreign) > SHOWN_FILES else ""
        raise Refused(
            f"{prefix} holds files that hpcbuild did not install: "
            f"{', '.join(foreign[:SHOWN_FILES])}{more}.",
            "Move them away, or choose another prefix.",
        )


def _flush(root: Path) -> None:
    """A network file system may report a full disk only now, and a crash must find whole files."""
    for path in root.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as stream:
                os.fsync(stream)


def _move_into_place(draft: Path, prefix: Path, earlier: Path) -> None:
    """Afterwards `draft` or `earlier` holds the install that was there, if there was one."""
    while not _rename_if_free(draft, prefix):
        _steadily(lambda: _check_contents(prefix))  # again, as time has passed
        if exchange(draft, prefix):
            return
        if earlier.exists():  # another run took the prefix between this run's two renames
            drafts.discard(earlier.rename(drafts.new_draft(prefix)), prefix)
        # A kill after this leaves no prefix until the next run, whose recover() puts it back.
        with suppress(FileNotFoundError):  # another run has just moved it
            prefix.rename(earlier)


def _rename_if_free(source: Path, destination: Path) -> bool:
    try:
        source.rename(destination)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True
