"""Who may use an install. The installer's umask has no say."""

import functools
import grp
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hpcbuild.errors import Refused
from hpcbuild.files import existing_part
from hpcbuild.ownership import written

NO_GROUP = -1  # which chown leaves as it is
_READ_BITS = {"world": 0o444, "group": 0o440, "user": 0o400}
_WRITE_BITS = {"group": 0o220, "user": 0o200}


@dataclass(frozen=True)
class Permissions:
    group: str | None = None
    read: Literal["world", "group", "user"] = "world"
    write: Literal["group", "user"] = "user"

    def check(self) -> None:
        """Refuse a group that this user cannot give files to."""
        if self.group is None:
            return
        if _id_of_group(self.group) not in (os.getegid(), *os.getgroups()) and os.geteuid() != 0:
            raise Refused(
                f"You are not a member of the group {self.group}.",
                "Name one of the groups that `id -Gn` prints.",
            )

    def apply(self, path: Path) -> None:
        if not self.hold_for(path):
            os.chown(path, -1, _id_of_group(self.group), follow_symlinks=False)
            if not path.is_symlink():
                path.chmod(self._bits(path.stat().st_mode))

    def apply_to_tree(self, root: Path) -> None:
        for path in (*root.rglob("*"), root):
            self.apply(path)

    def hold_for(self, path: Path) -> bool:
        found = path.lstat()
        has_bits = path.is_symlink() or stat.S_IMODE(found.st_mode) == self._bits(found.st_mode)
        return has_bits and _id_of_group(self.group) in (NO_GROUP, found.st_gid)

    def make_folder(self, folder: Path) -> None:
        """Make it and its parents. Those that exist are someone's choice, and stay so."""
        if folder.is_dir():
            return
        self.make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        self.apply(folder)

    def write_text(self, path: Path, text: str) -> None:
        self.make_folder(path.parent)
        with written(path, self.apply) as draft:
            draft.touch(0o600)
            draft.write_bytes(os.fsencode(text))

    def _bits(self, mode: int) -> int:
        readable = _READ_BITS[self.read]
        bits = readable | _WRITE_BITS[self.write]
        if stat.S_ISDIR(mode):
            return bits | readable >> 2 | (stat.S_ISGID if self.group else mode & stat.S_ISGID)
        return bits | readable >> 2 if mode & stat.S_IXUSR else bits


@functools.cache
def _id_of_group(name: str | None) -> int:
    try:
        return NO_GROUP if name is None else grp.getgrnam(name).gr_gid
    except KeyError:
        raise Refused(
            f"There is no group named {name}.", "Name one of the groups that `id -Gn` prints."
        ) from None


def check_writable(folder: Path) -> None:
    """Refuse a folder that can be neither written to nor created."""
    existing = existing_part(folder)
    if not existing.is_dir():
        raise Refused(f"{existing} is not a folder.", "Choose another place.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise Refused(f"You cannot write to {existing}.", "Choose a place that you can write to.")
