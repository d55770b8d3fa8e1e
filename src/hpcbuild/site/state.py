"""How far each variant of a site has come."""

from enum import StrEnum
from pathlib import Path

from hpcbuild.build import has_inputs, is_cached
from hpcbuild.finish import MANIFEST
from hpcbuild.install import published_modules
from hpcbuild.site.loading import Site, Variant


class State(StrEnum):
    INSTALLED = "installed"
    NO_MODULE = "no module"  # such as one that waits for its GPU test
    CACHED = "cached"
    TO_BUILD = "to build"
    MISSING = "missing"  # to build, from inputs that are not fetched yet


def states(site: Site) -> dict[str, State]:
    """By the variant's name."""
    with_module = modules_by_prefix(site.file.module_root)

    def state(variant: Variant) -> State:
        if (variant.prefix / MANIFEST).is_file():
            return State.INSTALLED if variant.prefix in with_module else State.NO_MODULE
        if is_cached(variant.plan, site.file.binary_cache):
            return State.CACHED
        return State.TO_BUILD if has_inputs(variant.plan) else State.MISSING

    return {variant.name: state(variant) for variant in site.variants}


def modules_by_prefix(root: Path) -> dict[Path, Path]:
    return {prefix: module for module, prefix in published_modules(root)}


def loaded_as(module: Path) -> str:
    """What a user types after `module load`."""
    return f"{module.parent.name}/{module.name.removesuffix('.lua')}"
