"""hpcbuild site"""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hpcbuild.cli.install_options import FOLDER
from hpcbuild.console import note, printable
from hpcbuild.errors import CheckFailed, HpcbuildError, Refused
from hpcbuild.ownership import some_of
from hpcbuild.pipeline import missing_inputs
from hpcbuild.site import exports
from hpcbuild.site.bundle import fetch_site, write_bundle
from hpcbuild.site.converge import Result, build_site, run_gpu_tests
from hpcbuild.site.inventory import find_install, installs, remove_installs, unused_installs
from hpcbuild.site.loading import State, load_site
from hpcbuild.site.lock import read_lock
from hpcbuild.site.model import in_site_terms, read_site_file, site_schema
from hpcbuild.site.slurm import submit, wait_for

FORMAT_VERSION = 1

site_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
only_option = click.option("--only", metavar="NAME", multiple=True, help="A variant or a package.")
update_option = click.option("--update", is_flag=True, help="Plan afresh, not from the lock file.")


class SiteGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HpcbuildError as error:
            raise in_site_terms(error) from None


@click.group("site", cls=SiteGroup)
def command() -> None:
    """Plan and build the matrix of packages in a site file."""


@command.command()
@site_file
@update_option
@json_option
def plan(file: Path, update: bool, as_json: bool) -> None:
    """Show each variant and its state. Needs no network and no CUDA."""
    site = load_site(file, update=update)
    states = {each.name: each.state() for each in site.variants}
    why = {
        each.name: missing_inputs(each.plan) if states[each.name] is State.MISSING else []
        for each in site.variants
    }
    for release, cuda in site.file.cuda_installs.items():
        for key, folder in (("home", cuda.home), ("cudnn_home", cuda.cudnn_home)):
            if folder and not os.path.isdir(folder):  # noqa: PTH112
                note(f"cuda_installs.{release}.{key}: {folder} does not exist on this machine.")
    if as_json:
        print_json(
            {"name": each.name, "state": states[each.name], "prefix": str(each.prefix)}
            | {"missing": why[each.name]}
            | each.plan.as_json()
            for each in site.variants
        )
        return
    rows = [(each.name, states[each.name], ", ".join(each.needs)) for each in site.variants]
    print_table(("VARIANT", "STATE", "NEEDS"), rows)
    note(", ".join(f"{count} {state}" for state, count in Counter(states.values()).items()))
    for reason in dict.fromkeys(reason for reasons in why.values() for reason in reasons):
        note(f"{some_of([name for name in why if reason in why[name]])}:\n  {reason}")


@command.command()
@site_file
@click.option("-o", "--output", type=FOLDER, default="hpcbuild-offline", show_default=True)
@click.option("--cache-only", is_flag=True, help="Only fill this machine's cache.")
@update_option
@json_option
def fetch(file: Path, output: Path, cache_only: bool, update: bool, as_json: bool) -> None:
    """Gather sources, toolchains and hpcbuild itself in a folder to carry in."""
    site = load_site(file, update=update)
    finish(fetch_site(site) if cache_only else write_bundle(site, output), as_json)


@command.command()
@site_file
@only_option
@click.option("--offline", is_flag=True, help="Use no network.")
@click.option("--jobs", type=click.IntRange(min=1), help="Compilers to run at once.")
@click.option("--slurm", is_flag=True, help="Submit a job for each variant.")
@click.option("--wait", is_flag=True, help="With --slurm: wait, and report how the jobs did.")
@update_option
@json_option
def build(
    file: Path, only: tuple[str, ...], slurm: bool, wait: bool, as_json: bool, **how: Any
) -> None:
    """Build, check and install what is not installed yet, and publish the modules."""
    if wait and not slurm:
        raise click.UsageError("--wait needs --slurm.")
    site = load_site(file, **how)
    act = submit if slurm else build_site
    results = act(site, site.select(only))
    finish(wait_for(site, results) if wait else results, as_json)


@command.command("test")
@site_file
@only_option
@json_option
def gpu_test(file: Path, only: tuple[str, ...], as_json: bool) -> None:
    """Run the CUDA variants on this machine's GPU, and publish the modules of those that pass."""
    site = load_site(file)
    finish(run_gpu_tests(site, site.select(only)), as_json)


@command.command("list")
@site_file
@json_option
def list_installs(file: Path, as_json: bool) -> None:
    """Show the installs, and the files that have changed since. Exits with 1 if any have."""
    present = installs(read_site_file(file)[0])
    locked = {identity for each in read_lock(file).values() for identity in each.identities}
    states = {}
    with suppress(Refused):  # a file that cannot be planned today still has its installs
        variants = load_site(file).variants
        states = {each.prefix: each.state() for each in variants if each.prefix.exists()}
    found = [
        {
            "name": each.prefix.name,
            "prefix": str(each.prefix),
            "module": each.module,
            "locked": each.identity in locked or each.prefix in states,
            "state": states.get(each.prefix),
            **each.problems(),
        }
        for each in present
    ]
    if as_json:
        print_json(found)
    else:
        print_installs(found)
    if any(each["changed"] or each["foreign"] for each in found):
        raise CheckFailed(
            "Some installs are not as they were made.",
            "Move the foreign files away. `hpcbuild site build` mends the installs that have a"
            " state, and `hpcbuild site remove` takes the others. Both keep what was edited.",
        )


@command.command()
@site_file
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--unused", is_flag=True, help="All that the site file no longer asks for.")
def remove(file: Path, names: tuple[str, ...], unused: bool) -> None:
    """Remove installs, named by folder, hash, module or package, and their modules."""
    if bool(names) == unused:
        raise click.UsageError("Name the installs to remove, or give --unused.")
    settings, _ = read_site_file(file)
    chosen = [find_install(settings, file, name) for name in names]
    chosen = chosen or unused_installs(load_site(file))
    remove_installs(settings, chosen)
    for each in chosen:
        click.echo(printable(f"removed {each.prefix}"))


@command.command()
@site_file
@click.option("--format", "tool", type=click.Choice(["spack", "easybuild"]), default="spack")
@click.option("-o", "--output", type=FOLDER, help="[default: hpcbuild-FORMAT]")
def export(file: Path, tool: str, output: Path | None) -> None:
    """Describe the installed variants to Spack, by default, or to EasyBuild."""
    for path in exports.export(load_site(file), tool, output or Path(f"hpcbuild-{tool}")):
        click.echo(printable(str(path)))


@command.command()
def schema() -> None:
    """Print the JSON Schema of the site file."""
    click.echo(json.dumps(site_schema(), indent=2))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows that never wrap, so that a name can be copied and searched for."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        click.echo(printable("  ".join(map(str.ljust, row, widths, strict=True)).rstrip()))


def print_json(variants: Iterable[Mapping[str, Any]]) -> None:
    click.echo(json.dumps({"format_version": FORMAT_VERSION, "variants": list(variants)}, indent=2))


def print_installs(found: Sequence[Mapping[str, Any]]) -> None:
    def row(install: Mapping[str, Any]) -> tuple[str, ...]:
        counts = [
            f"{len(install[kind])} {kind}" for kind in ("changed", "foreign") if install[kind]
        ]
        locked = "yes" if install["locked"] else "no"
        module, state = (install[key] or "-" for key in ("module", "state"))
        return install["name"], module, locked, ", ".join(counts) or "intact", state

    print_table(("INSTALL", "MODULE", "LOCKED", "FILES", "STATE"), [row(each) for each in found])
    for install in found:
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
