"""Run Conan, in a Conan home of its own and so that no compiler outlives hpcbuild."""

import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbuild.console import detail
from hpcbuild.errors import Refused, ToolFailed
from hpcbuild.pipeline.plan import Plan
from hpcbuild.pipeline.profile import CACHE_RECORD, compile_environment
from hpcbuild.pipeline.progress import Progress
from hpcbuild.process import run
from hpcbuild.toolchain import Toolchain

FIRST_ERROR = re.compile(
    r"\berror\b ?:|CMake Error|undefined reference|^nvcc fatal|^ERROR:|No space left|Killed signal"
)
SHOWN_LINES = 18  # CMake puts the reason this far below its error
# The watcher reads a pipe that only we hold open. However we end, even by SIGKILL, it wakes and
# stops the tool's whole process group. Conan alone would die and leave the compilers running.
WATCHED = """
exec 3<&0 </dev/null
(read _ <&3; kill -s TERM 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"""
# Conan's home is this run's own, so its database needs no locks, which Lustre may refuse.
START = (
    "-c",
    "import sqlite3, urllib.parse, conans.conan; connect = sqlite3.connect;"
    " sqlite3.connect = lambda path, **how:"
    " connect(f'file:{urllib.parse.quote(path)}?nolock=1', uri=True, **how);"
    " conans.conan.run()",
)


@dataclass(frozen=True)
class Conan:
    """Conan in a work folder that holds `recipe` and `profile`."""

    package: str
    work: Path
    toolchain: Toolchain
    log: Path
    binds: tuple[Path, ...] = ()  # what a container must see besides the work folder

    def create(self, version: str, dependencies: Sequence[Path], archive: Path, jobs: int) -> None:
        """Do what `conan create` does, in the work folder, and save the package as `archive`."""
        recipe = [str(self.work / "recipe"), f"--version={version}"]
        build = [*recipe, f"--profile:all={self.work / 'profile'}", "--no-remote"]
        for dependency in dependencies:
            self._run(["cache", "restore", str(dependency)])
        self._run(["source", *recipe])
        self._run(["build", *build], jobs)
        if (record := self.work / CACHE_RECORD).exists():
            with self.log.open("ab") as log:
                log.write(record.read_bytes())
        self._run(["export-pkg", *build, "--test-folder="])
        reference = f"{self.package}/{version}:*"
        self._run(["cache", "save", reference, "--no-source", f"--file={archive}"])

    def _run(self, words: list[str], jobs: int = 1) -> None:
        command = self.toolchain.python_command(*START, *words, binds=(self.work, *self.binds))
        env = compile_environment(self.work, self.toolchain)
        with self.log.open("a", buffering=1) as log, Progress(self.package, jobs) as progress:

            def on_line(line: str) -> None:
                log.write(line)
                detail(line)
                progress.read(line)

            on_line(f"$ conan {shlex.join(words)}\n")
            status = _run_watched(command, env, self.work, on_line)
        if status:
            raise ToolFailed(
                f"The build failed in `conan {words[0]}`:\n{first_error(self.log)}",
                f"The whole log is {self.log}. The next run goes on from here.",
            )


def make_conan_home(work: Path) -> None:
    """Give Conan a home with no remotes, for when it runs in `work`."""
    conan_home = work / "conan"
    conan_home.mkdir()
    (conan_home / "remotes.json").write_text('{"remotes": []}')
    (conan_home / "global.conf").write_text("core.gzip:compresslevel=1\n")
    # The nearest .conanrc wins over CONAN_HOME, so ours hides any in a parent folder.
    (work / ".conanrc").write_text(f"conan_home={conan_home}\n")


def check_options(plan: Plan) -> None:
    """Refuse an option or a value that a conanfile lacks. Conan would pass over the first."""
    for each in plan.walk():
        known = _declared_options(each.recipe.folder) if each.asked_options else {}
        for name, value in each.asked_options.items():
            if name not in known:
                fix = f"Its options are: {', '.join(known)}." if known else "It has no options."
                raise Refused(f"{each.package} has no option {name!r}.", fix)
            if not {"ANY", value} & set(known[name]):
                raise Refused(
                    f"The option {name} of {each.package} cannot be {value!r}.",
                    f"Choose one of: {', '.join(map(str, known[name]))}.",
                )


def first_error(log: Path) -> str:
    """Quote the first error with the lines that explain it, or else the end of the log."""
    lines = [line[:400] for line in log.read_text(errors="replace").splitlines()]
    for index, line in enumerate(lines):
        if FIRST_ERROR.search(line):
            return "\n".join(lines[index : index + SHOWN_LINES])
    return "\n".join(lines[-SHOWN_LINES:])


@functools.cache  # a site asks once for each variant
def _declared_options(recipe: Path) -> dict[str, list[str | None]]:
    with tempfile.TemporaryDirectory() as folder:
        make_conan_home(Path(folder))
        command = [sys.executable, "-I", *START, "inspect", "--format=json"]
        return dict(json.loads(run([*command, recipe], cwd=Path(folder)))["options_definitions"])


def _run_watched(
    command: Sequence[str | Path],
    env: Mapping[str, str],
    cwd: Path,
    on_line: Callable[[str], None],
) -> int:
    """Pass each line of the command's output to `on_line`, and return its exit code."""
    watched_end, our_end = os.pipe()
    with subprocess.Popen(
        ["/bin/sh", "-c", WATCHED, "hpcbuild-compile", *command],
        env=env,
        cwd=cwd,
        stdin=watched_end,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdout
        os.close(watched_end)
        try:
            for line in process.stdout:
                on_line(line)
            return process.wait()
        finally:
            os.close(our_end)
            process.stdout.read()  # it ends when the last of them has gone
