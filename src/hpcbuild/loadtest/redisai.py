"""Serve the model through Redis and RedisAI, and see that a GPU model never lands on the CPU."""

import os
import shutil
import tempfile
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from hpcbuild.errors import CheckFailed
from hpcbuild.loadtest import model
from hpcbuild.loadtest.onnxruntime import CUDA_PROVIDER, has_cuda
from hpcbuild.loadtest.probes import TIMEOUT_SECONDS, Launcher
from hpcbuild.loadtest.redis_server import ErrorReply, Server, redis_server

MODULE = "lib/redisai.so"
MODULE_ARGUMENTS = (
    *("MODEL_EXECUTION_TIMEOUT", str(TIMEOUT_SECONDS * 1000)),
    # Left to itself, ONNX Runtime pins threads to cores that a job may not use.
    *("INTRA_OP_PARALLELISM", "2", "INTER_OP_PARALLELISM", "1"),
)
# glibc then fills new memory, so an allocator's unset member crashes every time, and not by luck.
DIRTY_MEMORY = {"MALLOC_PERTURB_": "90", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def check(launcher: Launcher, *, gpu: bool) -> list[str]:
    passed = _check_cpu(launcher)
    if has_cuda(launcher.root):
        passed += _check_without_provider(launcher)
    if gpu:
        passed += _check_gpu(launcher)
    return passed


def _check_cpu(launcher: Launcher) -> list[str]:
    with _server(launcher, DIRTY_MEMORY | NO_GPU, "Serving a model with no GPU") as server:
        _require_right(server, "CPU")
        _require_refusal(server)
    return [
        "redis-server loads RedisAI, which gives the right answer on the CPU",
        "storing a GPU model with no GPU is an error",
    ]


def _check_without_provider(launcher: Launcher) -> list[str]:
    """As on a node that lacks CUDA. The libraries are opened through links that leave one out."""
    doing = "Serving a model with no CUDA provider"
    with tempfile.TemporaryDirectory(prefix="hpcbuild-test-") as scratch:
        left_out = shutil.ignore_patterns(Path(CUDA_PROVIDER).name)
        shutil.copytree(
            launcher.root / "lib", Path(scratch, "lib"), ignore=left_out, copy_function=os.symlink
        )
        with _server(launcher, NO_GPU, doing, module_root=Path(scratch)) as server:
            _require_right(server, "CPU")  # so the refusal is not for want of the backend
            _require_refusal(server)
    return ["storing a GPU model is an error where the CUDA provider cannot load"]


def _check_gpu(launcher: Launcher) -> list[str]:
    with _server(launcher.as_in_a_job(), {}, "Serving a model on the GPU") as server:
        _require_right(server, "GPU")
    return ["RedisAI gives the right answer on the GPU"]


def _server(
    launcher: Launcher, env: dict[str, str], doing: str, module_root: Path | None = None
) -> AbstractContextManager[Server]:
    module: list[str | Path] = [(module_root or launcher.root) / MODULE, *MODULE_ARGUMENTS]
    return redis_server(replace(launcher, env={**launcher.env, **env}), module, doing=doing)


def _store(server: Server, device: str) -> None:
    server.ask("AI.MODELSTORE", device, "ONNX", device, "BLOB", model.model_bytes())


def _require_right(server: Server, device: str) -> None:
    _store(server, device)
    server.ask("AI.TENSORSET", "x", "FLOAT", *model.INPUT_SHAPE, "VALUES", *model.INPUT)
    server.ask("AI.MODELEXECUTE", device, "INPUTS", 1, "x", "OUTPUTS", 1, "y")
    output = [float(line) for line in server.ask("AI.TENSORGET", "y", "VALUES") if line]
    if not model.is_right(output):
        raise CheckFailed(f"The model gave {output}, not {model.expected_output()}.")


def _require_refusal(server: Server) -> None:
    try:
        _store(server, "GPU")
    except ErrorReply:
        return
    raise CheckFailed(
        "RedisAI took a model for the GPU, which it would run on the CPU unannounced."
    )
