"""Load a package and put it to work, under a chosen loader.

What a package needs beyond loading is in its recipe's hooks/loadtest.py: see docs/recipes.md.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from types import ModuleType

from hpcbuild import process
from hpcbuild.elf import read_elf
from hpcbuild.errors import CheckFailed, Refused, ToolFailed
from hpcbuild.files import walk
from hpcbuild.finish import PREBUILT, Manifest, own_binaries, read_manifest
from hpcbuild.finish.edits import patchelf, set_run_path
from hpcbuild.finish.tree import PYTHON_PATH, add_soname_links, is_extension_module, site_packages
from hpcbuild.hooks import HOOKS, find_hooks, load_hook
from hpcbuild.paths import RECIPES
from hpcbuild.toolchain import Runtime, Toolchain, find_python, host_runtime

CARRIED = PurePosixPath("share/hpcbuild/hooks")  # a site's hooks, for nodes that lack its recipes
SOURCES = Path(__file__).parent
PROBES = PurePosixPath("libexec/hpcbuild")
TIMEOUT_SECONDS = 1800  # a driver that has to compile PTX takes many minutes

# Loaded first under an old loader, so that a run path to a system folder cannot bring newer ones.
ERA_LIBRARIES = ("libm.so.6", "librt.so.1", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")


@dataclass(frozen=True)
class Launcher:
    """Runs a package's programs under one loader."""

    root: Path
    runtime: Runtime
    driver_stub: Path | None = None  # a stand-in for libcuda.so.1, where the gate has one
    needs_driver: bool = False  # others compiled it, so its GPU code may not load without one
    # By version, the words that start an interpreter which has NumPy.
    pythons: Mapping[str, Sequence[str | Path]] = field(default_factory=dict)
    preload: tuple[Path, ...] = ()  # what a probe loads first
    env: Mapping[str, str] = field(default_factory=dict)

    def run(self, program: str, arguments: Sequence[str | Path] = (), *, doing: str = "") -> str:
        """Run a program of the package and return its output. A failure raises CheckFailed."""
        command = [*self.loader, self.root / program, *arguments]
        try:
            return process.run(command, env=self.environment, timeout=TIMEOUT_SECONDS)
        except ToolFailed as error:
            raise CheckFailed(
                f"{doing or program} failed under {self.runtime.description}. {error.cause}",
                "`hpcbuild verify` on the package explains a missing library, version or symbol.",
            ) from error

    def probe(self, name: str, arguments: Sequence[str | Path], *, doing: str) -> str:
        """Run a probe that begins with probe.h's `start`."""
        first: list[str | Path] = [*_era_libraries(self.runtime), *self.preload]
        return self.run(f"{PROBES}/{name}", [*first, "--", *arguments], doing=doing)

    def python(self, version: str, script: str, *arguments: str) -> str:
        """Run a script that can import the package, and has `sys`. It writes no bytecode."""
        program, *options = self.pythons[version]
        start = f"import sys; sys.path.insert(0, {str(self.root / PYTHON_PATH)!r})\n"
        words = [*options, "-B", "-c", start + script, *arguments]
        launcher = replace(self, runtime=replace(self.runtime, loader=None))  # it names its own
        if "-I" not in options:  # a site's own Python often needs LD_LIBRARY_PATH to start
            launcher = launcher.as_in_a_job()
        return launcher.run(str(program), words, doing=f"Python {version}")

    def with_env(self, **variables: str) -> Launcher:
        return replace(self, env={**self.env, **variables})

    def as_in_a_job(self) -> Launcher:
        """Keep LD_LIBRARY_PATH, by which containers and some clusters find the driver."""
        return self.with_env(LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", ""))

    @property
    def loader(self) -> list[str | Path]:
        """Give the words to put before a program."""
        if not self.runtime.loader:
            return []
        folders = ":".join(map(str, self.runtime.library_dirs))
        return [self.runtime.loader, "--inhibit-cache", "--library-path", folders]

    @property
    def environment(self) -> dict[str, str]:
        """Drop LD_LIBRARY_PATH and LD_PRELOAD, which could cover for the package's run paths."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
        return kept | {"LD_BIND_NOW": "1", "LC_ALL": "C"} | dict(self.env)


def compile_probe(source: Path, root: Path, toolchain: Toolchain, *flags: str | Path) -> None:
    """Compile a C file into the package's folder of probes. It may include "probe.h"."""
    root = root.absolute()
    (root / PROBES).mkdir(parents=True, exist_ok=True)
    command = toolchain.command(
        toolchain.cc,
        *toolchain.compile_flags,
        "-fPIC",  # glibc 2.17's loader, run by hand, botches a PIE's copy relocations
        *("-std=gnu99", "-O1", "-I", SOURCES, source, "-o", root / PROBES / source.stem, *flags),
        *toolchain.link_flags,
        *("-Wl,--no-as-needed", "-lpthread", "-ldl"),
        binds=(root, SOURCES, source.parent),
    )
    process.run(command, env=toolchain.env)


def python_under(runtime: Runtime, interpreter: Path, folder: Path) -> Path:
    """Make a copy of a pinned Python in `folder` that starts under that loader.

    glibc 2.17's loader crashes on such a program if it is given as an argument.
    """
    if not runtime.loader:
        return interpreter
    copy = folder / "bin" / interpreter.name
    copy.parent.mkdir(parents=True)
    (folder / "lib").symlink_to(interpreter.parents[1] / "lib")
    shutil.copy(interpreter, copy)
    patchelf(copy, "--set-interpreter", str(runtime.loader))
    set_run_path(read_elf(copy), [*map(str, runtime.library_dirs), "$ORIGIN/../lib"])
    patchelf(copy, *(word for name in _era_libraries(runtime) for word in ("--add-needed", name)))
    return copy


def add_load_tests(root: Path, toolchain: Toolchain, recipe_dirs: Iterable[Path] = ()) -> None:
    """Put into `root` all that its tests need on another node. `finish_tree` comes after this."""
    for binary in own_binaries(root):  # so that a hook finds the same names now as later
        add_soname_links(binary)
    compile_probe(SOURCES / "probe-load.c", root, toolchain)
    for hook in reversed(find_hooks("loadtest", recipe_dirs)):  # so that a site's files win
        folder = Path(str(hook.__file__)).parent
        if not (hasattr(hook, "applies") and hasattr(hook, "check")):
            raise Refused(f"{hook.__file__} must define applies and check.", "See docs/recipes.md.")
        if hook.applies(root):
            if hasattr(hook, "prepare"):
                hook.prepare(root, toolchain)
            if not folder.is_relative_to(RECIPES):
                _carry(folder, root / CARRIED / folder.parent.name)


def check_install(prefix: Path, *, gpu: bool = False, python: bool = False) -> list[str]:
    """Test an install under this host's loader, and list what passed. This writes nothing there."""
    manifest = _read_whole(prefix)
    is_prebuilt = manifest.toolchain.get("name") == PREBUILT
    found = {version: find_python(version) for version in manifest.pythons if python}
    pythons = {version: [program] for version, program in found.items() if program}
    passed = run_load_tests(
        prefix, host_runtime(), gpu=gpu, needs_driver=is_prebuilt, pythons=pythons
    )
    lacking = (version for version in found if version not in pythons)
    return passed + [f"NOT RUN: PATH has no python{version} with NumPy." for version in lacking]


def check_model(
    prefix: Path, model: Path, *, gpu: bool, shapes: Mapping[str, Sequence[int]]
) -> list[str]:
    """Run a user's model through an install, and describe the run. `shapes` are its inputs'."""
    _read_whole(prefix)
    hooks = _hooks_for(prefix.absolute())
    launcher = Launcher(prefix.absolute(), host_runtime(), env=_variables_of(hooks))
    for hook in hooks:
        if hasattr(hook, "check_model") and hook.applies(launcher.root):
            chosen = launcher.as_in_a_job() if gpu else launcher
            return list(hook.check_model(chosen, model, gpu, shapes))
    raise Refused(f"{prefix} holds nothing that runs models.", "Leave out --model.")


def run_load_tests(
    root: Path,
    runtime: Runtime,
    *,
    gpu: bool = False,
    driver_stub: Path | None = None,
    needs_driver: bool = False,
    pythons: Mapping[str, Sequence[str | Path]] | None = None,
) -> list[str]:
    """List the tests that passed. The first that fails raises CheckFailed."""
    launcher = Launcher(root.absolute(), runtime, driver_stub, needs_driver, pythons or {})
    hooks = _hooks_for(launcher.root)
    launcher = launcher.with_env(**_variables_of(hooks))
    passed = list(_load_libraries(launcher, hooks))
    hooks = [hook for hook in hooks if hook.applies(launcher.root)]
    passed += _run_each(hooks, "check", launcher)
    if gpu:
        on_gpu = _run_each(hooks, "check_gpu", launcher.as_in_a_job())
        if not on_gpu:
            raise CheckFailed(f"{root} has no test for a GPU.", "Leave out --gpu.")
        passed += on_gpu
    return list(dict.fromkeys(passed))


def _variables_of(hooks: Iterable[ModuleType]) -> dict[str, str]:
    """Collect what hooks set for all that is run: even loading a library runs its code."""
    return {name: text for hook in hooks for name, text in getattr(hook, "ENVIRONMENT", {}).items()}


def _read_whole(prefix: Path) -> Manifest:
    """Read the manifest, and require its files: the tests are chosen by what is there."""
    manifest = read_manifest(prefix)
    if lost := [name for name in manifest.files | manifest.links if not (prefix / name).exists()]:
        raise CheckFailed(f"{prefix} has lost {', '.join(lost)}.", "Install the package again.")
    return manifest


def _era_libraries(runtime: Runtime) -> list[str]:
    folders = runtime.library_dirs if runtime.loader else ()
    return [each for each in ERA_LIBRARIES if any((path / each).exists() for path in folders)]


def _carry(folder: Path, destination: Path) -> None:
    for path in walk(folder):
        if path.is_file() and path.suffix != ".pyc":
            copy = destination / path.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)


