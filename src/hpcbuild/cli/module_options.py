"""The options that give an install a module file."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hpcbuild.install import ModuleOptions

REQUIRES_HELP = "A module to load first, such as the site's CUDA or cuDNN. May be repeated."
TEMPLATES_HELP = "A folder of templates that override hpcbuild's."
FORMAT_HELP = "lua for Lmod (the default), tcl for Environment Modules."
FORMATS = click.Choice(["lua", "tcl"])
TEMPLATES = click.Path(exists=True, file_okay=False, path_type=Path)


def module_options(function: Callable[..., None]) -> Callable[..., None]:
    """Passes `module`: a ModuleOptions, or None without --module-root."""

    @click.option(
        "--module-root",
        type=click.Path(file_okay=False, path_type=Path),
        help="Publish a module file under this folder.",
    )
    @click.option("--module-format", type=FORMATS, help=FORMAT_HELP)
    @click.option("--module-requires", metavar="MODULE", multiple=True, help=REQUIRES_HELP)
    @click.option("--module-templates", type=TEMPLATES, help=TEMPLATES_HELP)
    @functools.wraps(function)
    def with_module(*args: Any, module_root: Path | None, **options: Any) -> None:
        given = {
            name: value
            for name in ("format", "requires", "templates")
            if (value := options.pop(f"module_{name}"))
        }
        if given and not module_root:
            raise click.UsageError(f"--module-{next(iter(given))} needs --module-root.")
        module = ModuleOptions(module_root, **given) if module_root else None
        function(*args, module=module, **options)

    return with_module
