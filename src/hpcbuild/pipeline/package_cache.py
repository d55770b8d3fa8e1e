"""Compiled packages, kept as Conan's `cache save` archives in the home and in a shared folder."""

import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hpcbuild import ownership
from hpcbuild.archives import unpack_archive
from hpcbuild.console import note
from hpcbuild.cuda import Cuda
from hpcbuild.drafts import draft_beside, published
from hpcbuild.errors import CheckFailed
from hpcbuild.files import sha256_of
from hpcbuild.finish import SourceRecord
from hpcbuild.install import Permissions
from hpcbuild.paths import home
from hpcbuild.pipeline.plan import Plan
from hpcbuild.pipeline.resolved import cache_entries

FORMAT = "v1"
ARCHIVE = "package.tgz"
RECORD = "record.json"
CONAN_FILES = ("conaninfo.txt", "conanmanifest.txt")


@dataclass(frozen=True)
class CachedPackage:
    folder: Path
    sources: tuple[SourceRecord, ...]

    @property
    def archive(self) -> Path:
        return self.folder / ARCHIVE

    def unpack(self, destination: Path) -> None:
        """Create `destination` with the package's files."""
        with draft_beside(destination) as raw:
            unpack_archive(self.archive, raw)
            (reference,) = json.loads((raw / "pkglist.json").read_bytes()).values()
            (revision,) = reference["revisions"].values()
            (package,) = revision["packages"].values()
            (contents,) = package["revisions"].values()
            (raw / contents["package_folder"]).rename(destination)
        for name in CONAN_FILES:
            (destination / name).unlink()


def entry_name(plan: Plan, cuda: Cuda | None) -> str:
    return cache_entries(plan, cuda)[0]


def is_cached(plan: Plan, cuda: Cuda | None, binary_cache: Path | None = None) -> bool:
    """Look for an entry, without reading it. Where CUDA is unknown, any toolkit's will do."""
    roots = [_local_root(), *([binary_cache / FORMAT] if binary_cache else [])]
    return any(_entries(root, cache_entries(plan, cuda)) for root in roots)


def find(plan: Plan, cuda: Cuda | None, binary_cache: Path | None) -> CachedPackage | None:
    names = cache_entries(plan, cuda)
    for local in (_local_root() / name for name in names):
        if package := _read(local):
            return package
        if local.exists():
            note(f"{local} is damaged, and will be replaced.")
            discard(local)
    for shared in _entries(binary_cache / FORMAT, names) if binary_cache else ():
        with published(_local_root() / shared.name) as draft:
            draft.mkdir()
            for name in (ARCHIVE, RECORD):
                shutil.copyfile(shared / name, draft / name)
            if not _read(draft):  # the copy, which nobody else can change any more
                raise CheckFailed(
                    f"The archive in {shared} does not match its checksum.",
                    "Move that folder away or leave out --binary-cache, to build from source.",
                )
        return _read(_local_root() / shared.name)
    return None


def store(name: str, archive: Path, sources: Sequence[SourceRecord]) -> CachedPackage:
    local = _local_root() / name
    record = {"sha256": sha256_of(archive), "sources": [asdict(each) for each in sources]}
    with published(local) as draft:
        draft.mkdir()
        shutil.move(archive, draft / ARCHIVE)
        (draft / RECORD).write_text(json.dumps(record, indent=2) + "\n")
    return CachedPackage(local, tuple(sources))


def discard(entry: Path) -> None:
    """Remove an entry, but not what others have put in its folder."""
    own = {pair for pair in ownership.list_contents(entry) if pair[0] in (ARCHIVE, RECORD)}
    ownership.discard(entry, own)


def share(plan: Plan, cuda: Cuda | None, binary_cache: Path, permissions: Permissions) -> None:
    """Add what the home has of a package and its dependencies to the shared folder."""
    root = binary_cache / FORMAT
    for names in (cache_entries(each, cuda) for each in plan.walk()):
        for local in [] if _entries(root, names) else _entries(_local_root(), names):
            try:
                _copy_to_share(local, root / local.name, permissions)
            except OSError as error:  # most users may only read a site's cache
                note(f"{local.name} is not added to {binary_cache}: {error.strerror}.")


def shared_files(patterns: Iterable[str], binary_cache: Path) -> list[Path]:
    entries = _entries(binary_cache / FORMAT, patterns)
    return [entry / name for entry in entries for name in ("", ARCHIVE, RECORD)]


def _copy_to_share(local: Path, shared: Path, permissions: Permissions) -> None:
    if shared.exists():  # a purge has taken one of its files
        discard(shared)
    permissions.make_folder(shared.parent)
    with published(shared) as draft:
        draft.mkdir(mode=0o700)
        for name in (ARCHIVE, RECORD):
            shutil.copyfile(local / name, draft / name)
        permissions.apply_to_tree(draft)


def _local_root() -> Path:
    return home() / "packages" / FORMAT


def _entries(root: Path, patterns: Iterable[str]) -> list[Path]:
    """List the entries that have both of their files."""
    found = (entry for pattern in patterns for entry in root.glob(pattern))
    whole = (each for each in found if (each / ARCHIVE).exists() and (each / RECORD).exists())
    return [each for each in whole if ".kept-" not in each.name]


def _read(folder: Path) -> CachedPackage | None:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if sha256_of(folder / ARCHIVE) != record["sha256"]:
            return None
        return CachedPackage(folder, tuple(SourceRecord(**each) for each in record["sources"]))
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None