def _hooks_for(root: Path) -> list[ModuleType]:
    """Load the hooks that come with hpcbuild, and then those that the package carries."""
    carried = sorted(root.glob(f"{CARRIED}/*"))
    if carried:
        sys.dont_write_bytecode = True  # an install holds only what its manifest lists
    folders = [*sorted(RECIPES.glob(f"*/{HOOKS}")), *carried]
    return [hook for folder in folders if (hook := load_hook(folder, "loadtest"))]


def _run_each(hooks: list[ModuleType], name: str, launcher: Launcher) -> list[str]:
    tests = [getattr(hook, name) for hook in hooks if hasattr(hook, name)]
    return [line for test in tests for line in test(launcher) or ()]


def _load_libraries(launcher: Launcher, hooks: list[ModuleType]) -> Iterator[str]:
    """Load each in a process of its own, so that none is helped by one that came before."""
    for binary in own_binaries(launcher.root):
        is_plugin = any(hook.is_plugin(binary) for hook in hooks if hasattr(hook, "is_plugin"))
        name = binary.path.relative_to(launcher.root)
        if is_extension_module(binary.path):
            yield from _import_module(launcher, binary.path)
        elif binary.kind == "library" and not is_plugin:
            launcher.probe("probe-load", [binary.path], doing=f"Loading {name}")
            yield f"{name} loads with every symbol bound"


def _import_module(launcher: Launcher, module: Path) -> Iterator[str]:
    """Import an extension module, which needs an interpreter's symbols to load."""
    for version, folder in site_packages(launcher.root).items():
        if version in launcher.pythons and module.is_relative_to(folder):
            name = ".".join([*module.parent.relative_to(folder).parts, module.name.split(".")[0]])
            launcher.python(version, "__import__(sys.argv[1])", name)
            yield f"Python {version} imports {name}"
