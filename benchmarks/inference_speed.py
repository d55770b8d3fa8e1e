"""Time CPU inference with an install, beside the library in Microsoft's wheel of that release.

Both run through the C API, in turns, and must give the same answers. A speed above 1 is faster
than Microsoft's. Needs pip, gcc and a route to Hugging Face.
"""

import argparse
import json
import statistics
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import yaml
from inference.models import gather_models
from verify_speed import download

from hpcbuild.finish import read_manifest
from hpcbuild.process import run

# Many short turns: a busy neighbour or an unlucky memory layout can halve the speed of any one.
SECONDS_A_TURN = 0.1


def microsoft_library(version: str, scratch: Path) -> Path:
    with zipfile.ZipFile(download(f"onnxruntime=={version}", scratch)) as wheel:
        return Path(wheel.extract(f"onnxruntime/capi/libonnxruntime.so.{version}", scratch))


def take_turn(timer: Path, library: Path, model: Path, threads: int) -> tuple[float, np.ndarray]:
    lines = run([timer, library, model, str(threads), str(SECONDS_A_TURN)]).split()
    return float(lines[0]), np.array(lines[1:], float)


def compare(
    timer: Path, ours: Path, theirs: Path, model: Path, threads: int, rounds: int
) -> dict[str, float]:
    our_times, their_times = [], []
    for _ in range(rounds):
        our_seconds, answer = take_turn(timer, ours, model, threads)
        their_seconds, wanted = take_turn(timer, theirs, model, threads)
        if not np.allclose(answer, wanted, rtol=1e-3, atol=1e-4):
            sys.exit(f"The two libraries give different answers for {model}.")
        our_times.append(our_seconds)
        their_times.append(their_seconds)
    return {
        "microsoft_ms": round(1000 * statistics.median(their_times), 4),
        "speed": round(float(np.median(np.divide(their_times, our_times))), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="an install from `hpcbuild ort`")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    prefix = options.prefix.resolve()
    version = read_manifest(prefix).version

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        timer, source = scratch / "time_model", Path(__file__).parent / "inference/time_model.c"
        run(["gcc", "-O2", f"-I{prefix / 'include'}", source, "-o", timer, "-ldl"])
        libraries = (prefix / "lib/libonnxruntime.so", microsoft_library(version, scratch))
        results = {
            label: {
                f"threads={threads}": compare(timer, *libraries, model, threads, options.rounds)
                for threads in options.threads
            }
            for label, model in gather_models(scratch).items()
        }
    print(json.dumps(results, indent=2) if options.json else yaml.dump(results, sort_keys=False))


if __name__ == "__main__":
    main()
