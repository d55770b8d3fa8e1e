"""`hpcbuild cache`: the parts of the home, their size, and the removal of what hpcbuild put there.

The home may be a folder such as $SCRATCH, where the user has a logs/ or a packages/ too.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from hpcbuild import ownership
from hpcbuild.console import note
from hpcbuild.drafts import OWNER_TAG, is_abandoned
from hpcbuild.files import is_real_folder, is_regular, remove, sha256_of
from hpcbuild.paths import home

PARTS = {
    "work": "folders of running, failed and killed builds",
    "logs": "build logs",
    "ccache": "compiled objects, from which a build resumes",
    "packages": "compiled packages",
    "pace": "how fast each kind of processor compiles, for the estimates",
    "profiles": "sources that printed Conan profiles name",
    "toolchains": "unpacked compilers and sysroots",
    "cuda": "unpacked CUDA and cuDNN",
    "sources": "downloads, which only a network brings back",
}
CLEANED_BY_DEFAULT = ("work", "logs", "ccache", "packages")


def _remove_download(path: Path) -> None:
    if is_regular(path) and sha256_of(path)[:16] in path.name:
        remove(path)


def _remove_unpacked(path: Path) -> None:
    """Remove a folder by its receipt, or by its name alone if it is from before receipts."""
    (ownership.remove_written if ownership.read_receipt(path) else remove)(path)


# The folders that hpcbuild makes inside the parts, and what it puts in them.
FOLDERS = re.compile(r"ccache/hpcbuild-2|packages/(v1|checked|v1/.+-[0-9a-f]{20}-[^/]+)|sources/v1")
CONTENTS: dict[str, Callable[[Path], None]] = {
    r"logs/.+-[0-9a-f]{8}-\d+-[0-9a-f]{8}\.log": remove,
    r"ccache/hpcbuild-2/([0-9a-f]|lock|tmp|CACHEDIR\.TAG)": remove,
    r"packages/(checked/[0-9a-f]{64}|v1/[^/]+/(package\.tgz|record\.json))": remove,
    r"pace/.+-[0-9a-f]{12}\.json": remove,
    r"(profiles|toolchains|cuda)/[^.].*-[0-9a-f]{12}": _remove_unpacked,
    r"toolchains/[0-9a-f]{12}-static-helpers\.specs": _remove_unpacked,
    r"sources/v1/.+": _remove_download,
}


@click.group("cache")
def command() -> None:
    """Show or free the disk that hpcbuild uses. No install depends on it."""


@command.command()
@click.option("--json", "as_json", is_flag=True, help="Print the sizes in bytes, as JSON.")
def info(as_json: bool) -> None:
    """Show the size of each part of the cache."""
    sizes = {part: _size_of(part) for part in PARTS}
    if as_json:
        click.echo(json.dumps({"home": str(home()), "bytes": sizes}, indent=2))
        return
    click.echo(home())
    for part, size in sizes.items():
        click.echo(f"  {part:<11}{size / 1e9:6.1f} GB  {PARTS[part]}")


@command.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--all", "everything", is_flag=True, help="Remove every part, downloads included.")
def clean(parts: tuple[str, ...], everything: bool) -> None:
    """Remove PARTS of the cache: by default work, logs, ccache and packages."""
    for part in PARTS if everything else parts or CLEANED_BY_DEFAULT:
        before = _size_of(part)
        if (home() / part).is_dir() and (kept := _clean(home() / part)):
            note(f"Kept, as hpcbuild did not write or is still using: {ownership.some_of(kept)}")
        click.echo(f"{part}: freed {(before - _size_of(part)) / 1e9:.1f} GB")


def _clean(folder: Path) -> list[str]:
    """Remove what is hpcbuild's in `folder`, and name what is left."""
    kept = []
    for path in sorted(folder.iterdir()):
        name = str(path.relative_to(home()))
        if OWNER_TAG.search(path.name):  # a draft, or the folder of a build
            with suppress(FileNotFoundError):
                if is_abandoned(path):
                    remove(path)
        elif FOLDERS.fullmatch(name) and is_real_folder(path):
            kept += _clean(path)
            with suppress(OSError):
                path.rmdir()
        elif not path.is_symlink():
            for pattern, remover in CONTENTS.items():
                if re.fullmatch(pattern, name):
                    remover(path)
    left = (str(path.relative_to(home())) for path in sorted(folder.iterdir()))
    return kept + [name for name in left if not FOLDERS.fullmatch(name)]


def _size_of(part: str) -> int:
    total = 0
    for path in (home() / part).rglob("*"):
        with suppress(FileNotFoundError):  # a running build's
            total += path.lstat().st_blocks * 512
    return total
