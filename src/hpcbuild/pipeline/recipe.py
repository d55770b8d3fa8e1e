"""A recipe folder, and what its package.yml says about the package."""

import bisect
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, StringConstraints

from hpcbuild import sources
from hpcbuild.cuda import CudaChoice
from hpcbuild.datafile import Section, read_yaml
from hpcbuild.errors import Refused
from hpcbuild.files import fingerprint, sha256_of
from hpcbuild.finish import PREBUILT
from hpcbuild.hooks import HOOKS, load_hook, recipe_folders
from hpcbuild.toolchain import ToolchainChoice
from hpcbuild.versions import Version

VERSION_IN_A_PATH = re.compile(r"(?<=/)(\d+(?:\.\d+)+)(?:/|\.\w+$)")
# A plan counts what the first two say, and no compile reads the rest.
NOT_COMPILED = ("package.yml", "conandata.yml", HOOKS, PREBUILT, "test_package")

Number = Annotated[str, StringConstraints(pattern=r"^[0-9]+(\.[0-9]+)*$")]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Needs(Section):
    cuda: Number = "0"
    cudnn: int = 0
    architecture: int = 0
    last_architecture: int | None = None


class Feature(Section):
    """A part of a package that only some CUDA builds can have."""

    name: str
    needs: Needs
    option: str | None = None
    job_memory_gb: float = 0

    def lacks(self, cuda: CudaChoice) -> str | None:
        """Say what this CUDA would need to be, or None if it can have the feature."""
        if cuda.version < Version.parse(self.needs.cuda):
            return f"CUDA {self.needs.cuda} or later"
        if cuda.cudnn_major < self.needs.cudnn:
            return f"cuDNN {self.needs.cudnn} or later"
        first, last = self.needs.architecture, self.needs.last_architecture
        if not any(first <= each <= (last or each) for each in cuda.architectures):
            return f"sm_{first} to sm_{last}" if last else f"sm_{first} or later"
        return None


class CudaNotice(Section):
    """What the users of a CUDA build should know, if its CUDA is below `cuda_below`."""

    text: str
    cuda_below: Number = "999"


class Release(Section):
    """What holds for one version alone."""

    gcc: Number = "0"
    cuda_host_gcc: Number = "0"
    cmake: Number = "0"
    cxx_standard: int = 0
    cuda_from: Number = "0"
    cuda_below: Number = "999"
    cudnn: tuple[int, ...] = ()  # the major versions that serve, if not all do
    python_from: Literal["none"] | Number = "0"
    features: tuple[Feature, ...] = ()
    notices: tuple[str, ...] = ()
    cuda_notices: tuple[CudaNotice, ...] = ()

    def notices_for(self, cuda: CudaChoice | None) -> tuple[str, ...]:
        return self.notices + tuple(
            notice.text
            for notice in self.cuda_notices
            if cuda and cuda.version < Version.parse(notice.cuda_below)
        )

    def obstacle(
        self, cuda: CudaChoice | None, tools: ToolchainChoice, pythons: tuple[str, ...]
    ) -> tuple[str, str] | None:
        """Say what this release needs and would not get, and how else to get that."""
        if pythons and self.python_from == "none":
            return "to be built without Python", "Leave out --python"
        if pythons and (oldest := min(map(Version.parse, pythons))) < Version.parse(
            self.python_from
        ):
            return f"Python {self.python_from} or later, not {oldest}", "Ask for a later Python"
        language = f" for C++{self.cxx_standard}" if self.cxx_standard else ""
        if tools.gcc_version < Version.parse(self.gcc):
            lack = f"GCC {self.gcc}{language}, and {tools.name} has {tools.gcc_version}"
            return lack, "Load a newer GCC, or use --toolchain manylinux2014"
        if tools.cmake_version < Version.parse(self.cmake):
            return f"CMake {self.cmake}, not {tools.cmake_version}", "Use a later hpcbuild"
        if not cuda:
            return None
        if cuda.version < Version.parse(self.cuda_from):
            return f"CUDA {self.cuda_from} or later, not {cuda.version}", "Ask for a later CUDA"
        if cuda.version >= Version.parse(self.cuda_below):
            return f"a CUDA before {self.cuda_below}, not {cuda.version}", "Ask for an earlier CUDA"
        if self.cudnn and cuda.cudnn_major not in self.cudnn:
            lack = f"cuDNN {' or '.join(map(str, self.cudnn))}, not {cuda.cudnn_major}"
            return lack, "Point --cudnn-home at such a cuDNN"
        if tools.cuda_host_gcc_version < Version.parse(self.cuda_host_gcc):
            lack = f"GCC {self.cuda_host_gcc} behind nvcc{language}, and {tools.name} has"
            lack += f" {tools.cuda_host_gcc_version} for CUDA {cuda.version}"
            return lack, "Ask for a later CUDA or another --toolchain"
        return None


