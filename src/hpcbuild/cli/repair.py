"""`hpcbuild repair`."""

import os
from pathlib import Path

import click

from hpcbuild.cli.target_options import full_target_options
from hpcbuild.console import detail, note
from hpcbuild.errors import Refused
from hpcbuild.repair import Goal, Repaired, repair
from hpcbuild.verify import CudaExpectation, Target
lazy from hpcbuild.repair.requirements import repair_requirements

SHOWN_CHANGES = 20


@click.command("repair")
@click.argument("inputs", metavar="PATH|REQUIREMENT...", nargs=-1, required=True)
@full_target_options
@click.option("--python", metavar="X.Y", help="Fetch wheels for this Python, with dependencies.")
@click.option(
    "--cuda",
    type=click.Choice(["none"], case_sensitive=False),
    help="No GPU will be used, so a package may lack its GPU parts.",
)
@click.option("--offline", is_flag=True, help="Download nothing.")
@click.option(
    "--output",
    "-o",
    metavar="OUT",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write the repaired copy into.",
)
def command(
    inputs: tuple[str, ...],
    target: Target,
    library_path: list[Path],
    python: str | None,
    cuda: str | None,
    offline: bool,
    output: Path,
) -> None:
    """Make a binary that needs glibc 2.28 or less run on an older host, and print the copy's path.

    PATH is an ELF file, a folder, a tarball, a wheel or a zip. It is never changed.
    With --python, name pip requirements such as numpy==2.4.6.
    If anything cannot be repaired, nothing is written and the exit code is 1.
    """
    use = CudaExpectation(None, is_cpu_only=bool(cuda))
    if python:
        copies = repair_requirements(
            inputs, python, Goal(target, library_path, use, offline), output
        )
    else:
        path = _one_path(inputs)
        copies = [repair(path, target, output, library_path, cuda=use, offline=offline)]
        note(_summary(copies[0]))
    for copy in copies:
        if python or len(copy.changes) > SHOWN_CHANGES:
            detail("\n".join(copy.changes))
        click.echo(copy.path)


def _one_path(inputs: tuple[str, ...]) -> Path:
    fix = "Name one file or folder. To fetch wheels by name, add --python X.Y."
    if len(inputs) > 1:
        raise Refused("`repair` takes one path at a time.", fix)
    if not os.path.exists(inputs[0]):  # noqa: PTH110 (Path("") would exist)
        raise Refused(f"{inputs[0]} does not exist.", fix)
    return Path(inputs[0])


def _summary(copy: Repaired) -> str:
    if len(copy.changes) > SHOWN_CHANGES:
        return f"Made {len(copy.changes)} changes. The copy lists them, and so does --verbose."
    return "\n".join(copy.changes) or "It needs no change, so the copy has none."
