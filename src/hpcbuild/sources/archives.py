"""Unpack an archive, with no write outside the destination."""

import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

from hpcbuild.console import note
from hpcbuild.errors import Refused
from hpcbuild.sources.formats import DAMAGE, BadArchive, Member, members

Keep = Callable[[str], bool]  # takes a member's path, with no leading "./"


def extract(archive: Path, destination: Path, keep: Keep = lambda name: True) -> list[Path]:
    """Add the archive's files to `destination`, and return the symbolic links among them."""
    destination.mkdir(parents=True, exist_ok=True)
    root = destination.resolve()
    links = {}
    try:
        for member in members(archive):
            name = _checked(member.name)
            if not name or not keep(name):
                continue
            if member.symlink is None:
                _write(member, root, root / name)
            else:
                links[root / name] = member.symlink
        for link, target in links.items():  # last, so that nothing is written through one
            if os.path.realpath(link.parent) != str(link.parent):
                raise BadArchive(f"{link.relative_to(root)} lies behind a link")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(target)
    except (*DAMAGE, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        raise Refused(f"Cannot unpack {archive}: {error}.", "Get a new copy of it.") from error
    return list(links)


def unpack_archive(archive: Path, destination: Path, keep: Keep = lambda name: True) -> None:
    """Add a package's or archive's files to `destination`. No script of it is run."""
    drop_outward_links(destination, extract(archive, destination, keep))


def drop_outward_links(root: Path, links: list[Path]) -> None:
    """What such a link points to is under no checksum. Few builds miss one, so go on without."""
    root = root.resolve()
    for link in [link for link in links if not Path(os.path.realpath(link)).is_relative_to(root)]:
        note(f"Left out {link.relative_to(root)}: it links to {link.readlink()}, outside its tree.")
        link.unlink()


def _checked(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise BadArchive(f"{name} lies outside the archive's folder")
    return "/".join(parts)


def _write(member: Member, root: Path, path: Path) -> None:
    if member.content is None and member.same_as is None:
        path.mkdir(parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.same_as is not None:
        original = root / _checked(member.same_as)
        if not original.is_file():
            raise BadArchive(f"{member.name} is a hard link to a file that is not there")
        if original != path:  # tar stores a file that it was given twice as a link to itself
            shutil.copy2(original, path)
    elif member.content is not None:
        mode = 0o777 if member.mode & stat.S_IXUSR else 0o666
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            shutil.copyfileobj(member.content, stream)
        if member.mtime is not None:  # make would otherwise regenerate configure scripts
            os.utime(path, (member.mtime, member.mtime))
