"""Atomic prefixes, their permissions and their module files."""

from hpcbuild.install.drafts import recover
from hpcbuild.install.modules import (
    ModuleOptions,
    check_module,
    module_text,
    publish_module,
    published_modules,
    withdraw_modules,
)
from hpcbuild.install.permissions import Permissions, check_writable
from hpcbuild.install.prefix import check_prefix, staging, uninstall

__all__ = [
    "ModuleOptions",
    "Permissions",
    "check_module",
    "check_prefix",
    "check_writable",
    "module_text",
    "publish_module",
    "published_modules",
    "recover",
    "staging",
    "uninstall",
    "withdraw_modules",
]
