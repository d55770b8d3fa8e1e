"""Take what the compiler cache has, and then print the cost of each job that is left.

    announce.py BATCHES.txt ARCHITECTURES NINJA JOBS TARGET...

hpcbuild works out the time left from these lines. Run it in the build folder.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from jobs import (
    FIRST_BATCH,
    LINK_SECONDS,
    SMALL_FILE_SECONDS,
    TINY_FILE_SECONDS,
    Architectures,
    device_jobs,
    read_batches,
)

STEP = re.compile(r"^\[\d+/\d+\] (\w+) .*?(\S+)$", re.MULTILINE)


def take_cached(ninja: list[str], targets: list[str]) -> bool:
    """Build with no compiler behind ccache, and tell whether it had everything."""
    env = os.environ | {"CCACHE_PREFIX": "false"}
    return not subprocess.run([*ninja, "-k0", *targets], env=env, capture_output=True).returncode


def steps_left(ninja: list[str], targets: list[str]) -> list[tuple[str, str]]:
    """List the verb and the output of each."""
    # With its own file, Ninja's dry run would stop at the step that runs CMake again.
    shutil.copyfile("build.ninja", "dry-run.ninja")
    env = os.environ | {"NINJA_STATUS": "[%f/%t] "}
    command = [*ninja, "-n", "-f", "dry-run.ninja", *targets]
    return STEP.findall(subprocess.check_output(command, env=env, text=True))


def costs(
    steps: list[tuple[str, str]], file: Path, architectures: str
) -> Iterator[tuple[str, float, str]]:
    """Give each step's output, its seconds and the job that it waits for."""
    batches = read_batches(file)
    wanted = Architectures.parse(architectures)
    device = {job.output: job for each in batches.values() for job in device_jobs(each, wanted)}
    listed = re.findall(r"(\d+)\|([^;]+)", Path("long-jobs.txt").read_text())
    long_jobs = {Path(output).resolve(): int(seconds) for seconds, output in listed}
    for verb, output in steps:
        name, seconds = Path(output).stem, long_jobs.get(Path(output).resolve())
        if job := device.get(output):
            yield output, seconds or job.seconds, job.inputs[-1] if job.inputs else ""
        elif seconds:
            yield output, seconds, ""
        elif verb == "Building":
            is_tiny = name.endswith((".c", ".S"))
            yield output, TINY_FILE_SECONDS if is_tiny else SMALL_FILE_SECONDS, ""
        elif verb == "Linking" and ".so" in output and "_shared" not in output:
            yield output, LINK_SECONDS, "all"


def main(file: str, architectures: str, program: str, jobs: str, *targets: str) -> None:
    ninja = [program, f"-j{jobs}"]
    steps = steps_left(ninja, [*targets])
    # Every build starts with this job. If the cache lacks it, looking for the rest is a waste.
    first = [output for _, output in steps if Path(output).stem == FIRST_BATCH]
    if not first or take_cached(ninja, first):
        take_cached(ninja, [*targets])
        steps = steps_left(ninja, [*targets])
    left = list(costs(steps, Path(file), architectures))
    left.sort(key=lambda job: (job[0] not in first, job[2] == "all", -job[1]))  # as they will start
    for output, seconds, after in left:
        print(f"-- hpcbuild-cost {output} {seconds:g} {after}".rstrip())


if __name__ == "__main__":
    main(*sys.argv[1:])
