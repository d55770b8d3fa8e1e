"""Read tarballs, zip files and packages as a stream of members."""

import bz2
import errno
import io
import lzma
import math
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib
lazy import arpy
lazy import rpmfile

from hpcbuild.archives.streams import Inflater, Slice
from hpcbuild.errors import Refused, ToolFailed

CHUNK = 1 << 20
_LONGEST_LINK = 4096
_LONGEST_HEADERS = 2 * CHUNK  # of one member of a tarball
_ZIP_ENCRYPTED = 1

_MAGIC = re.compile(
    rb"(?P<zip>PK(\x03\x04|\x05\x06))|(?P<deb>!<arch>\ndebian-binary)|(?P<rpm>\xed\xab\xee\xdb)"
    rb"|(?P<gz>\x1f\x8b\x08)|(?P<xz>\xfd7zXZ\0|\x5d\0\0)|(?P<bz2>BZh)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<tar>.{257}ustar *\0|.{99}\0[0-7 \0]{48}[0-7 ]{6}[ \0]{2})",  # the oldest has no magic
    re.DOTALL,
)
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "tar": lambda stream: stream,
    "gz": igzip.open,
    "xz": lzma.LZMAFile,
    "bz2": bz2.BZ2File,
    "zst": zstd.ZstdFile,
}
TAR_FORMATS = tuple(_DECOMPRESSORS)

# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_DAMAGE: tuple[Any, ...] = (  # isal's stubs do not declare its error as a class
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError, LookupError, struct.error),
    *(tarfile.TarError, zipfile.BadZipFile),
    *(zlib.error, isal_zlib.error, lzma.LZMAError, zstd.ZstdError),
)
# What an archive's content can cause. Any other number is trouble on this machine.
_ERRORS_OF_CONTENT = (
    *(None, errno.EINVAL, errno.ENAMETOOLONG),
    *(errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ELOOP),
)


class BadArchive(Refused):
    """`what` completes "it is ..."."""

    def __init__(self, archive: Path, what: str, fix: str) -> None:
        super().__init__(f"Cannot unpack {archive}: it is {what}.", fix)
        self.what = what


class Unacceptable(Exception):
    """Its arguments are what the archive is, and the fix. `open_archive` adds the path."""


@dataclass(frozen=True)
class Member:
    """A folder, unless one of the four after `mtime` is set."""

    name: str
    mode: int = 0
    mtime: float | None = None
    content: IO[bytes] | None = None  # readable until the next member is taken
    symlink: str | None = None
    same_as: str | None = None  # a hard link's target
    is_special: bool = False  # a device or a pipe
    header: tarfile.TarInfo | zipfile.ZipInfo | None = None  # for writing a copy


@dataclass
class Budget:
    """Limits on what is read. One budget can serve an archive and those inside it."""

    most_members: float = math.inf
    most_bytes: float = math.inf
    members: int = 0
    size: int = 0

    def spend(self, members: int, size: int) -> None:
        self.members += members
        self.size += max(size, 0)
        fix = "Unpack it yourself, and name the folder."
        if self.size > self.most_bytes:
            raise Unacceptable(f"over the limit of {self.most_bytes / 2**30:g} GiB unpacked", fix)
        if self.members > self.most_members:
            raise Unacceptable(f"over the limit of {self.most_members} members", fix)


def has_archive_magic(head: bytes) -> bool:
    """Tell whether a file that starts with these 512 bytes or more may be an archive."""
    return _format_of(head) is not None


def archive_format(path: Path) -> str | None:
    """Tell by content, as downloads are often misnamed: zip, deb, rpm or one of TAR_FORMATS."""
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    with path.open("rb") as stream:
        found = _format_of(stream.read(tarfile.BLOCKSIZE))
        if found not in TAR_FORMATS:
            return found
        stream.seek(0)
        try:
            block = _DECOMPRESSORS[found](stream).read(tarfile.BLOCKSIZE)
        except _DAMAGE:
            return None
    return found if _format_of(block) == "tar" or block == bytes(tarfile.BLOCKSIZE) else None


@contextmanager
def open_archive(archive: Path, budget: Budget | None = None) -> Iterator[Iterator[Member]]:
    """Yield the members in order. Within the block, damage raises BadArchive."""
    try:
        with archive.open("rb") as stream:
            yield _members(stream, archive.suffix, budget or Budget())
    except Unacceptable as error:
        raise BadArchive(archive, *error.args) from error
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, OSError) and error.errno not in _ERRORS_OF_CONTENT:
            place = f" ({error.filename})" if error.filename else ""
            fix = "Check the disks and your quota. Scratch files go under TMPDIR."
            raise ToolFailed(f"Cannot unpack {archive}: {reason}{place}.", fix) from error
        what = f"a damaged or truncated archive ({reason})"
        raise BadArchive(archive, what, "Download it again.") from error


def _format_of(head: bytes) -> str | None:
    match = None if head.startswith(b"\x7fELF") else _MAGIC.match(head)
    return match and match.lastgroup


def _members(stream: io.BufferedReader, suffix: str, budget: Budget) -> Iterator[Member]:
    match _format_of(stream.peek(tarfile.BLOCKSIZE)):
        case "zip" if suffix == ".conda":
            return _conda(stream, budget)
        case "zip":
            return _zip(stream, budget, has_links=suffix != ".whl")  # pip writes a link as text
        case "deb":
            return _deb(stream, budget)
        case "rpm":
            return _rpm(stream, budget)
        case _:
            return _tar(stream, budget)


