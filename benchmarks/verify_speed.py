"""Time `hpcbuild verify` beside `auditwheel show`, and on trees of growing size.

    python benchmarks/verify_speed.py [--work DIR] [--auditwheel PROGRAM] [--runs N] [--json]

Needs pip, gcc and auditwheel. Times are CPU seconds of the whole command, start-up included,
and each is the least of its runs, so use at least two.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WHEELS = ["onnxruntime==1.16.3", "numpy==1.26.4", "scipy==1.11.4", "onnxruntime-gpu==1.18.1"]
TREE_SIZES = (1_250, 2_500, 5_000, 10_000)
# For each library of a tree, the one that it needs.
SHAPES = {"chain": lambda index: index - 1, "branches": lambda index: index // 2}
VERIFY = [sys.executable, "-m", "hpcbuild", "verify", "--glibc-max", "2.28"]


def measure(command, runs):
    seconds, megabytes = [], []
    for _ in range(runs):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed")
        seconds.append(usage.ru_utime + usage.ru_stime)
        megabytes.append(usage.ru_maxrss / 1024)
    return {"cpu_s": round(min(seconds), 3), "peak_mb": round(max(megabytes))}


def download(requirement, work):
    folder = work / requirement
    if not any(folder.glob("*.whl")):
        platforms = ["--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64"]
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--python-version=3.11"]
        subprocess.run([*pip, *platforms, "--dest", folder, requirement], check=True)
    return next(folder.glob("*.whl"))


def time_wheel(wheel, auditwheel, runs):
    ours, theirs = measure([*VERIFY, wheel], runs), measure([auditwheel, "show", wheel], runs)
    return {
        "wheel": " ".join(wheel.name.split("-")[:2]),
        "size_mb": round(wheel.stat().st_size / 1e6),
        "verify_cpu_s": ours["cpu_s"],
        "auditwheel_cpu_s": theirs["cpu_s"],
        "speed_up": round(theirs["cpu_s"] / ours["cpu_s"], 1),
    }


def time_provider(wheel, scratch, runs):
    with zipfile.ZipFile(wheel) as archive:
        path = Path(archive.extract("onnxruntime/capi/libonnxruntime_providers_cuda.so", scratch))
    timing = measure([*VERIFY, "--cuda", "11.8", "--cuda-arch", "80", path], runs)
    return {"provider_mb": round(path.stat().st_size / 1e6)} | timing


def library_template(scratch):
    """lib_AAAAA.so, which needs lib_BBBBB.so. Renamed copies save 10,000 runs of the linker."""
    sources = {"BBBBB": "int f_BBBBB() { return 0; }"}
    sources["AAAAA"] = "int f_BBBBB(), getpid(); int f_AAAAA() { return f_BBBBB() + getpid(); }"
    built = []
    for name, source in sources.items():
        path = scratch / f"lib_{name}.so"
        link = ["-shared", "-fPIC", "-s", f"-Wl,-soname,{path.name},-rpath,$ORIGIN", *built]
        command = ["gcc", "-o", path, "-x", "c", "-", "-x", "none", *link]
        subprocess.run(command, input=source, text=True, check=True)
        built.append(path)
    return built[-1].read_bytes()


def time_tree(shape, size, template, scratch, runs):
    folder = scratch / "tree"
    folder.mkdir()
    for index in range(size):
        needed = max(SHAPES[shape](index), 0)
        content = template.replace(b"AAAAA", b"%05d" % index).replace(b"BBBBB", b"%05d" % needed)
        (folder / f"lib_{index:05}.so").write_bytes(content)
    timing = measure([*VERIFY, folder], runs)
    shutil.rmtree(folder)
    each = round(1000 * timing["cpu_s"] / size, 3)
    return {"shape": shape, "libraries": size} | timing | {"ms_each": each}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, help="keep the downloads here")
    parser.add_argument("--auditwheel", default="auditwheel")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not shutil.which(options.auditwheel):
        parser.error("install auditwheel, or name it with --auditwheel")

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # Both tools run from bytecode, as they do after `pip install`.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        wheels = [download(requirement, options.work or scratch) for requirement in WHEELS]
        template = library_template(scratch)
        results = {
            "wheels": [time_wheel(wheel, options.auditwheel, options.runs) for wheel in wheels],
            "provider": [time_provider(wheels[-1], scratch, options.runs)],
            "trees": [
                time_tree(shape, size, template, scratch, options.runs)
                for shape in SHAPES
                for size in TREE_SIZES
            ],
        }
    if options.json:
        print(json.dumps(results, indent=2))
        return
    for rows in results.values():
        for cells in (rows[0].keys(), *(row.values() for row in rows)):
            print("".join(f"{cell!s:<24}" for cell in cells).rstrip())
        print()


if __name__ == "__main__":
    main()