class DiskNeeds(Section):
    cpu: float = 0.1
    cuda: float = 0.1


class SpackExternal(Section):
    """One of Spack's own packages, for which an install can stand."""

    name: str
    variants: tuple[str, ...] = ()  # "cuda" and "cuda_arch" get the install's values
    folder: str = ""  # in the install, which is laid out as Spack's prefix is


class PackageFile(Section):
    format_version: int = Field(ge=1, le=1)
    description: str
    homepage: str
    license: str
    default_version: str
    # "compiles": needs the toolkit. "follows": only differs with a CUDA dependency.
    cuda: Literal["compiles", "follows", "none"] = "none"
    python: bool = False  # its conanfile has the option `python`, which --python sets
    requires: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    features: tuple[Feature, ...] = ()
    limits: dict[str, Release] = {}
    # By the newest release that is known of a series. Each says what has changed since the last.
    unpinned: dict[Number, Release] = {}
    variables: dict[Variable, str] = {}
    short_name: str = ""  # with its version, in the label of a package that needs it
    spack_name: str = ""
    spack_external: SpackExternal | None = None
    easybuild_name: str = ""
    disk_gb: DiskNeeds = DiskNeeds()
    job_memory_gb: float = Field(0.5, gt=0)


class Recipe(PackageFile):
    name: str
    folder: Path
    is_prebuilt: bool = False  # it lays out a binary that the package's makers publish

    def prebuilt(self) -> Recipe:
        """Find the recipe of that kind, which lies in this one's folder and shares its hooks."""
        if not (self.folder / PREBUILT / "package.yml").is_file():
            raise Refused(f"{self.folder} has no {PREBUILT}/ recipe.", "Build it from source.")
        found = _load(self.folder / PREBUILT, self.name)
        return found.model_copy(update={"is_prebuilt": True})

    @property
    def sources_hook(self) -> ModuleType | None:
        return load_hook(self.folder / HOOKS, "sources")

    @property
    def pinned_versions(self) -> tuple[str, ...]:
        return sources.pinned_versions(self.folder / "conandata.yml")

    def release(self, version: str) -> Release:
        if version in self.limits or not self.unpinned:
            return self.limits.get(version) or Release()
        release, series = Release(), Version.parse(version).series
        for newest in sorted(self.unpinned, key=Version.parse):
            if Version.parse(newest).series <= series:
                changes = self.unpinned[newest]
                changed = {key: getattr(changes, key) for key in changes.model_fields_set}
                release = release.model_copy(update=changed)
        is_known = Version.parse(newest).series >= series
        return release if is_known else release.model_copy(update={"notices": ()})

    def pins(self, version: str) -> tuple[sources.SourcePin, ...]:
        """List the sources that are known before any is fetched, the package's own first."""
        hook = self.sources_hook
        if not (hook and self.unpinned) or version in self.pinned_versions:
            return sources.load_pins(self.folder / "conandata.yml", version)
        asked, oldest = Version.parse(version), min(map(Version.parse, self.unpinned))
        nearest = f"The nearest is {self._nearest_first(version)[0]}."
        if asked.series < oldest.series:
            raise Refused(f"{self.name} is built from {oldest.series} on, not {asked}.", nearest)
        if len(asked) != len(oldest) or str(asked) != version:
            raise Refused(f"{version!r} is not how {self.name} names a release.", nearest)
        return sources.parse_pins(hook.own_sources(version), f"{self.folder / HOOKS}/sources.py")

    def version_of(self, own_source: Path) -> str | None:
        """Read which version a user's copy of the package's source is, if the recipe can."""
        if not (hook := self.sources_hook):
            return None
        stored = sources.fetch_source(given_source(self.name), offline=True, local=own_source)
        found: str | None = hook.version_in(read_source(stored, tuple(hook.files_to_read())))
        return found

    def fingerprint(self, version: str) -> str:
        """Hash what the compile of one version can read, less the pins."""
        return _compiled_content(self.folder, version)

    def hooks_fingerprint(self) -> str:
        hashes = recipe_hashes(self.folder.parent if self.is_prebuilt else self.folder)
        return fingerprint({name: hashes[name] for name in hashes if name.startswith(f"{HOOKS}/")})

    def check_limits(
        self,
        version: str,
        cuda: CudaChoice | None,
        tools: ToolchainChoice,
        pythons: tuple[str, ...],
    ) -> None:
        """Refuse what this version cannot be built with, and name the nearest one that can."""
        if obstacle := self.release(version).obstacle(cuda, tools, pythons):
            lack, fix = obstacle
            others = self._nearest_first(version) if self.unpinned else list(self.limits)[::-1]
            for other in others:
                if not self.release(other).obstacle(cuda, tools, pythons):
                    fix += f", or else take {self.name} {other}"
                    break
            raise Refused(f"{self.name} {version} needs {lack}.", f"{fix}.")

    def _nearest_first(self, version: str) -> list[str]:
        known = sorted({*self.pinned_versions, *self.unpinned}, key=Version.parse)
        place = bisect.bisect_left(known, Version.parse(version), key=Version.parse)
        return sorted(known, key=lambda each: abs(known.index(each) - place))


