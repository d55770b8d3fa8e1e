"""ONNX Runtime opens its CUDA provider with dlopen, and runs on the CPU if that fails."""

import mmap
import re

from hpcbuild.verify.cuda import CudaExpectation, asked_libraries, check_device_code, has_kernels
from hpcbuild.verify.inspection import Inspection
from hpcbuild.verify.library import File
from hpcbuild.verify.nvidia import cuda_major
from hpcbuild.verify.report import Finding
from hpcbuild.verify.search import Miss

PROVIDED_SYMBOLS = re.compile(r"Provider_GetHost$")

_SHARED = "libonnxruntime_providers_shared.so"
_CUDA = "libonnxruntime_providers_cuda.so"
GPU_EXPORT = "OrtSessionOptionsAppendExecutionProvider_CUDA"
_PYTHON_EXPORT = "PyInit_onnxruntime_pybind11_state"
# The Python module exports nothing that tells, but only a GPU build has this function name.
_PYTHON_GPU_TEXT = b"IsCudaDeviceIdValid"
_OWN_FOLDER_RELEASE = (1, 24)  # from here on it opens providers by path, not by bare name


def check(inspection: Inspection, cuda: CudaExpectation) -> None:
    for core in [file for file in inspection.first_load if _is_core(file)]:
        if not _is_gpu_core(core):
            if cuda.wants_gpu:
                message = "is a CPU-only build of ONNX Runtime"
                fix = "Use a GPU package, or build one with `hpcbuild ort --cuda X.Y`."
                inspection.add(core, [Finding("error", "cpu-only", message, fix)])
        elif not _has_cuda_built_in(core):
            _open_provider(inspection, core, _SHARED)
            if provider := _open_provider(inspection, core, _CUDA):
                check_device_code(inspection, [provider], cuda.architectures)


def _is_core(file: File) -> bool:
    return file.elf.kind == "library" and bool(
        file.exports & {"OrtGetApiBase", GPU_EXPORT, _PYTHON_EXPORT}
    )


def _is_gpu_core(core: File) -> bool:
    if GPU_EXPORT in core.exports or _has_cuda_built_in(core):
        return True
    if _PYTHON_EXPORT not in core.exports:
        return False
    with (
        core.elf.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(_PYTHON_GPU_TEXT) >= 0


def _has_cuda_built_in(core: File) -> bool:
    """As releases before 1.8 have."""
    return has_kernels(core) and any(map(cuda_major, asked_libraries(core)))


def _release(core: File) -> tuple[int, ...]:
    """(0,) if the file does not say."""
    names = " ".join((*core.versions, core.elf.path.name))
    match = re.search(r"(?:VERS_|\.so\.)(\d{1,4})\.(\d{1,4})", names)
    return (int(match[1]), int(match[2])) if match else (0,)


def _open_provider(inspection: Inspection, core: File, name: str) -> File | None:
    by_path = _release(core) >= _OWN_FOLDER_RELEASE
    found = inspection.dlopen(core, f"$ORIGIN/{name}" if by_path else name)
    if isinstance(found, Miss):
        inspection.add(core, [_describe(inspection, core, name, found)])
        return None
    entry = "GetProvider" if name == _CUDA else "Provider_GetHost"
    if entry not in found.exports:
        message = f"does not export {entry}, which ONNX Runtime calls"
        inspection.add(found, [Finding("warning", "provider-entry", message, "Build it again.")])
    # No process gives a provider ONNX Runtime's own C++ symbols: the build has lost that code.
    inspection.escalate(found, lambda each: any("onnxruntime" in name for name in each.symbols))
    return found


def _describe(inspection: Inspection, core: File, name: str, miss: Miss) -> Finding:
    problem = f"{name} is missing"
    fix = "Put the provider libraries of the same build beside it, or use a complete package."
    if miss.obstacle:
        problem, fix = f"{name} is {miss.obstacle.what}", miss.obstacle.fix
    elif inspection.catalog.open(core.origin, name):
        problem = f"without $ORIGIN on its run path it cannot find {name} beside it"
        fix = "Add $ORIGIN to its run path, or name the folder with --library-path."
    message = f"is a GPU build of ONNX Runtime, but {problem}, so models would not run on the GPU"
    return Finding("error", "provider-missing", message, fix, library=name)
