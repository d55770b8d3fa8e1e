"""Tarballs, zip files, Debian packages and conda packages, each read as a stream of members."""

import gzip
import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO


class BadArchive(Exception):
    pass


DAMAGE = (
    BadArchive,
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    RuntimeError,  # zipfile's word for a password or an unknown compression
)
AR_MAGIC = b"!<arch>\n"
ZIP_MAGIC = b"PK\3\4"


@dataclass(frozen=True)
class Member:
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


def members(archive: Path) -> Iterator[Member]:
    with archive.open("rb") as stream:
        start = stream.read(len(AR_MAGIC))
        stream.seek(0)
        if start == AR_MAGIC:
            yield from _deb(stream)
        elif start.startswith(ZIP_MAGIC):
            yield from _conda(stream) if archive.suffix == ".conda" else _zip(stream)
        else:
            yield from _whole_tar(stream)


def _tar(tar: tarfile.TarFile) -> Iterator[Member]:
    for entry in tar:
        if entry.isfile():
            yield Member(entry.name, entry.mode, entry.mtime, tar.extractfile(entry))
        elif entry.issym():
            yield Member(entry.name, symlink=entry.linkname)
        elif entry.islnk():
            yield Member(entry.name, same_as=entry.linkname)
        elif entry.isdir():
            yield Member(entry.name)
        else:
            raise BadArchive(f"{entry.name} is a device or a pipe")


def _whole_tar(stream: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=stream) as tar:
        yield from _tar(tar)
        # tarfile takes a cut or damaged header for the end, and stops short of gzip's CRC.
        padding = tar.fileobj.read(1 << 20)
        if not padding or any(padding[: tarfile.BLOCKSIZE]):
            raise BadArchive("it is cut short or damaged")


def _zip(stream: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as bundle:
        for entry in bundle.infolist():
            mode = entry.external_attr >> 16
            if entry.is_dir():
                yield Member(entry.filename)
            elif stat.S_ISLNK(mode):
                yield Member(entry.filename, symlink=os.fsdecode(bundle.read(entry)))
            else:
                with bundle.open(entry) as content:
                    yield Member(entry.filename, mode, content=content)


def _deb(stream: IO[bytes]) -> Iterator[Member]:
    """An ar file around a tarball. Reading it here lets a host with no dpkg use a carried store."""
    stream.seek(len(AR_MAGIC))
    while not (header := stream.read(60)).startswith(b"data.tar"):
        if not (size := header[48:58].strip()).isdigit():
            raise BadArchive("it is not a whole Debian package")
        stream.seek(int(size) + int(size) % 2, io.SEEK_CUR)
    with tarfile.open(fileobj=stream) as tar:
        yield from _tar(tar)


def _conda(stream: IO[bytes]) -> Iterator[Member]:
    """A zip file around two tarballs: the package's files, and its info/ folder."""
    import zstandard

    with zipfile.ZipFile(stream) as bundle:
        for name in bundle.namelist():
            if name.endswith(".tar.zst"):
                plain = zstandard.ZstdDecompressor().stream_reader(bundle.open(name))
                with plain, tarfile.open(fileobj=plain, mode="r|") as tar:
                    yield from _tar(tar)
