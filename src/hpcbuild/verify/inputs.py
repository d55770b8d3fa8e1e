"""The paths that the user named, as files on disk."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hpcbuild.elf import MAGIC
from hpcbuild.errors import Refused
from hpcbuild.verify.identify import Unloadable

_ARCHIVE_MAGIC = {
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "gz": rb"\x1f\x8b",
    "xz": rb"\xfd7zXZ\0",
    "bz2": rb"BZh",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "tar": rb"(?s:.{257})ustar",
}


@dataclass(eq=False)
class Input:
    label: str  # as it was typed
    kind: Literal["file", "folder", "archive"]
    root: Path  # reports name files relative to this; it has no links in it
    paths: list[Path] = field(default_factory=list)
    obstacles: dict[Path, Unloadable] = field(default_factory=dict)  # what could not be listed

    @property
    def is_wheel(self) -> bool:
        return self.kind == "archive" and self.label.endswith(".whl")


@contextmanager
def open_inputs(paths: Sequence[Path]) -> Iterator[list[Input]]:
    """Archives stay unpacked until the block ends."""
    if not paths:
        raise Refused("There is nothing to verify.", "Name a file, a folder or an archive.")
    for path in paths:
        if not os.path.lexists(path):
            raise Refused(f"{path} does not exist.", "Name a file, a folder or an archive.")
    with ExitStack() as scratch:
        yield [_open(path, scratch) for path in dict.fromkeys(paths)]


def archive_format(path: Path) -> str | None:
    """By content: downloads are often misnamed."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as stream:
        head = stream.read(512)
    formats = (name for name, magic in _ARCHIVE_MAGIC.items() if re.match(magic, head))
    return None if head.startswith(MAGIC) else next(formats, None)


def _open(path: Path, scratch: ExitStack) -> Input:
    if path.is_dir():
        return _listed(Input(str(path), "folder", path.resolve()))
    folder = path.parent.resolve()
    single = Input(str(path), "file", folder)
    found_format = archive_format(path)
    if found_format is None:
        single.paths.append(folder / path.name)
        return single

    from hpcbuild.verify.archives import BadArchive, unpack  # slow to import

    root = Path(scratch.enter_context(tempfile.TemporaryDirectory(prefix="hpcbuild-"))).resolve()
    try:
        unpack(path, found_format, root)
    except BadArchive as error:
        single.obstacles[folder / path.name] = Unloadable("broken", *error.args)
        return single
    return _listed(Input(str(path), "archive", root))


def _listed(source: Input) -> Input:
    pending = [source.root]
    while pending:
        folder = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            what = f"a folder that cannot be listed ({error.strerror})"
            source.obstacles[folder] = Unloadable("broken", what, "Give read permission.")
            continue
        for entry in entries:
            path = folder / entry.name
            if entry.is_dir(follow_symlinks=False):
                pending.append(path)
            elif not (entry.is_symlink() and os.access(path, os.F_OK) and path.is_dir()):
                source.paths.append(path)
            elif not path.resolve().is_relative_to(source.root):
                what = "a link to a folder elsewhere; name that folder to check it"
                source.obstacles[path] = Unloadable("bystander", what)
    return source
