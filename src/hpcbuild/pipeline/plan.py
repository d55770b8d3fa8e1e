"""What the user asked for, and every decision of a build."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hpcbuild import sources, verify
from hpcbuild.cuda import CudaChoice
from hpcbuild.files import fingerprint
from hpcbuild.finish import PREBUILT
from hpcbuild.pipeline.recipe import Feature, Recipe, find_recipe
from hpcbuild.sources import SourcePin
from hpcbuild.toolchain import ToolchainChoice, parse_pythons

ORT = "onnxruntime"  # the package that the --ort-* options are named for


@dataclass(frozen=True)
class Request:
    """Options as they were typed. None takes the default."""

    package: str
    version: str | None = None
    cuda: str | None = None
    cuda_arch: str | None = None
    cuda_home: Path | None = None
    cudnn_home: Path | None = None
    cudnn_major: int | None = None
    cuda_modules: tuple[str, ...] = ()
    fetch_cuda: bool = False
    glibc_max: str | None = None
    host: str | None = None
    toolchain: str | None = None
    ort_version: str | None = None  # also where that package is only a dependency
    local_sources: Mapping[str, Path] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)  # by KEY or DEPENDENCY:KEY
    recipe_dirs: tuple[Path, ...] = ()
    unity: bool = True
    python: str | None = None
    ort_from: str = "source"
    download: SourcePin | None = None  # a published binary, in place of those that are pinned

    def recipe_for(self, package: str) -> Recipe:
        recipe = find_recipe(package, self.recipe_dirs)
        return recipe.prebuilt() if (package, self.ort_from) == (ORT, PREBUILT) else recipe

    def pythons_for(self, package: str) -> tuple[str, ...]:
        """List the versions of Python to build for. No install holds a dependency's."""
        return parse_pythons(self.python) if package == self.package else ()

    def options_for(self, package: str) -> dict[str, str]:
        named = ((*key.rpartition(":"), value) for key, value in self.options.items())
        return {
            key: {"true": "True", "false": "False"}.get(value.lower(), value)
            for owner, _, key, value in named
            if (owner.removesuffix("/*") or self.package) == package
        }


