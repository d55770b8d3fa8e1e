"""Measure a build from outside: its time and memory, in all and for each of Ninja's jobs."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import psutil

TICK_S = 0.5
# CMake's own trials are part of configuring.
OUTPUT = re.compile(r" (?:-o |--output=)(?!\S*cmTC_)(\S+)")


@dataclass
class Job:
    seconds: float = 0  # of CPU, by sampling: right on average even for jobs shorter than a tick
    peak_mb: int = 0


@dataclass
class Usage:
    key: str  # what was built, so that a stale record is not taken for a current one
    is_complete: bool = False
    cpu_s: float = 0
    wall_s: float = 0
    outside_ninja_s: float = 0
    peak_mb: int = 0  # of all processes together
    jobs: dict[str, Job] = field(default_factory=dict)

    def save(self, file: Path) -> None:
        draft = file.with_suffix(".part")
        draft.write_text(json.dumps(asdict(self), indent=1))
        draft.replace(file)

    @classmethod
    def load(cls, file: Path, key: str) -> Usage:
        record = json.loads(file.read_text()) if file.exists() else {}
        if record.get("key") != key:
            return cls(key)
        return cls(**record | {"jobs": {name: Job(**job) for name, job in record["jobs"].items()}})


def watch(
    command: Sequence[str | Path],
    env: Mapping[str, str],
    log: Path,
    earlier: Usage,
    checkpoint: Callable[[Usage], None] = lambda usage: None,
) -> Usage:
    """`earlier` with this command's use added. A checkpoint counts finished jobs alone."""
    usage = deepcopy(earlier)
    with log.open("a") as output:
        process = psutil.Popen(command, env=env, stdout=output, stderr=subprocess.STDOUT)
    running: dict[str, Job] = {}
    start, cpu_s = time.monotonic(), 0.0
    while True:
        time.sleep(TICK_S)
        has_ended, status, resources = os.wait4(process.pid, os.WNOHANG)
        usage.wall_s = earlier.wall_s + time.monotonic() - start
        if has_ended:
            break
        cpu_s_now, total_mb, jobs_mb = _sample(process)
        spent, cpu_s = cpu_s_now - cpu_s, cpu_s_now
        usage.peak_mb = max(usage.peak_mb, total_mb)
        usage.outside_ninja_s += 0 if jobs_mb else spent
        for name, megabytes in jobs_mb.items():
            job = running.setdefault(name, Job())
            job.seconds += spent / len(jobs_mb)
            job.peak_mb = max(job.peak_mb, megabytes)
        if finished := running.keys() - jobs_mb.keys():
            usage.jobs |= {name: running.pop(name) for name in finished}
            checkpoint(replace(usage, cpu_s=usage.cpu_s + sum(process.cpu_times()[:4])))
    if status:
        sys.exit(f"{Path(command[0]).name} failed; the log is {log}")
    usage.jobs |= running
    usage.cpu_s += resources.ru_utime + resources.ru_stime
    return usage


def _sample(root: psutil.Process) -> tuple[float, int, dict[str, int]]:
    """Give the whole tree's CPU seconds and resident megabytes, and each job's megabytes."""
    cpu_s, total = 0.0, 0
    jobs: dict[str, int] = {}
    job_of: dict[int, str | None] = {}
    ninjas = set()
    for process in [root, *root.children(recursive=True)]:  # parents come first
        with suppress(psutil.NoSuchProcess), process.oneshot():
            job = job_of.get(process.ppid())
            if process.name() == "ninja":
                ninjas.add(process.pid)
            elif process.ppid() in ninjas:
                output = OUTPUT.search(" ".join(process.cmdline()))
                job = output and output[1]
            job_of[process.pid] = job
            cpu_s += sum(process.cpu_times()[:4])  # with those of its finished children
            megabytes = process.memory_info().rss >> 20
            total += megabytes
            if job:
                jobs[job] = jobs.get(job, 0) + megabytes
    return cpu_s, total, jobs
