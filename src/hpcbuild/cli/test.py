"""`hpcbuild test`: repeat the load tests of an installed package on this machine."""

from pathlib import Path

import click

from hpcbuild.console import printable
from hpcbuild.errors import CheckFailed
from hpcbuild.finish import PREBUILT, read_manifest
from hpcbuild.loadtest import run_load_tests
from hpcbuild.toolchain import host_runtime


@click.command()
@click.argument("prefix", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--gpu", is_flag=True, help="Fail unless the whole model runs on a GPU.")
def command(prefix: Path, gpu: bool) -> None:
    """Run a model through the package in PREFIX. It needs no compiler and no cache."""
    manifest = read_manifest(prefix)
    # The tests are chosen by what is there, so an absent library would go untested.
    if lost := [name for name in manifest.files | manifest.links if not (prefix / name).exists()]:
        raise CheckFailed(f"{prefix} has lost {', '.join(lost)}.", "Install the package again.")
    runtime = host_runtime()
    is_prebuilt = manifest.toolchain.get("name") == PREBUILT
    passed = run_load_tests(prefix, runtime, gpu=gpu, needs_driver=is_prebuilt)
    verdict = f"PASS: {manifest.package} {manifest.version} under {runtime.description}"
    click.echo(printable("\n  ".join([verdict, *passed])))
