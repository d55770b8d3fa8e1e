"""The tables of `hpcbuild site`. Rows never wrap, so that a name can be copied and searched for."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import click

from hpcbuild.console import printable
from hpcbuild.site import Result

FORMAT_VERSION = 1


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def print_json(variants: Iterable[Mapping[str, Any]]) -> None:
    click.echo(json.dumps({"format_version": FORMAT_VERSION, "variants": list(variants)}, indent=2))


def print_installs(installs: Sequence[Mapping[str, Any]]) -> None:
    def row(install: Mapping[str, Any]) -> tuple[str, ...]:
        counts = [
            f"{len(install[kind])} {kind}" for kind in ("changed", "foreign") if install[kind]
        ]
        locked = "yes" if install["locked"] else "no"
        return install["name"], install["module"] or "-", locked, ", ".join(counts) or "intact"

    print_table(("INSTALL", "MODULE", "LOCKED", "FILES"), [row(each) for each in installs])
    for install in installs:
        for kind in ("changed", "foreign"):
            for name in install[kind]:
                click.echo(printable(f"{kind}: {install['prefix']}/{name}"))


def finish(results: Sequence[Result], as_json: bool) -> None:
    """Print the summary, and exit with the highest code of any variant."""
    if as_json:
        print_json(map(asdict, results))
    else:
        print_table(("VARIANT", "RESULT", ""), [(r.name, r.outcome, r.detail) for r in results])
    sys.exit(max((result.exit_code for result in results), default=0))
