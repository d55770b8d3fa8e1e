"""The user's say in where sources come from."""

import os
import re

from hpcbuild.errors import Refused

ORIGINS_VARIABLE = "HPCBUILD_ORIGINS"
MIRRORS_VARIABLE = "HPCBUILD_MIRRORS"
KINDS = {
    "mirror": {"mirror"},
    "registry": {"debian", "conda", "pypi"},
    "debian": {"debian"},
    "conda": {"conda"},
    "pypi": {"pypi"},
    "upstream": {"upstream"},
}
DEFAULT_ORDER = "mirror,registry,upstream"
LEFT_OUT = f"not tried, as {ORIGINS_VARIABLE} leaves it out"


def origin_ranks() -> dict[str, int]:
    """The kinds of origin that may be used. A lower rank is tried first."""
    ranks: dict[str, int] = {}
    words = (os.environ.get(ORIGINS_VARIABLE, "").strip() or DEFAULT_ORDER).replace(",", " ")
    for rank, word in enumerate(words.split()):
        if word not in KINDS:
            raise Refused(
                f"{ORIGINS_VARIABLE} names an unknown kind of origin: {word!r}.",
                f"List some of {', '.join(KINDS)}, with commas.",
            )
        ranks = dict.fromkeys(KINDS[word], rank) | ranks
    return ranks


def routes(url: str) -> list[tuple[int, str]]:
    """The allowed ways to an upstream URL, each with its rank: a mirror's URL, and itself."""
    ranks = origin_ranks()
    ways = {"mirror": _on_mirror(url), "upstream": url}
    return sorted((ranks[kind], way) for kind, way in ways.items() if way and kind in ranks)


def _on_mirror(url: str) -> str | None:
    rules = {}
    for number, rule in enumerate(os.environ.get(MIRRORS_VARIABLE, "").split(), 1):
        if not (match := re.fullmatch(r"(\w+://[^=]*)=(\w+://.+)", rule)):
            raise Refused(  # by number, as the text may hold a password
                f"Rule {number} of {MIRRORS_VARIABLE} is not two URLs joined by '='.",
                "Write it like https://github.com/=https://mirror.example.org/github/ "
                "or https://github.com/=file:///shared/github/, with spaces between rules.",
            )
        rules[match[1].removesuffix("/") + "/"] = match[2].removesuffix("/") + "/"
    # Whole path segments only, so that a rule for .../onnx leaves .../onnxruntime alone.
    start = max((start for start in rules if f"{url}/".startswith(start)), key=len, default=None)
    return start and f"{url}/".replace(start, rules[start], 1).removesuffix("/")
