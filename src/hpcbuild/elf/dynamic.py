"""The dynamic segment and the version tables, found as the loader finds them: by address."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

from hpcbuild.elf.model import PT_DYNAMIC, PT_LOAD, Segment, VersionNeed
from hpcbuild.elf.window import Strings, Window

VERSION_NUMBER = 0x7FFF  # the top bit marks a version as hidden
_VER_FLG_BASE, _VER_FLG_WEAK = 1, 2
_MAX_DYNAMIC_BYTES = 1 << 20


class Tag(IntEnum):
    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    DEBUG = 21
    JMPREL = 23
    RUNPATH = 29
    RELR = 36
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    RELACOUNT = 0x6FFFFFF9
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE
    FILTER = 0x7FFFFFFF


class Dynamic:
    """Empty for a static program."""

    def __init__(self, window: Window, segments: tuple[Segment, ...]) -> None:
        self.window = window
        self._loads = [segment for segment in segments if segment.type == PT_LOAD]
        self._entries = list(self._read_entries(segments))
        self.values = dict(self._entries)
        table = self.table(Tag.STRTAB, self.values.get(Tag.STRSZ, 0), "string table")
        self.strings = Strings(window, table)

    def _read_entries(self, segments: tuple[Segment, ...]) -> Iterator[tuple[int, int]]:
        segment = {segment.type: segment for segment in segments}.get(PT_DYNAMIC)
        if segment is None:
            return
        size = min(segment.file_size, _MAX_DYNAMIC_BYTES) // 16 * 16
        offset = self._offset_of(segment.address, "dynamic segment")
        for tag, value in struct.iter_unpack(
            "<QQ", self.window.read(offset, size, "dynamic segment")
        ):
            if tag == 0:
                return
            yield tag, value

    def _offset_of(self, address: int, what: str) -> int:
        for load in reversed(self._loads):  # a later mapping covers an earlier one
            if load.address <= address < load.address + load.file_size:
                return load.offset + address - load.address
        raise self.window.malformed(f"its {what} is in no segment")

    def offset(self, tag: Tag) -> int | None:
        """Where in the file the table that `tag` points to is."""
        if tag not in self.values:
            return None
        return self._offset_of(self.values[tag], f"DT_{tag.name} table")

    def table(self, tag: Tag, size: int, what: str, skip: int = 0) -> bytes:
        offset = self.offset(tag) if size > skip else None
        return b"" if offset is None else self.window.read(offset + skip, size - skip, what)

    def text(self, tag: Tag) -> str | None:
        return self.strings.at(self.values[tag]) if tag in self.values else None

    def needed(self) -> tuple[str, ...]:
        tags = (Tag.NEEDED, Tag.FILTER)
        return tuple(self.strings.at(value) for tag, value in self._entries if tag in tags)

    def search_path(self, tag: Tag) -> tuple[str, ...]:
        text = self.text(tag)
        return () if text is None else tuple(text.split(":"))

    def version_needs(self) -> tuple[VersionNeed, ...]:
        needs: list[VersionNeed] = []
        for start, (name, first, _) in self._chain("<4xIII", self.offset(Tag.VERNEED)):
            library = self.strings.at(name)
            for offset, (flags, number, version, _) in self._chain("<4xHHII", start + first):
                is_weak = bool(flags & _VER_FLG_WEAK)
                text = self.strings.at(version)
                needs.append(
                    VersionNeed(library, text, is_weak, number & VERSION_NUMBER, start, offset)
                )
            if len(needs) > VERSION_NUMBER:
                raise self.window.malformed("it has too many version needs")
        return tuple(needs)

    def defined_versions(self) -> dict[int, str]:
        """By number, without the base entry that only names the file."""
        versions = {}
        for start, (flags, number, first, _) in self._chain("<2xHH6xII", self.offset(Tag.VERDEF)):
            if not flags & _VER_FLG_BASE:
                (name,) = self.window.unpack("<I", start + first, "version table")
                versions[number & VERSION_NUMBER] = self.strings.at(name)
        return versions

    def _chain(self, layout: str, offset: int | None) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Records whose last field is the distance to the next, or 0 at the end."""
        if offset is None:
            return
        for _ in range(VERSION_NUMBER):
            record = self.window.unpack(layout, offset, "version table")
            yield offset, record
            if not record[-1]:
                return
            offset += record[-1]
        raise self.window.malformed("a version table has no end")
