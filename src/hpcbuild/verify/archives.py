"""Unpack what matters in a tarball, wheel or zip into a scratch folder, and nowhere else."""

import lzma
import os
import re
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from bz2 import BZ2File
from collections.abc import Callable
from errno import EDQUOT, ENOSPC
from pathlib import Path, PurePosixPath
from typing import IO, Any

import zstandard
from zlib_ng import gzip_ng, zlib_ng

from hpcbuild.elf import MAGIC
from hpcbuild.errors import ToolFailed
from hpcbuild.verify.identify import HEAD_BYTES, has_notable_name
from hpcbuild.verify.zip_member import open_member

MAX_BYTES = 16 << 30
MAX_MEMBERS = 200_000
MAX_DEPTH = 100
_UNPACK_IT = "Unpack it yourself, and verify the folder."
_CHUNK = 1 << 20

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "tar": lambda stream: stream,
    "gz": gzip_ng.open,
    "xz": lzma.LZMAFile,
    "bz2": BZ2File,
    "zst": lambda stream: zstandard.ZstdDecompressor().stream_reader(
        stream, read_across_frames=True
    ),
}
# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_DAMAGE: tuple[Any, ...] = (  # zlib-ng's stubs do not declare its error as a class
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError, LookupError, struct.error),
    *(tarfile.TarError, zipfile.BadZipFile),
    *(zlib.error, zlib_ng.error, lzma.LZMAError, zstandard.ZstdError),
)


class BadArchive(Exception):
    """Its arguments are what the archive is, and the fix."""


def unpack(archive: Path, archive_format: str, root: Path) -> None:
    """Write ELF files, links, folders, and the head of each file that is named like a binary."""
    tree = _Tree(root)
    try:
        if archive_format == "zip":
            _unpack_zip(archive, tree)
        else:
            with archive.open("rb") as raw, DECOMPRESSORS[archive_format](raw) as stream:
                _unpack_tar(_TarStream(stream), tree)
        tree.make_links()
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT):
            fix = "Point TMPDIR at a larger disk."
            raise ToolFailed(f"There is no room to unpack {archive}.", fix) from error
        reason = getattr(error, "strerror", None) or error
        raise BadArchive(
            f"a damaged or truncated archive ({reason})", "Download it again."
        ) from error


def _check_limits(members: int, size: int) -> None:
    if members > MAX_MEMBERS or size > MAX_BYTES:
        limit = f"{MAX_BYTES >> 30} GiB unpacked" if size > MAX_BYTES else f"{MAX_MEMBERS} members"
        raise BadArchive(f"over the limit of {limit}", _UNPACK_IT)


class _Tree:
    """Links are made last, and never inside another link, so no write can follow one."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._links: dict[Path, str] = {}
        self._folders = {root}
        self._files: set[Path] = set()

    def place(self, name: str) -> Path:
        parts = PurePosixPath(name.lstrip("/")).parts
        if ".." in parts:
            raise BadArchive(f"unsafe: its member {name} leaves the archive", "Do not unpack it.")
        if len(parts) > MAX_DEPTH:
            raise BadArchive(f"over the limit of {MAX_DEPTH} nested folders", _UNPACK_IT)
        path = self._root.joinpath(*parts)
        if path.parent not in self._folders:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._folders.add(path.parent)
        return path

    def _replace(self, name: str) -> Path:
        """A later member replaces an earlier one of the same name."""
        path = self.place(name)
        if path in self._files:
            self._files.remove(path)
            path.unlink()
        self._links.pop(path, None)
        return path

    def add_file(self, name: str, stream: IO[bytes], mode: int) -> None:
        path = self._replace(name)
        head = stream.read(HEAD_BYTES)
        if head.startswith(MAGIC) or has_notable_name(name):
            with path.open("xb") as copy:
                copy.write(head)
                if head.startswith(MAGIC):
                    shutil.copyfileobj(stream, copy, _CHUNK)
            path.chmod(0o600 | mode & 0o111)
            self._files.add(path)

    def add_hard_link(self, name: str, original: str) -> None:
        source, path = self.place(original), self._replace(name)
        if source in self._files:
            path.hardlink_to(source)
            self._files.add(path)
        elif source in self._links:
            self._links[path] = self._links[source]

    def add_link(self, name: str, target: str) -> None:
        self._links[self._replace(name)] = target

    def make_links(self) -> None:
        for path, target in self._links.items():
            path.symlink_to(target)
        for path, target in self._links.items():
            if path.exists() and not Path(os.path.realpath(path)).is_relative_to(self._root):
                path.unlink()
                path.symlink_to(f"a place outside the archive, {target}")


def _unpack_zip(archive: Path, tree: _Tree) -> None:
    is_wheel = archive.suffix == ".whl"
    with archive.open("rb") as raw, zipfile.ZipFile(raw) as zipped:
        members = zipped.infolist()
        _check_limits(len(members), sum(member.file_size for member in members))
        for member in members:
            name, mode = member.filename, member.external_attr >> 16
            if is_wheel:  # as pip lays it out
                name = re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", name)
            if member.filename.endswith("/"):
                tree.place(name).mkdir(exist_ok=True)
                continue
            with open_member(zipped, raw, member) as stream:
                if stat.S_ISLNK(mode) and not is_wheel:  # pip writes a link as a text file
                    tree.add_link(name, os.fsdecode(stream.read(HEAD_BYTES)))
                else:
                    tree.add_file(name, stream, mode)


class _TarStream:
    """Holds tarfile to the limits: it reads whatever size a header claims into memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.tell = stream.tell
        self.seek = stream.seek
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 2 * _CHUNK:
            raise ValueError("a header has an impossible size")
        _check_limits(0, self.tell())
        self.last_read = self._stream.read(size)
        return self.last_read


def _unpack_tar(stream: Any, tree: _Tree) -> None:
    size = 0
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        for count, member in enumerate(tar, 1):
            size += max(member.size, 0)
            _check_limits(count, size)
            if member.isdir():
                tree.place(member.name).mkdir(exist_ok=True)
            elif member.issym():
                tree.add_link(member.name, member.linkname)
            elif member.islnk():
                tree.add_hard_link(member.name, member.linkname)
            elif member.isfile() and (content := tar.extractfile(member)):
                tree.add_file(member.name, content, member.mode)
    # tarfile takes a damaged or missing header for the end. A true end is a block of zeros.
    if stream.last_read != bytes(tarfile.BLOCKSIZE):
        raise ValueError("it stops before its end marker")
    while stream.read(_CHUNK):  # the compressor's checksum comes last
        pass
