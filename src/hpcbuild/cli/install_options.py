"""The options of the commands that install a package, and `hpcbuild module`."""

import functools
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hpcbuild import install, pipeline
from hpcbuild.console import note
from hpcbuild.finish import read_manifest


class Folder(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        """Expand the ~ that a shell leaves alone in --prefix=~/x."""
        return Path(str(super().convert(os.path.expanduser(value), param, ctx))).absolute()  # noqa: PTH111


FOLDER = Folder(file_okay=False)
EXISTING_FOLDER = Folder(file_okay=False, exists=True)
REQUIRES_HELP = "A module to load first, such as the site's CUDA or cuDNN. May be repeated."
TEMPLATES_HELP = "A folder of templates that override hpcbuild's."
FORMAT_HELP = "lua for Lmod (the default), tcl for Environment Modules."
FORMATS = click.Choice(["lua", "tcl"])
OPTIONS = (
    click.option("--cuda", metavar="X.Y|none", help="[default: the environment's CUDA]"),
    click.option("--cuda-home", type=FOLDER, help="Your CUDA toolkit."),
    click.option("--cudnn-home", type=FOLDER, help="Your cuDNN."),
    click.option(
        "--fetch-cuda",
        is_flag=True,
        help="Download CUDA and cuDNN if an install lacks them. This accepts NVIDIA's licences.",
    ),
    click.option("--toolchain", metavar="manylinux2014|site|FILE", help="The compilers to use."),
    click.option("--tarball/--no-tarball", default=True, help="Write it and any wheels."),
    click.option("--offline", is_flag=True, help="Use only what is already stored."),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
)


def install_options[Command: Callable[..., object]](command: Command) -> Command:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def publish(outcome: pipeline.Outcome, settings: pipeline.Settings) -> dict[str, object]:
    """Publish the module, if one is wanted, and give the result as plain data."""
    module = settings.module
    module_file = module and install.publish_module(outcome.prefix, module, settings.permissions)
    if module_file:
        note(f"Published {module_file}")
    return asdict(outcome) | {"module": module_file}


def module_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the module options, and pass `module`: a ModuleOptions, or None without --module-root."""

    @click.option("--module-root", type=FOLDER, help="Publish a module file under this folder.")
    @click.option("--module-format", type=FORMATS, help=FORMAT_HELP)
    @click.option("--module-requires", metavar="MODULE", multiple=True, help=REQUIRES_HELP)
    @click.option("--module-templates", type=EXISTING_FOLDER, help=TEMPLATES_HELP)
    @functools.wraps(function)
    def with_module(*args: Any, module_root: Path | None, **options: Any) -> None:
        given = {
            name: value
            for name in ("format", "requires", "templates")
            if (value := options.pop(f"module_{name}"))
        }
        if given and not module_root:
            raise click.UsageError(f"--module-{next(iter(given))} needs --module-root.")
        module = install.ModuleOptions(module_root, **given) if module_root else None
        function(*args, module=module, **options)

    return with_module


@click.command()
@click.argument("prefix", type=EXISTING_FOLDER)
@click.option("--format", type=FORMATS, default="lua", help=FORMAT_HELP)
@click.option("--requires", metavar="MODULE", multiple=True, help=REQUIRES_HELP)
@click.option("--templates", type=EXISTING_FOLDER, help=TEMPLATES_HELP)
def module(prefix: Path, **given: Any) -> None:
    """Print a module file for the package installed at PREFIX."""
    options = install.ModuleOptions(Path(), **given)
    click.echo(os.fsencode(install.module_text(prefix, read_manifest(prefix), options)), nl=False)
