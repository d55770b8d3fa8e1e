"""The real ONNX Runtime with --python, under glibc 2.17's loader with CentOS 7's C++ runtime."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import examples, microsoft, operators
from support.module_systems import module_system
from support.needs import missing
from support.old_compiler import old_runtime
from support.old_python import interpreter, old_python, pip_install, run_python
from support.sites import HPCBUILD

from hpcbuild import sources
from hpcbuild.archives import extract
from hpcbuild.paths import RECIPES

CPU = pytest.param(("--cuda", "none"), marks=pytest.mark.cpu_build, id="cpu")
CUDA = pytest.param(
    ("--cuda", "11.2", "--cuda-arch", "80", "--fetch-cuda"), marks=pytest.mark.cuda_build, id="cuda"
)
NUMPY = {"3.11": "numpy==2.2.6", "3.12": "numpy==1.26.4"}  # the gate pairs them the other way
ONNX = f"onnx=={operators.RELEASE}"
REQUIRED = ("coloredlogs", "flatbuffers", "packaging", "sympy")
API_TESTS = [
    f"onnxruntime_test_python{part}"
    for part in ("", "_backend", "_backend_mlops", "_iobinding", "_mlops", "_sparse_matmul")
] + ["onnxruntime_test_python_nested_control_flow_op", "onnxruntime_test_scatternd"]
QUANTISATION_TESTS = ["test_op_gemm", "test_op_matmul_4bits", "test_quantizeblockwise_4bits"]


@pytest.fixture(scope="module", params=[CPU, CUDA])
def build(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    words = ["ort", *request.param, "--glibc-max", "2.26", "--python", ",".join(NUMPY), "--json"]
    words += ["--prefix", folder / "onnxruntime", "--module-root", folder / "modules"]
    done = subprocess.run([*HPCBUILD, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module", params=NUMPY)
def python(request):
    return request.param


def pip(command, python, *words):
    tags = ["--only-binary=:all:", f"--python-version={python}", "--platform=manylinux2014_x86_64"]
    sources.run_pip(Path(sys.executable), command, *tags, *words)


@pytest.fixture(scope="module")
def installed(build, python, tmp_path_factory):
    """Install the wheel and all that it requires, as pip on the old host does."""
    folder, beside = tmp_path_factory.mktemp("pip"), Path(build["prefix"]).parent
    name = "onnxruntime-gpu" if build["manifest"]["cuda"] else "onnxruntime"
    others = [NUMPY[python], ONNX]
    pip("download", python, f"--dest={folder}", *others, *REQUIRED)
    links = ["--find-links", folder, "--find-links", beside]
    pip_install(python, folder / "site", *links, f"{name}==1.21.0", *others)
    yield folder / "site"
    shutil.rmtree(folder)  # gigabytes


def test_the_prefix_has_the_providers_once(build):
    providers = [name for name in build["manifest"]["files"] if "libonnxruntime_providers" in name]
    assert {Path(name).parent for name in providers} == {Path("lib")}


def test_the_wheel_has_what_microsofts_has(build, tmp_path):
    def files(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return {n for n in archive.namelist() if n.startswith("onnxruntime/") and n[-1] != "/"}

    ours, theirs = files(build["wheels"][0]), files(microsoft.copy_wheel(tmp_path))
    assert not theirs - ours
    assert all(".so" in name or name.endswith("/__init__.py") for name in ours - theirs)


def test_the_wheel_passes_the_operator_tests_as_the_c_library_does(build, python, installed):
    in_c = operators.passed_operator_tests(Path(build["prefix"], microsoft.CORE), old_runtime())
    assert len(in_c) > 1000
    in_python = operators.passed_in_python(old_python(python), installed)
    print(len(in_python), "passed;", len(in_c), "through the C library")
    assert not in_c - in_python


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    """Unpack upstream's tests. Debian's tarball has none of their models, but the wheel has two."""
    folder = tmp_path_factory.mktemp("upstream")
    pin = sources.load_pins(RECIPES / "onnxruntime/conandata.yml", "1.21.0")[0]
    [archive] = sources.fetch(pin.origins[:1], offline=False)
    extract(archive, folder, keep=lambda name: "/onnxruntime/test/python/" in str(name))
    with zipfile.ZipFile(microsoft.copy_wheel(folder)) as wheel:
        wheel.extractall(folder / "microsoft")
    tests = next(folder.glob("*/onnxruntime/test/python"))
    (tests.parent / "testdata").symlink_to(folder / "microsoft/onnxruntime/datasets")
    pip(
        "install",
        "3.11",
        f"--target={folder / 'microsoft'}",
        "--no-compile",
        NUMPY["3.11"],
        ONNX,
        *REQUIRED,
    )
    return tests, run_upstreams_tests([interpreter("3.11"), "-B"], tests, folder / "microsoft")


def run_upstreams_tests(command, tests, *path):
    runner = Path(operators.__file__).with_name("upstream_api_tests.py")
    env = {"PYTHONPATH": ":".join(map(str, [*path, tests, tests / "quantization"]))}
    words = [*command, runner, *API_TESTS, *QUANTISATION_TESTS]
    done = subprocess.run(words, env=env, cwd=tests, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])


def test_the_wheel_passes_upstreams_tests_as_microsofts_does(build, python, installed, upstream):
    tests, theirs = upstream
    ours = run_upstreams_tests(old_python(python), tests, installed)
    print(len(ours["passed"]), "passed;", len(theirs["passed"]), "with Microsoft's wheel")
    assert len(theirs["passed"]) > 50
    lost = {name: ours["failed"].get(name, "") for name in {*theirs["passed"]} - {*ours["passed"]}}
    if any("float8 types" in each for each in build["manifest"]["left_out"]):
        lost = {name: why for name, why in lost.items() if "float8" not in why}
    assert not lost, lost


def test_dlpack_shares_memory_with_numpy(python, installed):
    script = """
