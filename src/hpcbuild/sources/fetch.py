"""Get a pinned source into the store, from the first origin that serves."""

from dataclasses import dataclass
from pathlib import Path

from hpcbuild.console import note
from hpcbuild.errors import ToolFailed
from hpcbuild.sources import settings
from hpcbuild.sources.local import local_checksum
from hpcbuild.sources.network import without_secrets
from hpcbuild.sources.origins import Origin
from hpcbuild.sources.pins import SourcePin
from hpcbuild.sources.store import OFFLINE_FIX, is_intact
from hpcbuild.sources.web import MIRROR_FIX


@dataclass(frozen=True)
class StoredSource:
    name: str
    version: str
    license: str
    origin: str
    checksum: str  # as pinned: sha256:HEX or git:COMMIT; tree:HEX for a user's folder
    path: Path
    path_checksum: str  # what `local_checksum(path)` must give
    take: tuple[tuple[str, str], ...] = ()
    leave_out: tuple[str, ...] = ()


def is_stored(pin: SourcePin) -> bool:
    """Reads no file, so a damaged copy counts until it is used."""
    return any(origin.stored() for origin in pin.origins)


def fetch_source(pin: SourcePin, *, offline: bool, local: Path | None = None) -> StoredSource:
    if local is not None:
        checksum, path = local_checksum(local), local.expanduser().resolve()
        origin_text = f"local copy {path.name}"  # a manifest travels, so not the whole path
        return StoredSource(
            pin.name, pin.version, pin.license, origin_text, checksum, path, checksum
        )
    for origin in pin.origins:
        if stored := _from_store(pin, origin):
            return stored
    if offline:
        outcomes = [f"{origin.text}: not in the source store" for origin in pin.origins]
        raise _unavailable(pin, " with --offline", outcomes, OFFLINE_FIX)
    return _from_origins(pin)


def _from_store(pin: SourcePin, origin: Origin) -> StoredSource | None:
    for path, sha256 in origin.stored():
        if is_intact(path, sha256):
            return StoredSource(
                pin.name,
                pin.version,
                pin.license,
                origin.text,
                origin.checksum_of(path),
                path,
                f"sha256:{sha256}",
                origin.take,
                pin.leave_out,
            )
    return None


def _from_origins(pin: SourcePin) -> StoredSource:
    attempts = [(rank, route, origin) for origin in pin.origins for rank, route in origin.routes()]
    outcomes = []
    for _, route, origin in sorted(attempts, key=lambda attempt: attempt[0]):
        place = origin.text
        if route not in place:
            place += f", through {without_secrets(route)}"
        note(f"Fetching {pin.name} {pin.version} from {place}")
        try:
            origin.fetch(route)
        except ToolFailed as error:
            reason = without_secrets(error.cause)
            note(f"  {reason}")
            outcomes.append(f"{place}: {reason}")
            continue
        if stored := _from_store(pin, origin):
            return stored
    outcomes += [f"{each.text}: {settings.LEFT_OUT}" for each in pin.origins if not each.routes()]
    raise _unavailable(pin, "", outcomes, MIRROR_FIX)


def _unavailable(pin: SourcePin, how: str, outcomes: list[str], advice: str) -> ToolFailed:
    lines = "".join(f"\n  {outcome}" for outcome in outcomes)
    return ToolFailed(
        f"Cannot get the source of {pin.name} {pin.version}{how}.{lines}",
        f"{advice} Or pass a checkout or archive of it with --source {pin.name}=PATH.",
    )
