"""Remember the pace of a package's last build: the seconds it took for each that its costs said.

It is kept for each processor model, as login and compute nodes share one cache folder.
"""

import json
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from hpcbuild.drafts import published
from hpcbuild.files import fingerprint
from hpcbuild.paths import home

FORMAT_VERSION = 1
CPUINFO = Path("/proc/cpuinfo")


def last_pace(package: str) -> float | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(_file(package).read_bytes())
        if stored["format_version"] == FORMAT_VERSION and 0 < stored["pace"] < 1e6:
            return float(stored["pace"])
    return None


def remember_pace(package: str, pace: float) -> None:
    # An estimate is not worth a failed build.
    with suppress(OSError), published(_file(package)) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "pace": pace}))


def _file(package: str) -> Path:
    with CPUINFO.open() as lines:
        first_core = takewhile(str.strip, lines)
        model = [line for line in first_core if line.startswith(("model", "CPU part"))]
    return home() / "pace" / f"{package}-{fingerprint(model)[:12]}.json"
