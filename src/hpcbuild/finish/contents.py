"""What a tree holds, and how that differs from its manifest."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hpcbuild.files import sha256_of
from hpcbuild.finish.manifest import MANIFEST, Manifest

MOST_THREADS = 8


def thread_count() -> int:
    return min(MOST_THREADS, len(os.sched_getaffinity(0)))


def walk(folder: Path) -> Iterator[Path]:
    """Everything below `folder` in a fixed order, each folder first. Links are not followed."""
    for path in sorted(folder.iterdir()):
        yield path
        if is_folder(path):
            yield from walk(path)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def packaged_names(root: Path) -> list[str]:
    """The files and links of a tree, less the manifest, which cannot list itself."""
    names = (str(path.relative_to(root)) for path in walk(root) if not is_folder(path))
    return [name for name in names if name != str(MANIFEST)]


def hash_files(root: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each name that is a regular file."""
    regular = [name for name in names if is_regular(root / name)]
    with ThreadPoolExecutor(thread_count()) as pool:
        hashes = pool.map(sha256_of, (root / name for name in regular))
        return dict(zip(regular, hashes, strict=True))


def read_links(root: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: str((root / name).readlink()) for name in names if (root / name).is_symlink()}


def changed_files(prefix: Path, manifest: Manifest) -> list[str]:
    """What the manifest lists that is now missing or different. It reads every byte."""
    hashes, links = hash_files(prefix, manifest.files), read_links(prefix, manifest.links)
    differing = (manifest.files.items() - hashes.items()) | (manifest.links.items() - links.items())
    return sorted(name for name, _ in differing)


def foreign_files(prefix: Path, manifest: Manifest) -> list[str]:
    """Files and links that someone else put in the prefix. It reads none of them."""
    return sorted(set(packaged_names(prefix)) - manifest.files.keys() - manifest.links.keys())
