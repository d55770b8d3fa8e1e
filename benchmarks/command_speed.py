"""Time each command that compiles nothing, beside `conan --version` in the same run.

Give it the options of a build that is in the package cache, such as
`--cuda none --glibc-max 2.26`. It installs that in a temporary folder, and uses it as the input.
Times are wall seconds with start-up, and each is the least of its runs.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import combinations, islice
from pathlib import Path

import yaml

from hpcbuild.process import run

HPCBUILD = [sys.executable, "-m", "hpcbuild"]
PEER = [sys.executable, "-m", "conans.conan", "--version"]
CUDA_RELEASES = [f"11.{minor}" for minor in range(2, 9)] + ["12.0", "12.1", "12.2"]
ARCHITECTURES = ("50", "52", "60", "61", "70", "75", "80", "86")


def site_file(folder: Path, variants: int) -> Path:
    sets = (",".join(each) for size in range(1, 9) for each in combinations(ARCHITECTURES, size))
    entry = {
        "package": "onnxruntime",
        "cuda": CUDA_RELEASES,
        "cuda_arch": list(islice(sets, variants // len(CUDA_RELEASES))),
    }
    site = {"install_root": "apps", "module_root": "modules", "host": "sles15.2", "matrix": [entry]}
    file = folder / f"site-{variants}.yaml"
    file.write_text(yaml.dump(site))
    return file


def commands(build: list[str], scratch: Path) -> dict[str, Sequence[str | Path]]:
    prefix = scratch / "install"
    install = ["ort", *build, "--no-tarball", "--prefix", prefix]
    return {
        "--help": ["--help"],
        "ort --help": ["ort", "--help"],
        "ort --dry-run": [*install, "--dry-run"],
        "redisai --dry-run": ["redisai", *build, "--dry-run"],
        "ort, up to date": install,
        "prebuilt --url-only": ["prebuilt", "--ort-version=1.21.0", "--cuda=none", "--url-only"],
        "verify": ["verify", prefix],
        "test": ["test", prefix],
        "module": ["module", prefix],
        "doctor": ["doctor"],
        "cache info": ["cache", "info"],
        "site schema": ["site", "schema"],
        "site list": ["site", "list", site_file(scratch, 200)],
        **{
            f"site plan, {variants} variants": ["site", "plan", site_file(scratch, variants)]
            for variants in (10, 200, 2000)
        },
    }


def least_seconds(command: Sequence[str | Path], runs: int) -> float:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        run(command)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options, build = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        # Both tools run from bytecode, as they do after `pip install`.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{name}/bytecode"
        peer = least_seconds(PEER, options.runs)
        results = {"conan --version": {"seconds": round(peer, 2), "times_conan": 1.0}}
        for label, words in commands(build, Path(name)).items():
            seconds = least_seconds([*HPCBUILD, *words], options.runs)
            results[label] = {"seconds": round(seconds, 2), "times_conan": round(seconds / peer, 1)}
    text = yaml.dump(results, sort_keys=False, default_flow_style=None)
    print(json.dumps(results, indent=2) if options.json else text)


if __name__ == "__main__":
    main()
