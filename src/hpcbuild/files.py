"""Walk, hash and remove files."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
lazy from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 8
CLOCK_TICK_SECONDS = 2  # a file that is younger could change again and keep its times


def thread_count() -> int:
    return min(MOST_THREADS, len(os.sched_getaffinity(0)))


def is_real_folder(path: Path) -> bool:
    """Tell a folder from a link to one."""
    return path.is_dir() and not path.is_symlink()


def is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def existing_part(path: Path) -> Path:
    """Find `path` or its nearest parent that is there, even as a link to nothing."""
    return next(filter(os.path.lexists, (path, *path.parents)))


def walk(folder: Path) -> Iterator[Path]:
    """Yield all below `folder` in a fixed order, each folder first. Links are not followed."""
    for path in sorted(folder.iterdir()):
        yield path
        if is_real_folder(path):
            yield from walk(path)


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hash_files(root: Path, names: Iterable[str]) -> dict[str, str]:
    """Compute the SHA-256 of each name that is a regular file."""
    regular = [name for name in names if is_regular(root / name)]
    with ThreadPoolExecutor(thread_count()) as pool:
        hashes = pool.map(sha256_of, (root / name for name in regular))
        return dict(zip(regular, hashes, strict=True))


def fingerprint(value: object) -> str:
    """Hash plain data stably. Paths and the like count by their text."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def remove(path: Path) -> None:
    if is_real_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
