"""What is already in the process that loads a file."""

import re
from typing import NamedTuple

from hpcbuild.elf import ElfFile
from hpcbuild.verify.tables import LOADERS


class Process(NamedTuple):
    resident: tuple[str, ...]  # system libraries, in the order in which symbols are looked up
    is_complete: bool = False  # no unknown program can add symbols


_DLOPEN = ("libdl.so.2", "libc.so.6")
_PYTHON = ("libpthread.so.0", "libutil.so.1", "libm.so.6", *_DLOPEN)
_NODE = ("libstdc++.so.6", "libm.so.6", "libgcc_s.so.1", "libpthread.so.0", *_DLOPEN)
_REDIS = ("libm.so.6", "libpthread.so.0", "librt.so.1", *_DLOPEN)
_REDIS_ENTRIES = {"RedisModule_OnLoad", "RAI_InitBackendORT"}

# What the interpreters export to their extensions.
INTERPRETER_SYMBOLS = re.compile(r"_?Py[A-Z_]|napi_|node_|uv_|_ZNK?(2v8|4node)")


def process_for(root: ElfFile, is_in_wheel: bool) -> Process:
    loader = LOADERS[root.machine]
    if root.kind == "program":
        return Process((loader,), is_complete=True)
    if is_in_wheel or f"PyInit_{root.path.name.partition('.')[0]}" in root.exports:
        return Process((*_PYTHON, loader))
    if root.exports & _REDIS_ENTRIES:
        return Process((*_REDIS, loader))
    return Process((*(_NODE if root.path.suffix == ".node" else _DLOPEN), loader))
