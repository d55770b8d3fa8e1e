"""Unpack tarballs, zip files and Debian packages, with no write outside the destination."""

import gzip
import io
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hpcbuild.console import note
from hpcbuild.errors import Refused

Keep = Callable[[str], bool]  # takes a member's path, with no leading "./"
DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
)
AR_MAGIC = b"!<arch>\n"


@dataclass(frozen=True)
class _Member:
    name: str
    mode: int = 0
    mtime: float | None = None
    content: IO[bytes] | None = None
    symlink: str | None = None
    same_as: str | None = None  # a hard link's target. With none of the three, it is a folder.


def is_archive(path: Path) -> bool:
    try:
        return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)
    except DAMAGE:
        return False


def extract(archive: Path, destination: Path, keep: Keep = lambda name: True) -> list[Path]:
    """Add the archive's files to `destination`, and return the symbolic links among them."""
    destination.mkdir(parents=True, exist_ok=True)
    root = destination.resolve()
    links = {}
    try:
        for member in _members(archive):
            name = _checked(member.name)
            if not name or not keep(name):
                continue
            if member.symlink is None:
                _write(member, root, root / name)
            else:
                links[root / name] = member.symlink
        for link, target in links.items():  # last, so that nothing is written through one
            if os.path.realpath(link.parent) != str(link.parent):
                raise tarfile.TarError(f"{link.relative_to(root)} lies behind a link")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(target)
    except (*DAMAGE, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        raise Refused(f"Cannot unpack {archive}: {error}.", "Get a new copy of it.") from error
    return list(links)


def unpack_archive(archive: Path, destination: Path, keep: Keep = lambda name: True) -> None:
    """Add a .deb's, wheel's or tarball's files to `destination`. No script of it is run."""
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
        raise tarfile.TarError(f"{name} lies outside the archive's folder")
    return "/".join(parts)


def _write(member: _Member, root: Path, path: Path) -> None:
    if member.content is None and member.same_as is None:
        path.mkdir(parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.same_as is not None:
        original = root / _checked(member.same_as)
        if not original.is_file():
            raise tarfile.TarError(f"{member.name} is a hard link to a file that is not there")
        if original != path:  # tar stores a file that it was given twice as a link to itself
            shutil.copy2(original, path)
    elif member.content is not None:
        mode = 0o777 if member.mode & stat.S_IXUSR else 0o666
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            shutil.copyfileobj(member.content, stream)
        if member.mtime is not None:  # make would otherwise regenerate configure scripts
            os.utime(path, (member.mtime, member.mtime))


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as stream:
        start = stream.read(len(AR_MAGIC))
        if start == AR_MAGIC:
            _skip_to_deb_data(stream)
        else:
            stream.seek(0)
        yield from (_zip_members if start.startswith(b"PK\3\4") else _tar_members)(stream)


def _skip_to_deb_data(stream: IO[bytes]) -> None:
    """A .deb is an ar file. Reading it here lets a host with no dpkg use a carried store."""
    while not (header := stream.read(60)).startswith(b"data.tar"):
        if not header[48:58].strip().isdigit():
            raise tarfile.TarError("it is not a whole Debian package")
        size = int(header[48:58])
        stream.seek(size + size % 2, io.SEEK_CUR)


def _tar_members(stream: IO[bytes]) -> Iterator[_Member]:
    with tarfile.open(fileobj=stream) as tar:
        for entry in tar:
            if entry.isfile():
                yield _Member(entry.name, entry.mode, entry.mtime, tar.extractfile(entry))
            elif entry.issym():
                yield _Member(entry.name, symlink=entry.linkname)
            elif entry.islnk():
                yield _Member(entry.name, same_as=entry.linkname)
            elif entry.isdir():
                yield _Member(entry.name)
            else:
                raise tarfile.TarError(f"{entry.name} is a device or a pipe")


def _zip_members(stream: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(stream) as bundle:
        for entry in bundle.infolist():
            mode = entry.external_attr >> 16
            if entry.is_dir():
                yield _Member(entry.filename)
            elif stat.S_ISLNK(mode):
                yield _Member(entry.filename, symlink=os.fsdecode(bundle.read(entry)))
            else:
                with bundle.open(entry) as content:
                    yield _Member(entry.filename, mode, content=content)