def _decompressed(stream: Any) -> Any:
    """Undo whichever compression the rest of a seekable stream has."""
    start = stream.tell()
    found = _format_of(stream.read(tarfile.BLOCKSIZE))
    stream.seek(start)
    return _DECOMPRESSORS[found if found in TAR_FORMATS else "tar"](stream)


class _TarStream:
    """Holds tarfile to the limits: it reads whatever size a header claims into memory."""

    def __init__(self, stream: IO[bytes], budget: Budget) -> None:
        self._stream = stream
        self._budget = budget
        self.tell, self.seek, self.seekable = stream.tell, stream.seek, stream.seekable
        self.last_read = b""
        self.allowance: float = _LONGEST_HEADERS

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise ValueError("a header has an impossible size")
        self.allowance -= size
        if self.tell() > self._budget.most_bytes:  # headers and padding count too
            self._budget.spend(0, self.tell())
        self.last_read = self._stream.read(size)
        return self.last_read


def _tar(packed: Any, budget: Budget) -> Iterator[Member]:
    stream: Any = _TarStream(_decompressed(packed), budget)
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        for entry in tar:
            budget.spend(1, entry.size)
            stream.allowance = math.inf
            yield Member(
                entry.name,
                entry.mode,
                entry.mtime,
                content=tar.extractfile(entry) if entry.isfile() else None,
                symlink=entry.linkname if entry.issym() else None,
                same_as=entry.linkname if entry.islnk() else None,
                is_special=not (entry.isfile() or entry.issym() or entry.islnk() or entry.isdir()),
                header=entry,
            )
            stream.allowance = _LONGEST_HEADERS
    # tarfile takes a damaged or missing header for the end. A true end is a block of zeros.
    if stream.last_read != bytes(tarfile.BLOCKSIZE):
        raise ValueError("it stops before its end marker")
    stream.allowance = math.inf
    while stream.read(CHUNK):  # the compressor's checksum comes last
        pass


def _conda(stream: IO[bytes], budget: Budget) -> Iterator[Member]:
    """Read a zip file around two tarballs: the package's files, and its info/ folder."""
    with zipfile.ZipFile(stream) as bundle:
        tarballs = [name for name in bundle.namelist() if name.endswith(".tar.zst")]
        if not tarballs:
            raise ValueError("it is not a whole conda package")
        for name in tarballs:
            yield from _tar(bundle.open(name), budget)


def _deb(stream: IO[bytes], budget: Budget) -> Iterator[Member]:
    """Read the tarball in an ar file, so that a host needs no dpkg."""
    try:
        headers = (part.header for part in arpy.Archive(fileobj=stream))
        data = next(header for header in headers if header.name.startswith(b"data.tar"))
    except (StopIteration, arpy.ArchiveFormatError) as error:
        raise ValueError("it is not a whole Debian package") from error
    if stream.seek(0, io.SEEK_END) < data.file_offset + data.size:
        raise ValueError("it is not a whole Debian package")
    stream.seek(data.file_offset)
    yield from _tar(io.BufferedReader(Slice(stream, data.size)), budget)


def _rpm(stream: IO[bytes], budget: Budget) -> Iterator[Member]:
    """Read the payload as a stream: rpmfile would hold it in memory, and miss a cut."""
    try:
        stream.seek(rpmfile.RPMFile(fileobj=stream).data_offset)
    except (rpmfile.errors.RPMError, AssertionError, TypeError) as error:
        raise ValueError("it is not a whole RPM package") from error
    cpio = _decompressed(io.BufferedReader(Slice(stream, os.fstat(stream.fileno()).st_size)))
    names_of_inode = defaultdict(list)  # of hard links, only the last has the content
    while magic := cpio.read(6):
        if magic != b"070701":
            break
        inode, mode, _, _, links, mtime, size, *_, name_size, _ = (
            int(cpio.read(8), 16) for _ in range(13)
        )
        name = os.fsdecode(cpio.read(min(name_size, _LONGEST_LINK))[:-1])
        if name == "TRAILER!!!":
            while cpio.read(CHUNK):  # the compressor's checksum comes last
                budget.spend(0, CHUNK)
            return
        budget.spend(1, size)
        start = cpio.seek((cpio.tell() + 3) // 4 * 4)
        content = io.BufferedReader(Slice(cpio, size))
        if stat.S_ISLNK(mode):
            yield Member(name, symlink=os.fsdecode(content.read(_LONGEST_LINK)))
        elif not stat.S_ISREG(mode):
            yield Member(name, mode, is_special=not stat.S_ISDIR(mode))
        elif links > 1 and not size:
            names_of_inode[inode].append(name)
        else:
            yield Member(name, mode, mtime, content)
            yield from (Member(other, same_as=name) for other in names_of_inode.pop(inode, ()))
        cpio.seek((start + size + 3) // 4 * 4)
    raise ValueError("its payload is cut short, or has a file of over 4 GiB")


def _zip(stream: IO[bytes], budget: Budget, has_links: bool) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as bundle:
        entries = bundle.infolist()
        budget.spend(len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            name, mode = entry.filename, entry.external_attr >> 16
            if name.endswith("/"):
                yield Member(name, mode, header=entry)
                continue
            is_plain = entry.compress_type == zipfile.ZIP_DEFLATED
            is_plain &= not entry.flag_bits & _ZIP_ENCRYPTED
            content = io.BufferedReader(Inflater(stream, entry)) if is_plain else None
            with content or bundle.open(entry) as opened:
                if has_links and stat.S_ISLNK(mode):
                    target = os.fsdecode(opened.read(_LONGEST_LINK))
                    yield Member(name, mode, symlink=target, header=entry)
                else:
                    yield Member(name, mode, content=opened, header=entry)
