"""How long a compile will take: before it starts, and from its output while it runs."""

import heapq
import math
import re
import sys
import threading
import time
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, Self

from hpcbuild import console
from hpcbuild.hooks import HOOKS, load_hook
from hpcbuild.pipeline.pace import last_pace, remember_pace
from hpcbuild.pipeline.plan import Plan
from hpcbuild.pipeline.workspace import choose_jobs

NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] .*?(\S+)$")
COST = re.compile(r"-- hpcbuild-cost (\S+) (\d+(?:\.\d+)?)(?: (\S+))?$")
TICK_S = 1
LOG_INTERVAL_S = 60
BAR_WIDTH = 30
# Until a build has run for about this long, the last build's pace counts for more than its own.
SETTLING_S = 2
TELLING_S = 60  # the pace of a shorter build is not remembered


class Job(NamedTuple):
    name: str
    seconds: float
    after: str = ""  # a job that must end first, or "all"


class Reading(NamedTuple):
    """What was known when the last step ended."""

    done: int
    total: int
    whole_s: float
    next_share: float  # of the whole time, when the next step should end
    elapsed_s: float = 0
    pace: float | None = None  # if the recipe gave costs


def expected_seconds(plan: Plan, asked_jobs: int | None) -> int | None:
    """Estimate the compile with empty caches, over the recipes that have a hooks/cost.py."""
    total = 0.0
    for each in plan.walk():
        hook = load_hook(each.recipe.folder / HOOKS, "cost")
        jobs = [Job(*job) for job in hook.jobs(each.version, each.options)] if hook else []
        jobs.sort(key=lambda job: (job.after == "all", -job.seconds))
        slots = choose_jobs(asked_jobs, each.job_memory_gb).heavy
        total += max(end_times(jobs, slots).values(), default=0) * (last_pace(each.package) or 1)
    return round(total) or None


def end_times(jobs: Iterable[Job], slots: int) -> dict[str, float]:
    """Say when each job ends, if a free slot takes the first that is ready, as in Ninja."""
    named = {job.name: job for job in jobs}
    # A job is as urgent as the first one that waits for it.
    names = dict.fromkeys(name for job in named.values() for name in (job.after, job.name))
    waiting = [named[name] for name in names if name in named]
    free, ends = [0.0] * slots, dict[str, float]()

    def start(job: Job) -> float:
        if job.after == "all":
            return max(free) if all(each.after == "all" for each in waiting) else math.inf
        return max(free[0], ends.get(job.after, math.inf if job.after in named else 0))

    while waiting:
        job = next((each for each in waiting if start(each) == free[0]), None)
        job = job or min(waiting, key=start)
        ends[job.name] = min(start(job), max(free)) + job.seconds  # even if jobs wait in a ring
        heapq.heapreplace(free, ends[job.name])
        waiting.remove(job)
    return ends


def describe_time(seconds: float) -> str:
    if seconds < 115:
        return f"about {max(round(seconds / 5), 1) * 5} s"
    step = 30 if seconds < 600 else 60
    return f"about {round(seconds / step) * step / 60:g} min"


class Progress:
    """Shows the steps done and the time left: as a bar on a terminal, else as a line each minute.

    A recipe may announce the jobs that it has yet to run, in the order in which they will start.
    Without that, every step counts alike.
    """

    def __init__(self, package: str, slots: int) -> None:
        self._package = package
        self._slots = slots
        self._last_pace = last_pace(package)
        self._jobs: dict[str, Job] = {}
        self._finished: dict[str, float] = {}
        self._reading: Reading | None = None
        self._started = self._last_shown = time.monotonic()
        self._has_bar = sys.stderr.isatty() and not console.verbose
        self._closed = threading.Event()
        self._clock = threading.Thread(target=self._count_down)

    def __enter__(self) -> Self:
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._clock.join()
        if (reading := self._reading) and reading.pace and reading.elapsed_s >= TELLING_S:
            remember_pace(self._package, reading.pace)
        if self._has_bar:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def read(self, line: str) -> None:
        now = time.monotonic()
        if announced := COST.match(line):
            self._jobs[announced[1]] = Job(announced[1], float(announced[2]), announced[3] or "")
            self._started = now
            self._reading = self._read_by_costs(now)
        elif (step := NINJA_STEP.match(line)) and not self._jobs:
            if done := int(step[1]):
                total = int(step[2])
                whole_s = (now - self._started) * total / done
                self._reading = Reading(done, total, whole_s, min((done + 1) / total, 1))
        elif step and (job := self._jobs.get(step[3])):
            self._finished[job.name] = job.seconds
            self._reading = self._read_by_costs(now)

    def show(self) -> None:
        if not (reading := self._reading):
            return
        now = time.monotonic()
        elapsed = now - self._started
        # A step that is late shows that the pace is slower than it seemed.
        left = max(reading.whole_s, elapsed / reading.next_share) - elapsed
        text = f"{reading.done} of {reading.total} steps"
        knows_pace = reading.done or self._last_pace
        if knows_pace and reading.done < reading.total:
            text += f", {describe_time(left)} left"
        if self._has_bar:
            filled = round(BAR_WIDTH * elapsed / (elapsed + left or 1)) if knows_pace else 0
            bar = ("#" * filled).ljust(BAR_WIDTH, ".")
            print(f"\r  [{bar}] {text}\x1b[K", end="", file=sys.stderr, flush=True)
        elif now - self._last_shown >= LOG_INTERVAL_S:
            self._last_shown = now
            console.note(f"  {text}")

    def _count_down(self) -> None:
        while not self._closed.wait(TICK_S):  # a step can take minutes
            self.show()

    def _read_by_costs(self, now: float) -> Reading:
        """Find the moment in the schedule at which as much had been finished, and scale the rest.

        Unlike a sum of the finished jobs, this allows for those that are under way.
        """
        ends = end_times(self._jobs.values(), self._slots)
        order = sorted(ends, key=ends.__getitem__)
        finished = sum(self._finished.values())
        gaps = [
            abs(so_far - finished) for so_far in accumulate(self._jobs[n].seconds for n in order)
        ]
        moments = [ends[name] for name in order]
        ahead = moments[gaps.index(min(gaps)) :] if self._finished else [0, *moments]
        elapsed = now - self._started
        pace = (elapsed + SETTLING_S * (self._last_pace or 1)) / (ahead[0] + SETTLING_S)
        whole_s = elapsed + (ahead[-1] - ahead[0]) * pace
        next_share = (ahead[:2][-1] + SETTLING_S) / (ahead[-1] + SETTLING_S)
        return Reading(len(self._finished), len(self._jobs), whole_s, next_share, elapsed, pace)
