"""Inflate a zip member with zlib-ng, which takes half the time of the zlib that zipfile uses."""

import io
import struct
import zipfile
from typing import IO, Any

from zlib_ng import zlib_ng

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, length of the name and of the extra field
_ENCRYPTED = 1
_READ_BYTES = 1 << 16


def open_member(archive: zipfile.ZipFile, raw: IO[bytes], member: zipfile.ZipInfo) -> IO[bytes]:
    """`raw` is the file that `archive` reads."""
    if member.compress_type != zipfile.ZIP_DEFLATED or member.flag_bits & _ENCRYPTED:
        return archive.open(member)
    raw.seek(member.header_offset)
    signature, name_size, extra_size = _LOCAL_HEADER.unpack(raw.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile(f"{member.filename} has no header")
    raw.seek(name_size + extra_size, io.SEEK_CUR)
    return io.BufferedReader(_Inflater(raw, member))


class _Inflater(io.RawIOBase):
    def __init__(self, raw: IO[bytes], member: zipfile.ZipInfo) -> None:
        self._raw = raw
        self._member = member
        self._stream = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
        self._unread = member.compress_size
        self._size = self._checksum = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._stream.eof:
            packed = self._stream.unconsumed_tail
            if not packed:
                packed = self._raw.read(min(self._unread, _READ_BYTES))
                self._unread -= len(packed)
            data = self._stream.decompress(packed, len(buffer))
            if not (packed or data):
                break
        self._size += len(data)
        self._checksum = zlib_ng.crc32(data, self._checksum)
        stated = (self._member.file_size, self._member.CRC)
        if self._size > stated[0] or (not data and (self._size, self._checksum) != stated):
            raise zipfile.BadZipFile(f"{self._member.filename} has a wrong size or checksum")
        buffer[: len(data)] = data
        return len(data)
