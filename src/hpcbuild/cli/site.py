"""hpcbuild site"""

import json
from collections import Counter
from pathlib import Path

import click

from hpcbuild import site as sites
from hpcbuild.cli.site_output import finish, print_installs, print_json, print_table
from hpcbuild.console import note, printable
from hpcbuild.errors import CheckFailed

FOLDER = click.Path(file_okay=False, path_type=Path)

site_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
only_option = click.option("--only", metavar="NAME", multiple=True, help="A variant or a package.")
update_option = click.option("--update", is_flag=True, help="Plan afresh, not from the lock file.")


@click.group("site")
def command() -> None:
    """Plan and build the matrix of packages in a site file."""


@command.command()
@site_file
@update_option
@json_option
def plan(file: Path, update: bool, as_json: bool) -> None:
    """Show each variant and its state. Needs no network and no CUDA."""
    site = sites.load_site(file, update=update)
    states = sites.states(site)
    if as_json:
        print_json(
            {"name": each.name, "state": states[each.name], "prefix": str(each.prefix)}
            | each.plan.as_json()
            for each in site.variants
        )
        return
    rows = [(each.name, states[each.name], ", ".join(each.needs)) for each in site.variants]
    print_table(("VARIANT", "STATE", "NEEDS"), rows)
    note(", ".join(f"{count} {state}" for state, count in Counter(states.values()).items()))
    if sites.State.MISSING in states.values():
        note("missing: this machine lacks the CUDA, or downloads that `site fetch` would make.")


@command.command()
@site_file
@click.option("-o", "--output", type=FOLDER, default="hpcbuild-offline", show_default=True)
@click.option("--cache-only", is_flag=True, help="Only fill this machine's cache.")
@update_option
@json_option
def fetch(file: Path, output: Path, cache_only: bool, update: bool, as_json: bool) -> None:
    """Gather sources, toolchains and hpcbuild itself in a folder to carry in."""
    site = sites.load_site(file, update=update)
    finish(sites.fetch_site(site) if cache_only else sites.write_bundle(site, output), as_json)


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
    file: Path,
    only: tuple[str, ...],
    offline: bool,
    jobs: int | None,
    slurm: bool,
    wait: bool,
    update: bool,
    as_json: bool,
) -> None:
    """Build, check and install what is not installed yet, and publish the modules."""
    if wait and not slurm:
        raise click.UsageError("--wait needs --slurm.")
    site = sites.load_site(file, update=update)
    act = sites.submit if slurm else sites.build_site
    results = act(site, site.select(only), sites.BuildOptions(offline, jobs))
    finish(sites.wait_for(site, results) if wait else results, as_json)


@command.command("test")
@site_file
@only_option
@json_option
def gpu_test(file: Path, only: tuple[str, ...], as_json: bool) -> None:
    """Run the CUDA variants on this machine's GPU, and publish the modules of those that pass."""
    site = sites.load_site(file)
    finish(sites.run_gpu_tests(site, site.select(only)), as_json)


@command.command("list")
@site_file
@json_option
def list_installs(file: Path, as_json: bool) -> None:
    """Show the installs, and the files that have changed since. Exits with 1 if any have."""
    installs = sites.installs(sites.read_site_file(file)[0])
    locked = {identity for each in sites.read_lock(file).values() for identity in each.identities}
    found = [
        {
            "name": each.prefix.name,
            "prefix": str(each.prefix),
            "module": each.module,
            "locked": each.manifest is not None and each.manifest.identity in locked,
            **each.problems(),
        }
        for each in installs
    ]
    if as_json:
        print_json(found)
    else:
        print_installs(found)
    if any(each["changed"] or each["foreign"] for each in found):
        raise CheckFailed(
            "Some installs are not as they were made.",
            "Move the foreign files away. `hpcbuild site build` restores the changed ones.",
        )


@command.command()
@site_file
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--unused", is_flag=True, help="All that the site file no longer asks for.")
def remove(file: Path, names: tuple[str, ...], unused: bool) -> None:
    """Remove installs, named by folder, hash, module or package, and their modules."""
    if bool(names) == unused:
        raise click.UsageError("Name the installs to remove, or give --unused.")
    settings, _ = sites.read_site_file(file)
    chosen = [sites.find_install(settings, name) for name in names]
    chosen = chosen or sites.unused_installs(sites.load_site(file))
    sites.remove_installs(settings, chosen)
    for each in chosen:
        click.echo(printable(f"removed {each.prefix}"))


@command.command()
@site_file
@click.option("-o", "--output", type=FOLDER, default="hpcbuild-spack", show_default=True)
def export(file: Path, output: Path) -> None:
    """Write the installed variants as Spack externals, with their package repository."""
    for path in sites.export_spack(sites.load_site(file), output):
        click.echo(printable(str(path)))


@command.command()
def schema() -> None:
    """Print the JSON Schema of the site file."""
    click.echo(json.dumps(sites.site_schema(), indent=2))
