"""Redis opens RedisAI, which opens its ONNX backend at the first model and logs any failure."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from hpcbuild.verify.cuda import CudaExpectation
from hpcbuild.verify.inspection import Inspection
from hpcbuild.verify.library import File
from hpcbuild.verify.packages.onnxruntime import GPU_EXPORT
from hpcbuild.verify.report import Finding, Severity
from hpcbuild.verify.search import Miss

PROVIDED_SYMBOLS = re.compile(r"(?!)")  # none: Redis hands its API over as pointers

ENTRY_POINTS = frozenset(
    f"RAI_{name}ORT"
    for name in (
        *("InitBackend", "ModelCreate", "ModelFree", "ModelRun", "ModelSerialize"),
        *("GetBackendVersion", "GetMemoryInfo", "GetMemoryAccess", "EnforceTimeout"),
        *("AddNewDevice", "GetGlobalRunSessionsLen"),
    )
)
_MODULE = "redisai.so"
_BACKEND = PurePosixPath("backends/redisai_onnxruntime/redisai_onnxruntime.so")
_OWN_LIBRARIES = "$ORIGIN/lib"


def check(inspection: Inspection, cuda: CudaExpectation) -> None:
    # A site can work around these with a module argument or a variable. Our own builds must not.
    doubt: Severity = "error" if inspection.strict else "warning"
    for module in [file for file in inspection.first_load if file.elf.path.name == _MODULE]:
        inspection.add(module, _check_module(module))
        found = inspection.dlopen(module, f"$ORIGIN/{_BACKEND}")
        if isinstance(found, Miss):
            inspection.add(module, [_describe_miss(found, doubt)])
    for backend in filter(_is_backend, list(inspection.first_load)):
        inspection.add(backend, _check_backend(backend, cuda, doubt))


def _is_backend(file: File) -> bool:
    return file.elf.path.name == _BACKEND.name or not ENTRY_POINTS.isdisjoint(file.exports)


def _check_module(module: File) -> Iterator[Finding]:
    if not module.elf.path.stat().st_mode & 0o111:
        message = "has no execute bit, without which Redis refuses a module"
        yield Finding("error", "module-not-executable", message, f"Run `chmod +x {_MODULE}`.")
    if "RedisModule_OnLoad" not in module.exports:
        message = "does not export RedisModule_OnLoad, which Redis calls"
        yield Finding("error", "entry-point-missing", message, "Build it again.")


def _describe_miss(miss: Miss, doubt: Severity) -> Finding:
    if miss.obstacle:
        message = f"opens {_BACKEND}, which is {miss.obstacle.what}"
        return Finding("error", "backend-missing", message, miss.obstacle.fix)
    message = f"has no {_BACKEND} beside it, so it cannot store an ONNX model"
    fix = "Put the backend there, or name its folder in the module argument BACKENDSPATH."
    return Finding(doubt, "backend-missing", message, fix)


def _check_backend(backend: File, cuda: CudaExpectation, doubt: Severity) -> Iterator[Finding]:
    """The loader's own rules hold it to its release of ONNX Runtime, by the symbols' version."""
    if missing := tuple(sorted(ENTRY_POINTS - backend.exports)):
        message = "lacks entry points that RedisAI 1.2.7 requires of its ONNX backend"
        fix = "Use the backend that was built with the module."
        yield Finding("error", "entry-point-missing", message, fix, symbols=missing)
    run_path = backend.elf.runpath or backend.elf.rpath
    if not any(re.fullmatch(r"\$(ORIGIN|\{ORIGIN\})/lib/?", entry) for entry in run_path):
        message = f"has no {_OWN_LIBRARIES} in its run path, so it ignores the ONNX Runtime there"
        fix = f"Run `patchelf --set-rpath '{_OWN_LIBRARIES}' {_BACKEND.name}`."
        yield Finding(doubt, "backend-run-path", message, fix)
    if cuda.wants_gpu and all(symbol.name != GPU_EXPORT for symbol in backend.elf.imports):
        message = "is a CPU-only build of RedisAI's backend, which refuses every GPU model"
        yield Finding("error", "cpu-only", message, "Build one with `hpcbuild redisai --cuda X.Y`.")
