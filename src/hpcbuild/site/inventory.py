"""What a site's install root holds, and taking installs out of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.console import note
from hpcbuild.datafile import did_you_mean
from hpcbuild.errors import Refused
from hpcbuild.finish import MANIFEST, Manifest, changed_files, foreign_files
from hpcbuild.install import (
    check_prefix,
    is_install,
    own_modules,
    recover,
    sound_manifest,
    uninstall,
    withdraw_modules,
)
from hpcbuild.pipeline import SITE_PREFIX
from hpcbuild.site.claims import other_sites, own_claim
from hpcbuild.site.loading import Site
from hpcbuild.site.model import SiteFile

SHORTEST_HASH = 6


@dataclass(frozen=True)
class Install:
    prefix: Path
    manifest: Manifest | None  # None where it is damaged
    module: str | None

    @property
    def identity(self) -> str:
        return self.manifest.identity if self.manifest else ""

    def problems(self) -> dict[str, list[str]]:
        """Read every file, and name those that are changed or foreign."""
        if self.manifest is None:
            return {"changed": [str(MANIFEST)], "foreign": []}
        return {
            "changed": changed_files(self.prefix, self.manifest),
            "foreign": foreign_files(self.prefix, self.manifest),
        }

    def answers_to(self, name: str) -> bool:
        names = {self.prefix.name, str(self.prefix), self.module}
        if self.manifest:
            names |= {self.manifest.package, f"{self.manifest.package}/{self.manifest.version}"}
        is_hash = len(name) >= SHORTEST_HASH and self.identity.startswith(name)
        return is_hash or name.rstrip("/") in names

    def needs(self, other: Install) -> bool:
        needed = self.manifest.dependencies if self.manifest else ()
        return any(each.identity == other.identity for each in needed)


def loaded_as(module: Path) -> str:
    """Give the name that a user types after `module load`."""
    return f"{module.parent.name}/{module.name.removesuffix('.lua')}"


def installs(file: SiteFile) -> list[Install]:
    root = file.install_root.resolve()
    recover(root)
    modules = {
        prefix: loaded_as(paths[-1])
        for prefix, paths in own_modules(file.module_root).items()
        if paths
    }
    return [
        Install(prefix, sound_manifest(prefix), modules.get(prefix))
        for prefix in sorted(root.glob("*"))
        if SITE_PREFIX.fullmatch(prefix.name) and not prefix.is_symlink()
        if prefix in modules or is_install(prefix)
    ]


def find_install(file: SiteFile, site_file: Path, name: str) -> Install:
    present = installs(file)
    matches = [each for each in present if each.answers_to(name)]
    if len(matches) > 1:
        choices = ", ".join(each.prefix.name for each in matches)
        raise Refused(f"{name} names {len(matches)} installs.", f"Choose from: {choices}.")
    if not matches:
        fix = did_you_mean(name, [each.prefix.name for each in present]) if present else ""
        raise Refused(f"{file.install_root} has no install named {name}.", fix)
    if (other := other_sites(file, site_file).get(matches[0].identity)) and other.exists():
        raise Refused(
            f"{other} asks for {matches[0].prefix.name}.",
            "Take it out of that file, and run `hpcbuild site build` on that file first.",
        )
    return matches[0]


def unused_installs(site: Site) -> list[Install]:
    """Find those that the site file asked for and no longer does, once it is all in service."""
    if lacking := [each.name for each in site.variants if not each.state().is_in_service]:
        raise Refused(
            f"{lacking[0]} is not installed yet, so users may still need an earlier install.",
            "Run `hpcbuild site build` first, or name the installs to remove.",
        )
    wanted = {variant.prefix for variant in site.variants}
    own, others = set(own_claim(site).ever), other_sites(site.file, site.path)
    unused = []
    for each in (each for each in installs(site.file) if each.prefix not in wanted):
        if each.identity in others:
            note(f"{each.prefix.name} stays: {others[each.identity]} asks for it.")
        elif each.identity not in own:
            note(f"{each.prefix.name} stays: it may be another site file's. Name it to remove it.")
        else:
            unused.append(each)
    return unused


def remove_installs(file: SiteFile, chosen: Sequence[Install]) -> None:
    """Remove all of them, or with a refusal none."""
    prefixes = {each.prefix for each in chosen}
    staying = [each for each in installs(file) if each.prefix not in prefixes]
    for install in chosen:
        check_prefix(install.prefix)
        has_successor = any(each.identity == install.identity for each in staying)
        if not has_successor and (users := [e.prefix.name for e in staying if e.needs(install)]):
            raise Refused(
                f"{install.prefix.name} is needed by {', '.join(users)}.",
                "Remove those first, or name them too.",
            )
    for prefix in prefixes:
        withdraw_modules(prefix, file.module_root)  # first, so that nobody loads half a package
    for prefix in prefixes:
        uninstall(prefix)
