"""The options that name the host which a package must load on."""

from collections.abc import Callable
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., object])


def target_options(command: Command) -> Command:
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
