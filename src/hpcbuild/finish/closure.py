"""Which libraries from outside a package its files need, and which folder has each."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from hpcbuild.elf import is_elf, read_elf

# These belong to the host. A copy from a toolkit's folder would clash with the host's own.
HOST_LIBRARY = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|z|gcc_s|stdc\+\+|cuda|nvidia-.*))\.so.*"
)


class Companions(NamedTuple):
    """Libraries beside `owner` that are opened with dlopen, so no DT_NEEDED entry shows them."""

    owner: str
    pattern: str
    are_linked: bool


# glibc does not pass a DT_RPATH on through dlopen. So a part of cuDNN with no run path of its
# own cannot find the next part, unless our library names it as needed.
COMPANIONS = (
    Companions("libcudnn.so.8", "libcudnn_*.so.8", are_linked=True),
    Companions("libcudnn.so.9", "libcudnn_*.so.9", are_linked=True),
    # It is cuDNN that opens NVRTC, but the right one is the toolkit's.
    Companions("libcudart.so.*", "libnvrtc.so.*", are_linked=True),
    # Its name changes with each minor release of CUDA, and libnvrtc knows which it wants.
    Companions("libnvrtc.so.*", "libnvrtc-builtins.so.*", are_linked=False),
)


class Supplied(NamedTuple):
    path: Path  # its name is the one that the loader asks for
    is_linked: bool


def closure(needed: Iterable[str], folders: Sequence[Path]) -> list[Supplied]:
    """What `folders` supply of `needed` and of all that those load. The first folder wins."""
    found: dict[str, Supplied] = {}
    queue = [(name, True) for name in needed]
    for name, is_linked in queue:
        if name in found or "/" in name or HOST_LIBRARY.fullmatch(name):
            continue
        path = next((folder / name for folder in folders if _is_library(folder / name)), None)
        if path:
            found[name] = Supplied(path, is_linked)
            queue += [(further, is_linked) for further in read_elf(path).needed]
            queue += _companions(path)
    return list(found.values())


def _companions(owner: Path) -> list[tuple[str, bool]]:
    return [
        (read_elf(path).soname or path.name, companions.are_linked)
        for companions in COMPANIONS
        if fnmatch(owner.name, companions.owner)
        for path in sorted(filter(_is_library, owner.parent.glob(companions.pattern)))
    ]


def _is_library(path: Path) -> bool:
    return path.is_file() and is_elf(path)
