"""Run the model through ONNX Runtime: on the CPU, on a GPU, and where CUDA has to fail."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from hpcbuild.elf import read_elf
from hpcbuild.errors import CheckFailed
from hpcbuild.loadtest import model
from hpcbuild.loadtest.probes import Launcher, ort_home

CORE = "lib/libonnxruntime.so"
CUDA_PROVIDER = "lib/libonnxruntime_providers_cuda.so"
CUDA_ENTRY = "OrtSessionOptionsAppendExecutionProvider_CUDA"
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
GPU_FIX = "Run this where `nvidia-smi` lists a GPU that the package has code for."


@dataclass(frozen=True)
class Answer:
    """What probe-onnxruntime said."""

    version: str
    is_provider_loaded: bool
    cudnn_parts: tuple[str, ...]
    output: tuple[float, ...]
    ran_on: frozenset[str]  # the execution providers in the profile
    error: str


def core(root: Path) -> Path:
    return ort_home(root) / CORE


def has_cuda(root: Path) -> bool:
    return core(root).exists() and CUDA_ENTRY in read_elf(core(root)).exports


def check_cpu(launcher: Launcher) -> list[str]:
    answer = _ask(launcher, "cpu", "Running a model on the CPU")
    _require_right(answer, "cpu")
    return [f"ONNX Runtime {answer.version} gives the right answer on the CPU"]


def check_gpu(launcher: Launcher) -> list[str]:
    try:
        answer = _ask(launcher.as_in_a_job(), "cuda", "Running a model on the GPU")
    except CheckFailed as crash:  # as Microsoft's provider does where there is no driver
        raise CheckFailed(crash.cause, GPU_FIX) from crash
    _require_right(answer, "cuda")
    return [f"ONNX Runtime {answer.version} gives the right answer on the GPU, for every node"]


def check_without_gpu(launcher: Launcher) -> list[str]:
    """The provider and all of cuDNN load, and asking for CUDA is an ordinary error."""
    situation = "with the stub driver" if launcher.driver else "with no GPU"
    hidden = replace(launcher, env={"CUDA_VISIBLE_DEVICES": ""})
    answer = _ask(hidden, "cuda", f"Asking for CUDA {situation}")
    if not answer.is_provider_loaded:
        raise CheckFailed(
            f"ONNX Runtime did not load {CUDA_PROVIDER} {situation}: "
            + (answer.error or "it took one from outside the package."),
            "CUDA and cuDNN must still be where they were when the package was installed.",
        )
    if not answer.error:
        raise CheckFailed(f"Asking for CUDA {situation} gave no error, so it ran on the CPU.")
    passed = ["the CUDA provider loads with every symbol bound"]
    if answer.cudnn_parts:
        passed.append(f"cuDNN's {len(answer.cudnn_parts)} sub-libraries load")
    return [*passed, f"asking for CUDA {situation} is an error and no abort: {_gist(answer.error)}"]


def _require_right(answer: Answer, device: str) -> None:
    where = "GPU" if device == "cuda" else "CPU"
    if answer.error:
        fix = GPU_FIX if device == "cuda" else ""
        raise CheckFailed(f"The model did not run on the {where}: {answer.error}", fix)
    if answer.ran_on != {PROVIDERS[device]}:
        ran_on = ", ".join(sorted(answer.ran_on)) or "no provider"
        raise CheckFailed(
            f"The model did not run on the {where} alone: its profile shows {ran_on}."
        )
    if not model.is_right(answer.output):
        raise CheckFailed(
            f"The model gave {list(answer.output)} on the {where}, not {model.expected_output()}."
        )


def _ask(launcher: Launcher, device: str, doing: str) -> Answer:
    with tempfile.TemporaryDirectory(prefix="hpcbuild-test-") as scratch:
        path = Path(scratch, "model.onnx")
        path.write_bytes(model.model_bytes())
        numbers = map(str, (model.INPUT_SHAPE[-1], *model.INPUT))
        arguments = [device, str(core(launcher.root)), str(path), *numbers]
        return _parse(launcher.run("probe-onnxruntime", arguments, doing=doing))


def _parse(text: str) -> Answer:
    head, _, error = text.partition("\nerror: ")  # it comes last, and may have several lines
    lines = [line.partition(": ")[::2] for line in head.splitlines()]
    said = dict(lines)
    events = json.loads(Path(said["profile"]).read_bytes()) if "profile" in said else []
    return Answer(
        version=said.get("version", ""),
        is_provider_loaded="provider" in said,
        cudnn_parts=tuple(value for key, value in lines if key == "cudnn"),
        output=tuple(map(float, said.get("output", "").split())),
        ran_on=frozenset(filter(None, (event.get("args", {}).get("provider") for event in events))),
        error=error.strip(),
    )


def _gist(error: str) -> str:
    """Upstream's message is mostly file names and C++ signatures."""
    return error[max(0, error.find("CUDA failure")) :].splitlines()[0].partition(" ; ")[0]
