"""Imports and exports. Each table is read in one piece: large libraries have 500,000 symbols."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

from hpcbuild.elf.dynamic import VERSION_NUMBER, Dynamic, Tag
from hpcbuild.elf.model import Import, VersionNeed

_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_RELOCATION_BYTES = 24
_STB_LOCAL, _STB_WEAK = 0, 2
_STATIC_TLS_RELOCATION = {"x86_64": 18, "aarch64": 1030}


class Symbols(NamedTuple):
    imports: tuple[Import, ...]
    exports_by_version: dict[str, frozenset[str]]
    has_static_tls: bool
    static_tls_imports: tuple[str, ...]


def read_symbols(
    dynamic: Dynamic, machine: str, needs: tuple[VersionNeed, ...], defined: Mapping[int, str]
) -> Symbols:
    used, static_tls = _relocated_symbols(dynamic, machine)
    # A GNU hash table with no exports gives no count, so the relocations count too.
    count = max(_hashed_count(dynamic), max(used, default=0) + 1)
    table = dynamic.table(Tag.SYMTAB, count * _SYMBOL.size, "symbol table")
    versions = array("H", dynamic.table(Tag.VERSYM, count * 2, "symbol versions"))
    need_by_number = {need.number: need for need in needs}

    imports = []
    exports = defaultdict(list)
    name_at = dynamic.strings.at
    for number, (name, info, section) in enumerate(_SYMBOL.iter_unpack(table)):
        binding = info >> 4
        if binding == _STB_LOCAL:
            continue
        version = versions[number] & VERSION_NUMBER if versions else 0
        need = need_by_number.get(version)
        # A program defines the variables that it copies from a library, yet imports them.
        if section == 0 or need:
            is_weak = binding == _STB_WEAK
            imports.append(Import(name_at(name), need, is_weak, number in used, number))
        else:
            exports[defined.get(version, "")].append(name_at(name))

    foreign_tls = tuple(symbol.name for symbol in imports if symbol.number in static_tls)
    return Symbols(
        imports=tuple(imports),
        exports_by_version={version: frozenset(names) for version, names in exports.items()},
        has_static_tls=len(static_tls) > len(foreign_tls),
        static_tls_imports=foreign_tls,
    )


def _relocated_symbols(dynamic: Dynamic, machine: str) -> tuple[set[int], set[int]]:
    """The symbols that any relocation names, and those that a static TLS relocation names."""
    used: set[int] = set()
    static_tls: set[int] = set()
    # Relative relocations come first, are nearly all of them, and name no symbol.
    relative_bytes = dynamic.values.get(Tag.RELACOUNT, 0) * _RELOCATION_BYTES
    tables = ((Tag.RELA, Tag.RELASZ, relative_bytes), (Tag.JMPREL, Tag.PLTRELSZ, 0))
    for tag, size_tag, skip in tables:
        size = dynamic.values.get(size_tag, 0) // _RELOCATION_BYTES * _RELOCATION_BYTES
        words = array("I", dynamic.table(tag, size, "relocations", skip))
        types, symbols = words[2::6], words[3::6]
        used.update(symbols)
        static_tls.update(compress(symbols, map(_STATIC_TLS_RELOCATION[machine].__eq__, types)))
    return used, static_tls


def _hashed_count(dynamic: Dynamic) -> int:
    window = dynamic.window
    offset = dynamic.offset(Tag.GNU_HASH)
    if offset is None:
        offset = dynamic.offset(Tag.HASH)
        return 0 if offset is None else int(window.unpack("<4xI", offset, "hash table")[0])

    bucket_count, first_hashed, bloom_words = window.unpack("<III", offset, "hash table")
    buckets_offset = offset + 16 + 8 * bloom_words
    last = max(array("I", window.read(buckets_offset, 4 * bucket_count, "hash table")), default=0)
    if last < max(first_hashed, 1):
        return int(first_hashed)
    # The last bucket's chain ends at the last symbol, whose hash has its low bit set.
    start = buckets_offset + 4 * (bucket_count + last - first_hashed)
    size = max(min(1 << 16, window.size - start) // 4 * 4, 4)
    for length, word in enumerate(array("I", window.read(start, size, "hash table")), 1):
        if word & 1:
            return last + length
    raise window.malformed("a chain of its hash table has no end")
