"""What a build would take with more jobs, worked out from the jobs of a measured one."""

import heapq
from collections.abc import Iterable

from building.watch import Job, Usage


def estimate(usage: Usage, slots: int, *, longest_first: bool) -> dict[str, float]:
    """It takes each job to be as fast as it was, and to hold its peak memory throughout."""
    objects = [job for name, job in usage.jobs.items() if name.endswith(".o")]
    links = [job.seconds for name, job in usage.jobs.items() if not name.endswith(".o")]
    if longest_first:
        objects.sort(key=lambda job: -job.seconds)
    compiling_s, peak_mb = schedule(objects, slots)
    return {
        "wall_s": round(usage.outside_ninja_s + compiling_s + max(links)),
        "peak_gb": round(peak_mb / 1024),
        "busy_share": round(sum(job.seconds for job in objects) / slots / compiling_s, 2),
    }


def schedule(jobs: Iterable[Job], slots: int) -> tuple[float, int]:
    """When the last job ends, and the most memory at once, if each takes the first free slot."""
    running: list[tuple[float, int]] = []
    now, peak_mb = 0.0, 0
    for job in jobs:
        if len(running) == slots:
            now, _ = heapq.heappop(running)
        heapq.heappush(running, (now + job.seconds, job.peak_mb))
        peak_mb = max(peak_mb, sum(megabytes for _, megabytes in running))
    return max(running)[0], peak_mb
