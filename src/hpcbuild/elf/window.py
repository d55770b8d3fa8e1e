"""Bounded reads from a file whose offsets and sizes may all be wrong."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpcbuild.errors import CheckFailed

# Several times the symbol tables of the largest real libraries.
MAX_TABLE_BYTES = 512 << 20


class MalformedElf(CheckFailed):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} is {reason}.", "Download or build it again.")
        self.reason = reason


class Window:
    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.size = os.fstat(descriptor).st_size
        self._descriptor = descriptor

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        if size > MAX_TABLE_BYTES:
            raise self.malformed(f"its {what} would take over {MAX_TABLE_BYTES >> 20} MiB")
        return os.pread(self._descriptor, size, offset)

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def require(self, offset: int, size: int, what: str) -> None:
        if offset + size > self.size:
            raise MalformedElf(
                self.path, f"truncated: it ends at byte {self.size}, before the end of its {what}"
            )

    def malformed(self, detail: str) -> MalformedElf:
        return MalformedElf(self.path, f"malformed: {detail}")


@contextmanager
def open_window(path: Path) -> Iterator[Window]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO must not block
    try:
        yield Window(path, descriptor)
    finally:
        os.close(descriptor)


class Strings:
    """A string table."""

    def __init__(self, window: Window, table: bytes) -> None:
        self._window = window
        self._table = table
        # Linkers share the tails of names, but not so much that reading them is quadratic.
        self._budget = 16 * len(table) + 4096

    def at(self, offset: int) -> str:
        end = self._table.find(b"\0", offset) if offset < len(self._table) else -1
        self._budget -= end - offset
        if end < 0 or self._budget < 0:
            raise self._window.malformed("a name overruns its string table")
        return self._table[offset:end].decode(errors="surrogateescape")
