"""The long jobs of a batched build, and what each costs.

    jobs.py BATCHES.txt ARCHITECTURES FILE.cu...

prints a CMake call for each job that those files need for those GPUs.
"""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HEADER = re.compile(r"^([\w-]+) (\S+) ([\d+]+)((?: \w+=\S+)*)$", re.MULTILINE)
DEVICE_FOLDER = "device"
FIRST_BATCH = "re2.cc"  # speed_up.cmake starts it before all others
UNLISTED_SECONDS = (10, 3, 3)
SMALL_FILE_SECONDS = 1.6  # of C++ that no batch holds
TINY_FILE_SECONDS = 0.05  # of C or assembly
JOIN_SECONDS = 0.25
LINK_SECONDS = 1


@dataclass(frozen=True)
class Batch:
    """A header in the file of batches, which explains the fields."""

    target: str
    name: str
    seconds: tuple[int, ...]
    gpus: range = range(1000)
    source: int | None = None
    older: float = 1
    option: str | None = None


@dataclass(frozen=True)
class Architectures:
    machine_code: tuple[int, ...]
    ptx: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "Architectures":
        """Read CMake's list, such as 80-real;90-real;90-virtual, or none."""
        entries = [entry.partition("-") for entry in text.split(";") if entry != "none"]
        return cls(
            tuple(sorted({int(number) for number, _, kind in entries if kind != "virtual"})),
            tuple(sorted({int(number) for number, _, kind in entries if kind != "real"})),
        )


@dataclass(frozen=True)
class Job:
    output: str  # from the build folder
    seconds: float
    inputs: tuple[str, ...] = ()  # the last is the last to be ready
    arguments: tuple[str, ...] = ()  # for nvcc_steps.py


def read_batches(file: Path) -> dict[str, Batch]:
    batches = {}
    for target, name, seconds, rest in HEADER.findall(file.read_text()):
        fields = dict(word.split("=") for word in rest.split())
        first, last = fields.get("gpus", "0-").split("-")
        batches[name] = Batch(
            target,
            name,
            tuple(map(int, seconds.split("+"))),
            range(int(first), int(last or 999) + 1),
            int(fields["source"]) if "source" in fields else None,
            float(fields.get("older", 1)),
            fields.get("option"),
        )
    return batches


def device_jobs(batch: Batch, wanted: Architectures) -> list[Job]:
    """List the jobs that make a .cu file's object, which is the last. None if it serves no GPU."""
    machine_code = [each for each in wanted.machine_code if each in batch.gpus]
    # PTX is for later GPUs, so the last one that a file serves needs none beside its machine code.
    ptx = [each for each in wanted.ptx if each in batch.gpus]
    ptx = [each for each in ptx if each != batch.gpus[-1] or each not in machine_code]
    if not batch.name.endswith(".cu") or not (machine_code or ptx):
        return []

    folder = f"{DEVICE_FOLDER}/{batch.name}"
    ptx_seconds, cubin_seconds, host_seconds = batch.seconds
    source = {each: min(each, batch.source or each) for each in [*machine_code, *ptx]}
    ptx_file = {each: f"{folder}/compute_{source[each]}.tar" for each in source}
    cubin = {each: f"{folder}/sm_{each}.cubin" for each in machine_code}
    share = {each: batch.older if each < (batch.source or 0) else 1 for each in source}
    host, newest = f"{folder}/host.o", ptx_file[max(source)]
    images = [f"elf:{each}:{cubin[each]}" for each in machine_code]
    images += [f"ptx:{each}:{ptx_file[each]}" for each in ptx]
    cicc = [
        Job(ptx_file[each], ptx_seconds * share[each], (), ("ptx", str(virtual)))
        for virtual, each in {source[each]: each for each in source}.items()
    ]
    ptxas = [
        Job(cubin[n], cubin_seconds * share[n], (ptx_file[n],), ("cubin", str(n), ptx_file[n]))
        for n in machine_code
    ]
    parts = (*(ptx_file[each] for each in ptx), host, *cubin.values())
    return [
        *cicc,
        *ptxas,
        Job(host, host_seconds, (newest,), ("host", newest)),
        Job(f"{folder}/{batch.name}.o", JOIN_SECONDS, parts, ("join", host, *images)),
    ]


def print_calls(batches: dict[str, Batch], wanted: Architectures, files: Sequence[str]) -> None:
    for file in files:
        name = Path(file).name
        # Two unlisted files may have one name.
        unlisted = Batch("", "-".join(Path(file).parts[-4:]), UNLISTED_SECONDS)
        for job in device_jobs(batches.get(name, unlisted), wanted):
            words = [file, job.output, round(job.seconds), ";".join(job.inputs), *job.arguments]
            print(f"hpcbuild_device_job({' '.join(f'[=[{word}]=]' for word in words)})")


if __name__ == "__main__":
    print_calls(read_batches(Path(sys.argv[1])), Architectures.parse(sys.argv[2]), sys.argv[3:])