import numpy, onnxruntime
array = numpy.arange(3.0)
value = onnxruntime.capi._pybind_state.OrtValue.from_dlpack(array.__dlpack__(), False)
back = numpy.from_dlpack(value)
array[0] = 7
print(numpy.__version__, *back)
"""
    said = run_python(python, "-c", script, path=[installed]).stdout.split()
    assert said == [NUMPY[python].partition("==")[2], "7.0", "1.0", "2.0"]


def test_the_wheel_finds_its_cuda_and_falls_back_only_if_asked(build, python, installed):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("CUDA would work here")
    script = """
import onnxruntime.datasets
model, cuda = onnxruntime.datasets.get_example("mul_1.onnx"), "CUDAExecutionProvider"
for providers in ([cuda], [(cuda, {"device_id": 0})], [cuda, "CPUExecutionProvider"]):
    try:
        print("got", onnxruntime.InferenceSession(model, providers=providers).get_providers())
    except RuntimeError as error:
        print("got an error", "CUDA failure 35" in str(error))
print(open("/proc/self/maps").read())
"""
    said = run_python(python, "-c", script, path=[installed]).stdout
    has_cuda = bool(build["manifest"]["cuda"])
    outcomes = [line[4:] for line in said.splitlines() if line.startswith("got ")]
    assert outcomes == [*[f"an error {has_cuda}"] * 2, "['CPUExecutionProvider']"]
    assert (f"{installed}/onnxruntime/capi/bundled/libcudnn.so.8" in said) == has_cuda
    assert f"{build['prefix']}/" not in said
    runtimes = {line.split()[-1] for line in said.splitlines() if "libstdc++" in line}
    assert {Path(each).name for each in runtimes} == {"libstdc++.so.6.0.19"}


@pytest.mark.parametrize("language", examples.LANGUAGES)
def test_the_examples_run_with_the_module(build, tmp_path, language):
    root = Path(build["module"]).parents[1]
    env = module_system("lmod").environment(root, "module load onnxruntime")
    env["PATH"] = str(interpreter("3.12").parent)
    on_gpu = examples.check_example(language, tmp_path, env)
    assert on_gpu.returncode == 1
    assert "cuda" in on_gpu.stderr.lower()


def test_the_default_pool_stays_in_the_mask(build):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        missing("two CPUs")
    script = """
import os, sys, onnxruntime.datasets
os.sched_setaffinity(0, [int(sys.argv[1])])
options, before = onnxruntime.SessionOptions(), set(os.listdir("/proc/self/task"))
options.intra_op_num_threads = int(sys.argv[2])
session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("mul_1.onnx"), options)
print([os.sched_getaffinity(int(task)) for task in set(os.listdir("/proc/self/task")) - before])
"""
    path = [Path(build["prefix"], "lib/python")]
    for threads, masks in ((0, []), (3, [{cpus[0]}] * 2)):
        said = run_python("3.12", "-c", script, str(cpus[0]), str(threads), path=path).stdout
        assert said == f"{masks}\n"
