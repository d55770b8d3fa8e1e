"""What a build of ONNX Runtime costs, for the expected time in its plan."""

import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path

RECIPE = Path(__file__).parents[1]
SMALL_FILES = 35  # of C++ that no batch holds
OTHER_SECONDS = 40  # unpacking, CMake, linking and the gate


def jobs(version: str, options: Mapping[str, object]) -> Iterator[tuple[str, float, str]]:
    """Give each job's name, its seconds and the job that it waits for."""
    file = RECIPE / "batches" / f"{version}.txt"
    if not file.is_file() or str(options.get("unity")) == "False":
        return
    tables = runpy.run_path(str(RECIPE / "cmake/jobs.py"))
    architectures = options.get("cuda_architectures")
    wanted = tables["Architectures"].parse(architectures or "none")
    for batch in tables["read_batches"](file).values():
        is_off = batch.option and str(options.get(batch.option, "none")) in ("False", "none")
        if is_off or (batch.target.endswith("_cuda") and not architectures):
            continue
        if not batch.name.endswith(".cu"):
            yield batch.name, batch.seconds[0], ""
        for job in tables["device_jobs"](batch, wanted):
            yield job.output, job.seconds, job.inputs[-1] if job.inputs else ""
    yield from ((f"small-{n}", tables["SMALL_FILE_SECONDS"], "") for n in range(SMALL_FILES))
    yield "the rest", OTHER_SECONDS, "all"
