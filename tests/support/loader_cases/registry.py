"""How a case is stated."""

from typing import NamedTuple

from support.elf_workshop import ENTRY


class Verdict(NamedTuple):
    glibc: str
    loads: bool
    word: str


CASES = {}


def passes(*releases, warns=""):
    return [Verdict(release, True, warns) for release in releases]


def fails(*releases, names):
    return [Verdict(release, False, names) for release in releases]


def case(*verdicts):
    def register(build):
        CASES[build.__name__] = (build, [verdict for group in verdicts for verdict in group])
        return build

    return register


def single(name, build, source, *flags, verdicts):
    """A case of one library."""
    CASES[name] = (lambda folder: build(folder / ENTRY, source, *flags), verdicts)


OLD_PASSES = passes("2.17")
