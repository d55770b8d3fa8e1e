"""Module files: which one belongs to which install, and how they come and go."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.errors import Refused
from hpcbuild.finish import MANIFEST, Manifest, read_manifest
from hpcbuild.install.naming import Layout, module_folder, module_name
from hpcbuild.install.permissions import Permissions, check_writable
from hpcbuild.install.rendering import Format, check_templates, render

# The stamp is outside the templates. It marks a file as ours to replace or remove.
_STAMP = "hpcbuild-module-1"
_OPENING = {"lua": "--", "tcl": "#%Module1.0\n#"}
_STAMP_LINE = re.compile(rf'^(?:--|#) {_STAMP} (".*")$'.encode(), re.MULTILINE)
# The first two separate the entries of search paths, and the loader expands the rest.
_UNFIT_FOR_SEARCH_PATHS = re.compile(r"[:;\x00-\x1f]|\$\{?(ORIGIN|LIB|PLATFORM)\b")


@dataclass(frozen=True)
class ModuleOptions:
    root: Path
    format: Format = "lua"
    layout: Layout = "flat"
    requires: tuple[str, ...] = ()  # modules to load first, such as the site's CUDA and cuDNN
    templates: Path | None = None


def check_module(prefix: Path, options: ModuleOptions) -> None:
    """Refuse, before a long build, what publish_module would refuse after it."""
    prefix, root = prefix.resolve(), options.root.resolve()
    if root.is_relative_to(prefix):
        raise Refused(f"The module root {root} is inside the prefix.", "Keep the two apart.")
    check_writable(root)
    _check_search_path(prefix)
    if options.templates:
        check_templates(options.templates, options.format)


def module_text(prefix: Path, options: ModuleOptions) -> str:
    prefix = prefix.resolve()
    manifest = read_manifest(prefix)
    _check_search_path(prefix)
    body = render(prefix, manifest, options.format, options.requires, options.templates)
    return f"{_OPENING[options.format]} {_STAMP} {json.dumps(str(prefix))}\n{body}"


def publish_module(prefix: Path, options: ModuleOptions, permissions: Permissions) -> Path:
    """Write the install's module file, and take away any that describes what it held before."""
    prefix = prefix.resolve()
    check_module(prefix, options)
    text = module_text(prefix, options)
    path = _path_for(read_manifest(prefix), options)
    if os.path.lexists(path):
        _keep_other_install_loadable(path, prefix, permissions)
    permissions.write_text(path, text)
    for other in modules_of(prefix, options.root):
        if other != path and (other.suffix == ".lua") == (options.format == "lua"):
            other.unlink(missing_ok=True)
    return path


def modules_of(prefix: Path, root: Path) -> list[Path]:
    return [path for path, target in published_modules(root) if target == prefix.resolve()]


def published_modules(root: Path) -> Iterator[tuple[Path, Path]]:
    """Each module file under `root` that hpcbuild wrote, with its prefix."""
    for pattern in ("*/*", "Core/*/*", "cuda/*/*/*"):
        for path in sorted(root.resolve().glob(pattern)):
            if path.suffix != ".partial" and (prefix := _prefix_in(path)):
                yield path, prefix


def withdraw_modules(prefix: Path, root: Path) -> None:
    for path in modules_of(prefix, root):
        path.unlink()
        with suppress(OSError):  # other variants are left
            path.parent.rmdir()


def _path_for(manifest: Manifest, options: ModuleOptions) -> Path:
    suffix = ".lua" if options.format == "lua" else ""
    folder = options.root.resolve() / module_folder(manifest, options.layout)
    return folder / f"{module_name(manifest)}{suffix}"


def _keep_other_install_loadable(path: Path, prefix: Path, permissions: Permissions) -> None:
    """The plain name goes to the newest install. The one before gets a hidden name."""
    other = _prefix_in(path)
    if other is None:
        raise Refused(
            f"{path} is not a module file that hpcbuild wrote.",
            "Move it away, or choose another module root.",
        )
    if other != prefix and (other / MANIFEST).exists():
        stem = path.name.removesuffix(".lua")
        hidden = f".{stem}-{read_manifest(other).identity[:8]}{path.name.removeprefix(stem)}"
        permissions.write_text(path.with_name(hidden), os.fsdecode(path.read_bytes()))


def _prefix_in(path: Path) -> Path | None:
    if path.is_file() and not path.is_symlink():
        with suppress(OSError, ValueError), path.open("rb") as stream:
            if stamp := _STAMP_LINE.search(stream.readline() + stream.readline()):
                return Path(json.loads(stamp[1]))
    return None


def _check_search_path(prefix: Path) -> None:
    if found := _UNFIT_FOR_SEARCH_PATHS.search(str(prefix)):
        raise Refused(
            f"A search path cannot hold {prefix}, because of its {found[0]!r}.",
            "Choose a prefix without it.",
        )