@dataclass(frozen=True)
class Plan:
    request: Request
    recipe: Recipe
    version: str
    target: verify.Target
    cuda: CudaChoice | None  # if it or a dependency uses CUDA
    toolchain: ToolchainChoice
    sources: tuple[SourcePin, ...]
    dependencies: tuple[Plan, ...]

    @property
    def package(self) -> str:
        return self.recipe.name

    @property
    def is_pinned(self) -> bool:
        """False if `sources` is only a start, and the first of them lists the rest."""
        return not self.recipe.unpinned or self.version in self.recipe.pinned_versions

    @property
    def has_prebuilt(self) -> bool:
        """True if others have compiled it or a dependency."""
        return any(each.recipe.is_prebuilt for each in self.walk())

    @property
    def variables(self) -> dict[str, str]:
        """For the module. Those of a published binary hold wherever it is carried."""
        recipes = [each.recipe for each in self.walk() if each.recipe.is_prebuilt or each is self]
        return {name: value for recipe in recipes for name, value in recipe.variables.items()}

    @property
    def local_sources(self) -> dict[str, Path]:
        given = self.request.local_sources
        return {pin.name: given[pin.name] for pin in self.sources if pin.name in given}

    @property
    def pythons(self) -> tuple[str, ...]:
        return self.request.pythons_for(self.package)

    @cached_property
    def label(self) -> str:
        """The name of the tarball and of the default prefix."""
        device = "cpu"
        if self.cuda:
            device = f"cuda{self.cuda.version}-sm{'_'.join(map(str, self.cuda.architectures))}"
        parts = [f"{self.package}-{self.version}"]
        parts += [d.recipe.short_name + d.version for d in self.dependencies if d.recipe.short_name]
        python = [f"py{'_'.join(self.pythons)}"] if self.pythons else []
        parts += [device, *python, *[PREBUILT] * self.has_prebuilt]
        return "-".join([*parts, f"glibc{self.target.glibc}", self.target.arch])

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.recipe.features + self.recipe.release(self.version).features

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(
            f"{feature.name} ({reason})"
            for plan in self.walk()
            for feature in plan.features
            if (reason := plan.why_left_out(feature))
        )

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(
            notice
            for plan in self.walk()
            for notice in plan.recipe.notices
            + plan.recipe.release(plan.version).notices_for(plan.cuda)
        )

    @property
    def asked_options(self) -> dict[str, str]:
        return self.request.options_for(self.package)

    @cached_property
    def options(self) -> dict[str, object]:
        """The Conan options of this package."""
        options: dict[str, object] = {}
        if not self.request.unity and (self.recipe.folder / "batches").is_dir():
            options["unity"] = False
        if self.cuda and self.recipe.cuda != "none":
            options["cuda"] = str(self.cuda.version)
            options |= {f.option: not self.why_left_out(f) for f in self.features if f.option}
        if self.cuda and self.recipe.cuda == "compiles":
            code = [f"{architecture}-real" for architecture in self.cuda.architectures]
            code += [f"{self.cuda.ptx}-virtual"] if self.cuda.ptx else []
            options["cuda_architectures"] = ";".join(code)
        if self.pythons:
            options["python"] = ",".join(self.pythons)
        return {**self.asked_options, **options}

    @property
    def job_memory_gb(self) -> float:
        built = [f for f in self.features if self.cuda and not self.why_left_out(f)]
        return max([self.recipe.job_memory_gb, *(feature.job_memory_gb for feature in built)])

    @cached_property
    def compile_inputs(self) -> dict[str, object]:
        """All that goes into the compile, as far as it is known without the toolkit."""
        local = self.request.local_sources
        return {
            "recipe": [self.package, self.version, self.recipe.fingerprint(self.version)],
            "sources": {
                pin.name: sources.local_checksum(local[pin.name])
                if pin.name in local
                else pin.fingerprint
                for pin in self.sources
            },
            "options": self.options,
            "toolchain": self.toolchain.identity,
            "cudnn": self.cuda and self.cuda.cudnn_major,
            "dependencies": [each.compile_identity for each in self.dependencies],
        }

    @cached_property
    def compile_identity(self) -> str:
        return fingerprint(self.compile_inputs)

    @cached_property
    def packaging(self) -> str:
        """A hash of what shapes the install and its module, but no compile."""
        recipe = self.recipe
        texts = [recipe.description, recipe.homepage, recipe.license, self.notices, self.left_out]
        names = [self.variables, self.toolchain.name]
        names += [self.label] * self.has_prebuilt  # whose GPUs no compile option names
        return fingerprint(
            [texts, names, [each.recipe.hooks_fingerprint() for each in self.walk()]]
        )

    @cached_property
    def identity(self) -> str:
        """A hash of the compile, the packaging, the host and the CUDA that was named."""
        homes = self.cuda and [self.cuda.home, self.cuda.cudnn_home]
        return fingerprint([self.compile_identity, self.packaging, self.target.describe(), homes])

    def needs(self, pin: SourcePin) -> bool:
        facts = {"cuda" if self.cuda else "cpu", "python" if self.pythons else "no-python"}
        return facts.union(f"python{each}" for each in self.pythons) >= set(pin.when.split())

    def why_left_out(self, feature: Feature) -> str | None:
        if self.cuda and (lack := feature.lacks(self.cuda)):
            return f"needs {lack}"
        return "switched off" if self.asked_options.get(str(feature.option)) == "False" else None

    def walk(self) -> Iterator[Plan]:
        """Yield each dependency once, before what needs it, and then this plan."""
        yield from {
            each.package: each for plan in self.dependencies for each in plan.walk()
        }.values()
        yield self

    def as_json(self) -> dict[str, Any]:
        return {
            "package": self.package,
            "version": self.version,
            "identity": self.identity,
            "label": self.label,
            "host": self.target.name,
            "glibc_max": str(self.target.glibc),
            "toolchain": self.toolchain.summary,
            "cuda": self.cuda
            and {
                "version": str(self.cuda.version),
                "cudnn": self.cuda.cudnn_major,
                "architectures": self.cuda.architectures,
                "ptx": self.cuda.ptx,
            },
            "python": self.pythons,
            "options": self.options,
            "left_out": self.left_out,
            "sources": {pin.name: pin.version for pin in self.sources},
            "dependencies": [each.as_json() for each in self.dependencies],
        }
