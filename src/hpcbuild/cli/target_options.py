"""The options that name the host which a package must load on."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hpcbuild.verify import resolve_target


def target_options[Command: Callable[..., object]](command: Command) -> Command:
    """Add the parameters `glibc_max` and `host`, as `verify.resolve_target` takes them."""
    glibc_max = click.option(
        "--glibc-max", metavar="X.Y", help="The newest glibc to rely on. [default: this host's]"
    )
    host = click.option(
        "--host",
        metavar="NAME|FILE",
        help="A preset such as sles15.2 or rhel8, or a node's `hpcbuild doctor --json`.",
    )
    return glibc_max(host(command))


def full_target_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for judging any binary, and pass on `target` and `library_path`."""

    @target_options
    @click.option("--arch", metavar="x86_64|aarch64", help="The machine. [default: this one]")
    @click.option("--glibcxx-max", metavar="X.Y.Z", help="Another ceiling for GLIBCXX.")
    @click.option("--cxxabi-max", metavar="X.Y.Z", help="Another ceiling for CXXABI.")
    @click.option(
        "--library-path",
        metavar="DIR[:DIR]",
        multiple=True,
        help="Folders that a module adds to LD_LIBRARY_PATH on the host.",
    )
    @click.option(
        "--assume",
        metavar="NAME",
        multiple=True,
        help="A library that the host has, such as 'libmpi.so.*'. It is not checked.",
    )
    @click.option(
        "--assume-symbol",
        "assume_symbols",
        metavar="NAME",
        multiple=True,
        help="A symbol that the loading program defines, such as 'mytool_*'.",
    )
    @functools.wraps(command)
    def with_target(library_path: tuple[str, ...], **options: Any) -> None:
        names = (
            "glibc_max",
            "host",
            "arch",
            "glibcxx_max",
            "cxxabi_max",
            "assume",
            "assume_symbols",
        )
        target = resolve_target(**{name: options.pop(name) for name in names})
        folders = [Path(entry) for entries in library_path for entry in entries.split(":") if entry]
        command(target=target, library_path=folders, **options)

    return with_target