def given_source(name: str) -> sources.SourcePin:
    """Stand for a source of which nothing is known but that the user has a copy."""
    return sources.SourcePin(name, "", "", origins=())


read_source = functools.cache(sources.read_files)  # each call is a pass through a large archive


def find_recipe(name: str, extra_dirs: tuple[Path, ...] = ()) -> Recipe:
    folders = recipe_folders(extra_dirs)
    for folder in folders:
        if folder.name == name:
            return _load(folder.resolve(), name)
    known = ", ".join(sorted({folder.name for folder in folders}))
    raise Refused(f"There is no recipe named {name!r}.", f"Choose one of: {known}.")


def recipe_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a recipe's files, those behind links included, but no git history or bytecode."""
    if folder.resolve() in above:
        raise Refused(f"The link {folder} leads to a folder that holds it.", "Point it elsewhere.")
    for path in sorted(folder.iterdir()):
        if path.name in (".git", "__pycache__"):
            continue
        if path.is_dir():
            yield from recipe_files(path, (*above, folder.resolve()))
        elif path.is_file():
            yield path


@functools.cache
def recipe_hashes(folder: Path) -> dict[str, str]:
    return {str(path.relative_to(folder)): sha256_of(path) for path in recipe_files(folder)}


@functools.cache
def _load(folder: Path, name: str) -> Recipe:
    file = read_yaml(folder / "package.yml").check(PackageFile, "See docs/recipes.md.")
    return Recipe.model_construct(name=name, folder=folder, **dict(file))


@functools.cache
def _conandata(folder: Path) -> dict[str, Any]:
    return dict(yaml.load((folder / "conandata.yml").read_bytes(), yaml.CBaseLoader))


def other_conandata(folder: Path, version: str) -> dict[str, object]:
    """Pick what conandata.yml holds for `version` besides pins, such as Conan's `patches`."""
    data = _conandata(folder)
    others = data["sources"].keys() - {version}
    own = {
        key: {name: value[name] for name in value.keys() - others}
        if isinstance(value, dict)
        else value
        for key, value in data.items()
    }
    return {key: value for key, value in own.items() if value and key not in ("format", "sources")}


def release_files(folder: Path, version: str) -> dict[str, str]:
    """Hash the recipe's files, but not those that are named for another of its releases."""
    others = _conandata(folder)["sources"].keys() - {version}
    return {
        name: checksum
        for name, checksum in recipe_hashes(folder).items()
        if others.isdisjoint(VERSION_IN_A_PATH.findall(f"/{name}"))
    }


@functools.cache
def _compiled_content(folder: Path, version: str) -> str:
    files = release_files(folder, version)
    compiled = {name: files[name] for name in files if Path(name).parts[0] not in NOT_COMPILED}
    return fingerprint([compiled, other_conandata(folder, version)])
