"""Messages for people. They go to stderr, which leaves stdout for results."""

import sys
from collections.abc import Mapping, Sequence

from hpcbuild.credentials import without_secrets

verbose = False  # set by --verbose


def printable(text: str) -> str:
    """Hide secrets in text from a file or a tool, and escape what a terminal would obey."""
    return "".join(
        char if char.isprintable() or char in "\n\t" else char.encode("unicode_escape").decode()
        for char in without_secrets(text)
    )


def labelled(rows: Mapping[str, Sequence[str]]) -> str:
    """Set each value on a line of its own, with the label before the first."""
    width = max(map(len, rows)) + 2
    return "\n".join(
        f"{'' if index else label:<{width}}{value}"
        for label, values in rows.items()
        for index, value in enumerate(values)
    )


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def detail(text: str) -> None:
    """Show a program that is run, or its output, if --verbose is given."""
    if verbose and text:
        note(text.rstrip("\n"))
