"""ONNX's operator tests, from a pinned `onnx` wheel, against any library or Python package.

A value in a file is a run of 64-bit numbers and of byte strings that follow their length:
NOTHING; or TENSOR, type, rank, shape, data; or SEQUENCE, count, values.
"""

import functools
import io
import math
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from hpcbuild.archives import extract
from hpcbuild.drafts import published
from hpcbuild.loadtest import Launcher
from hpcbuild.paths import home
from hpcbuild.sources import Origin, fetch
from hpcbuild.toolchain import host_runtime
from support import microsoft
from support.old_compiler import compile_c

RELEASE = "1.17.0"  # of ONNX, which ONNX Runtime 1.21.0 is written for
WHEEL_SHA256 = "4a183c6178be001bf398260e5ac2c927dc43e7746e8638d6c05c20e321f8c949"
RUNNER = Path(__file__).with_name("operator_runner.c")
NOTHING, TENSOR, SEQUENCE = range(3)
FLOATS = {TensorProto.FLOAT16: "f2", TensorProto.FLOAT: "f4", TensorProto.DOUBLE: "f8"}
FLOAT8 = range(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2FNUZ + 1)
# numpy has no such types, so they are compared as the bits that the file holds.
BIT_PATTERNS = dict.fromkeys([*FLOAT8, TensorProto.INT4, TensorProto.UINT4], "u1") | {
    TensorProto.BFLOAT16: "u2"
}
PROTOS = {
    "tensor_type": TensorProto,
    "sequence_type": onnx.SequenceProto,
    "optional_type": onnx.OptionalProto,
}


class Tensor(NamedTuple):
    type: int
    shape: tuple[int, ...]
    chunks: tuple[bytes, ...]  # one, or one for each string


class Case(NamedTuple):
    inputs: dict
    outputs: list
    has_float8: bool


def onnx_suite():
    """The folder of ONNX's own tests."""
    folder = home() / "tests" / f"onnx-{RELEASE}"
    if not folder.is_dir():
        wheel = Origin.wheel("onnx", RELEASE, WHEEL_SHA256, "manylinux2014_x86_64", "3.11")
        with published(folder) as draft:
            extract(fetch([wheel], offline=False)[0], draft)
    return folder / "onnx/backend/test/data/node"


def passed_operator_tests(library, runtime=None, suite=None):
    """The names of the tests in which `library` gives the stored answer, on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        flags = (f"-I{microsoft.headers()}", "-pthread", "-ldl")
        runner = compile_c(RUNNER, Path(folder, "runner"), *flags)
        launcher = Launcher(Path(folder), runtime or host_runtime())
        command = [*launcher.loader, runner, Path(library).absolute(), "cpu"]
        return _passed(command, launcher.environment, suite or onnx_suite())


def passed_in_python(python, site_packages):
    """The same through the Python package. `python` is the words that start the interpreter."""
    command = [*python, Path(__file__).with_name("operator_runner.py")]
    return _passed(command, {"PYTHONPATH": site_packages}, onnx_suite())


def _passed(command, env, suite):
    return all_tests(suite).difference(faults(command, env, suite))


def faults(command, env, suite):
    """What went wrong in each test that a runner fails, by the test's name."""
    cases = _cases(suite)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, case in cases.items():
            named = (_counted(key.encode()) + _encode(value) for key, value in case.inputs.items())
            (scratch / f"{name}.in").write_bytes(_numbers(len(case.inputs)) + b"".join(named))
        _run_all(command, env, scratch, suite)
        found = {name: _fault(scratch, name, case) for name, case in cases.items()}
    return {name: fault for name, fault in found.items() if fault}


def _fault(scratch, name, case):
    if answer := (scratch / f"{name}.out").read_bytes():
        return None if _is_close(_decode(io.BytesIO(answer)), case.outputs) else "a wrong answer"
    error = scratch / f"{name}.error"
    return error.read_text(errors="replace") if error.exists() else "no answer"


@functools.cache
def passed_by_microsoft():
    """The tests that the library in Microsoft's 1.21.0 wheel passes, under this host's loader."""
    with tempfile.TemporaryDirectory() as folder:
        return passed_operator_tests(microsoft.unpack_package(Path(folder)) / microsoft.CORE)


def all_tests(suite):
    return frozenset(_cases(suite))


def float8_tests():
    """The tests that a build with no float8 types cannot run."""
    return frozenset(name for name, case in _cases(onnx_suite()).items() if case.has_float8)


