"""Turn a build's output into a line of progress: objects done and time left."""

import re
import sys
import time
from pathlib import PurePath

from hpcbuild.console import note

NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] .*?(\S+)$")
COST = re.compile(r"-- hpcbuild-cost (\S+) (\d+)$")
UNLISTED_COST = 1.0
LOG_INTERVAL_S = 60
# An object that arrives this much sooner than its cost came from the cache.
CACHED_SPEEDUP = 200


class Progress:
    """A recipe may announce what its long jobs cost, which makes the estimate a fair one."""

    def __init__(self) -> None:
        self._costs: dict[str, float] = {}
        self._compiled_cost = 0.0
        self._started = self._last_step = self._last_shown = time.monotonic()
        self._is_terminal = sys.stderr.isatty()

    def read(self, line: str) -> None:
        now = time.monotonic()
        if announced := COST.match(line):
            self._costs[announced[1]] = float(announced[2])
            self._started = self._last_step = now
        elif step := NINJA_STEP.match(line):
            cost = self._costs.pop(PurePath(step[3]).stem, UNLISTED_COST)
            if (now - self._last_step) * CACHED_SPEEDUP > cost:
                self._compiled_cost += cost
            self._last_step = now
            if self._is_terminal or now - self._last_shown >= LOG_INTERVAL_S:
                self._last_shown = now
                self._show(self._describe(int(step[1]), int(step[2]), now))

    def close(self) -> None:
        if self._is_terminal:
            self._show("")

    def _describe(self, done: int, total: int, now: float) -> str:
        text = f"  {done} of {total} objects"
        if not self._compiled_cost:
            return text
        unlisted = max(total - done - len(self._costs), 0)
        cost_left = sum(self._costs.values()) + unlisted * UNLISTED_COST
        minutes = cost_left * (now - self._started) / self._compiled_cost / 60
        return f"{text}, about {max(round(minutes), 1)} min left"

    def _show(self, text: str) -> None:
        if self._is_terminal:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            note(text)
