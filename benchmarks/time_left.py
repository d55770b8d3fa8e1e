"""Run an hpcbuild command on a terminal, and compare the time left on its bar with the truth.

    time_left.py ort --cuda 12.6 --glibc-max 2.26

The truth is the time to the bar's last step. It is read each second from a tenth of the way in.
"""

import json
import os
import pty
import re
import sys
import time

BAR = re.compile(rb"of \d+ steps(?:, about ([\d.]+) (s|min) left)?")
GOAL = 0.3
STEP_S = 5  # the bar rounds to this, and shows no less


def main() -> None:
    drawn: list[float] = []
    readings: list[tuple[float, float]] = []

    def read(terminal: int) -> bytes:
        text = os.read(terminal, 65536)
        for number, unit in BAR.findall(text):
            drawn.append(time.monotonic())
            if number:
                readings.append((drawn[-1], float(number) * (60 if unit == b"min" else 1)))
        return text

    if pty.spawn([sys.executable, "-m", "hpcbuild", *sys.argv[1:]], read):
        sys.exit("The command failed.")
    if len(readings) < 2:
        sys.exit("The command compiled nothing. Give it an empty HPCBUILD_HOME, or another GPU.")
    start, end = drawn[0], drawn[-1]
    pairs = [(shown, end - at) for at, shown in readings if at - start >= (end - start) / 10]
    ratios = [shown / truth for shown, truth in pairs if truth >= STEP_S / GOAL]
    results = {
        "compile_s": round(end - start),
        "share_with_no_time": round((readings[0][0] - start) / (end - start), 2),
        "readings": len(pairs),
        "off_by_over_30_percent": sum(abs(a - b) > max(GOAL * b, STEP_S) for a, b in pairs),
        "lowest_ratio": round(min(ratios, default=1), 2),
        "highest_ratio": round(max(ratios, default=1), 2),
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