def write_case(folder, node, inputs, output):
    """A test of one node on float arrays, in the layout of ONNX's own."""
    (folder / "test_data_set_0").mkdir(parents=True)
    infos = {"input": [], "output": []}
    for role, arrays in (("input", inputs), ("output", [output])):
        for number, (name, array) in enumerate(zip(getattr(node, role), arrays, strict=True)):
            tensor = onnx.numpy_helper.from_array(array.astype(np.float32), name)
            onnx.save_tensor(tensor, folder / f"test_data_set_0/{role}_{number}.pb")
            infos[role].append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))
    graph = helper.make_graph([node], folder.name, infos["input"], infos["output"])
    opsets = [helper.make_opsetid("", 22)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), folder / "model.onnx")


def _run_all(command, env, scratch, suite):
    pending = list(_cases(suite))
    while pending:  # a crash fails one test, and the rest go on in a new process
        words = [word for name in pending for word in (suite / name / "model.onnx", name)]
        done = subprocess.run([*command, *words], cwd=scratch, env=env, capture_output=True)
        assert (scratch / f"{pending[0]}.out").exists(), done.stderr.decode()
        pending = [name for name in pending if not (scratch / f"{name}.out").exists()]


@functools.cache
def _cases(suite):
    # Bernoulli's answers are unseeded random bits, which would match now and then.
    folders = (path for path in sorted(suite.iterdir()) if "bernoulli" not in path.name)
    return {folder.name: _load_case(folder) for folder in folders}


def _load_case(folder):
    graph = onnx.load(folder / "model.onnx").graph

    def values(role, infos):
        for number, info in enumerate(infos):
            data = (folder / f"test_data_set_0/{role}_{number}.pb").read_bytes()
            yield info.name, _from_proto(PROTOS[info.type.WhichOneof("value")].FromString(data))

    types = (info.type.tensor_type.elem_type for info in [*graph.input, *graph.output])
    outputs = [value for _, value in values("output", graph.output)]
    return Case(dict(values("input", graph.input)), outputs, any(t in FLOAT8 for t in types))


def _from_proto(proto):
    if isinstance(proto, onnx.OptionalProto):
        held = [field for field in ("tensor_value", "sequence_value") if proto.HasField(field)]
        return _from_proto(getattr(proto, held[0])) if held else None
    if isinstance(proto, onnx.SequenceProto):
        return [_from_proto(item) for item in [*proto.tensor_values, *proto.sequence_values]]
    if proto.data_type == TensorProto.STRING:
        chunks = proto.string_data
    elif proto.data_type in BIT_PATTERNS:
        bits = np.array(proto.int32_data).astype(BIT_PATTERNS[proto.data_type])
        chunks = [proto.raw_data or bits.tobytes()]
    else:
        chunks = [onnx.numpy_helper.to_array(proto).tobytes()]
    return Tensor(proto.data_type, tuple(proto.dims), tuple(chunks))


def _is_close(got, wanted):
    """With the tolerances of ONNX's own runner."""
    if isinstance(got, list) and isinstance(wanted, list):
        return len(got) == len(wanted) and all(map(_is_close, got, wanted, strict=True))
    if isinstance(got, Tensor) and got.type in FLOATS and got[:2] == (wanted or ())[:2]:
        arrays = (np.frombuffer(tensor.chunks[0], FLOATS[got.type]) for tensor in (got, wanted))
        return np.allclose(*arrays, rtol=1e-3, atol=1e-7, equal_nan=True)
    return got == wanted


def _encode(value):
    if isinstance(value, Tensor):
        head = _numbers(TENSOR, value.type, len(value.shape), *value.shape)
        return head + b"".join(map(_counted, value.chunks))
    if value is None:
        return _numbers(NOTHING)
    return _numbers(SEQUENCE, len(value)) + b"".join(map(_encode, value))


def _decode(stream):
    def number():
        return int.from_bytes(stream.read(8), "little")

    kind = number()
    if kind != TENSOR:
        return [_decode(stream) for _ in range(number())] if kind == SEQUENCE else None
    element_type = number()
    shape = tuple(number() for _ in range(number()))
    chunk_count = math.prod(shape) if element_type == TensorProto.STRING else 1
    return Tensor(element_type, shape, tuple(stream.read(number()) for _ in range(chunk_count)))


def _numbers(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _counted(data):
    return _numbers(len(data)) + data
