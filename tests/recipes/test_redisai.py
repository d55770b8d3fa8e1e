"""The real recipes. Unless a test says otherwise, our fixture stands in for RedisAI's source."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy
import pytest
from support.hooks import ErrorReply, model, redis_server
from support.needs import need, python_tool
from support.old_python import interpreter
from support.redisai import BACKEND, SOURCES
from support.sites import HPCBUILD

from hpcbuild.finish import read_manifest
from hpcbuild.loadtest import Launcher
from hpcbuild.paths import RECIPES
from hpcbuild.pipeline import Request, make_plan
from hpcbuild.toolchain import host_runtime

DOCS = Path(__file__).parents[2] / "docs"
COMMIT = "1bf38d86233ba06e1350ca9de794df2b07cdb274"
FROM_FIXTURE = [f"--source={name}={path}" for name, path in SOURCES.items()]
CPU = ("--cuda=none", "--glibc-max=2.26")
CUDA = ("--cuda=11.2", "--cuda-arch=80", "--fetch-cuda", "--glibc-max=2.26")
DEVICES = [
    pytest.param(CPU, marks=pytest.mark.cpu_build, id="cpu"),
    pytest.param(CUDA, marks=pytest.mark.cuda_build, id="cuda"),
]


def hpcbuild(*words, exit_code=0, before=(), **env):
    """A variable that is None is unset."""
    env = {name: str(value) for name, value in (os.environ | env).items() if value is not None}
    done = subprocess.run([*before, *HPCBUILD, *words], env=env, capture_output=True, text=True)
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done


def build(prefix, *words, **options):
    return hpcbuild("redisai", *words, f"--prefix={prefix}", "--no-tarball", **options).stderr


@pytest.mark.parametrize("cuda", [{"cuda": "none"}, {"cuda": "11.2", "cuda_arch": "80"}])
def test_it_uses_the_package_that_ort_compiles(cuda):
    redisai, ort = (make_plan(Request(name, **cuda)) for name in ("redisai", "onnxruntime"))
    assert ort.compile_identity in [each.compile_identity for each in redisai.dependencies]


@pytest.mark.parametrize("device", [CPU, CUDA], ids=["cpu", "cuda"])
def test_with_no_network_it_asks_for_redisai_before_all_else(device, tmp_path):
    started = time.monotonic()
    said = build(
        tmp_path / "prefix",
        *device,
        exit_code=3,
        before=(need("unshare"), "-Urn"),
        HPCBUILD_HOME=tmp_path / "home",
        **dict.fromkeys(("HPCBUILD_ORIGINS", "HPCBUILD_MIRRORS", "HPCBUILD_SOURCES")),
    )
    assert time.monotonic() - started < 30
    error = said.partition("error: ")[2]
    assert f"https://github.com/RedisAI/RedisAI.git at commit {COMMIT}" in error
    assert "--source redisai=PATH" in error
    assert said.count("Fetching") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.fixture(scope="module", params=DEVICES)
def installed(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("redisai") / "prefix"
    yield prefix, build(prefix, *request.param, *FROM_FIXTURE)
    shutil.rmtree(prefix)  # with CUDA it is gigabytes


def test_the_gate_ran_every_check(installed):
    prefix, gate = installed
    assert "RedisAI, which gives the right answer on the CPU" in gate
    assert "storing a GPU model with no GPU is an error" in gate
    if read_manifest(prefix).cuda:
        assert "the CUDA provider loads with every symbol bound" in gate
        assert "is an error where the CUDA provider cannot load" in gate
        assert (prefix / BACKEND / "lib/libonnxruntime_providers_cuda.so").is_file()


def test_it_suits_centos_7_and_runs_here(installed):
    hpcbuild("verify", "--host=centos7", installed[0])
    assert "RedisAI" in hpcbuild("test", installed[0]).stdout


def test_a_gpu_model_is_refused_with_the_reason(installed):
    prefix = installed[0]
    launcher = Launcher(prefix, host_runtime(), env={"CUDA_VISIBLE_DEVICES": ""})
    reason = "CUDA failure" if read_manifest(prefix).cuda else "no CUDA"
    with (
        redis_server(launcher, [prefix / "lib/redisai.so"], doing="A test") as server,
        pytest.raises(ErrorReply, match=reason),
    ):
        server.ask("AI.MODELSTORE", "m", "ONNX", "GPU", "BLOB", model.model_bytes())


def test_the_manifest_has_the_licence_and_the_local_sources(installed):
    manifest = read_manifest(installed[0])
    assert "only as part of your own application" in " ".join(manifest.notices)
    sources = {source.name: source for source in manifest.sources}
    assert sources["redisai"].license == manifest.license == "LicenseRef-RSAL-1.0"
    assert sources["redisai"].origin == "local copy redisai"
    assert sources["redisai"].checksum.startswith("tree:")
    for name in ("redisai", "dlpack", "redis", "onnxruntime"):
        assert name in sources
        assert any((installed[0] / "licenses" / name).iterdir())


def with_smartsim(prefix, folder, script):
    """Run a script with the real SmartSim, set up as in the manual, on a loopback of its own."""
    tools = python_tool("smartsim==0.8.0", python=interpreter("3.11"))  # the last that it accepts
    path = f"{tools}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "SMARTSIM_DEP_INSTALL_PATH": str(prefix), "HOME": str(folder)}
    link = re.search(r"core=\$\(.*\n.*", (DOCS / "redisai.md").read_text())[0]
    script = f"{need('ip')} link set lo up\n{link}\n{script}"
    command = [need("unshare"), "-Urnpf", "--mount-proc", "--kill-child", "bash", "-ec", script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_smartsim_example(prefix, folder):
    (folder / "model.onnx").write_bytes(model.model_bytes())
    numpy.save(folder / "x.npy", numpy.float32(model.INPUT).reshape(model.INPUT_SHAPE))
    shutil.copy(DOCS / "examples/smartsim_model.py", folder)
    with_smartsim(prefix, folder, "python smartsim_model.py model.onnx x.npy y.npy")
    answer = numpy.load(folder / "y.npy")
    assert answer.shape == model.OUTPUT_SHAPE and model.is_right(answer.flatten())


def test_smartsim_starts_the_database_and_runs_a_model(installed, tmp_path):
    run_smartsim_example(installed[0], tmp_path)


def test_smart_info_finds_the_install(installed, tmp_path):
    said = with_smartsim(installed[0], tmp_path, 'smart info; "$(smart dbcli)" --version')
    assert str(installed[0] / "lib/redisai.so") in said and "redis-cli 7.0.15" in said


@pytest.mark.parametrize(
    ("device", "file", "fix", "told"),
    [
        pytest.param(
            *(CPU, "conanfile.py", "_declare_api_version(folder", "crashed by signal"),
            marks=pytest.mark.cpu_build,
            id="allocator",
        ),
        pytest.param(
            *(CUDA, "fixes/adjust_targets.cmake", "DEFER CALL", "run on the CPU unannounced"),
            marks=pytest.mark.cuda_build,
            id="gpu",
        ),
    ],
)
def test_without_a_fix_the_gate_meets_its_hazard(device, file, fix, told, tmp_path):
    path = shutil.copytree(RECIPES / "redisai", tmp_path / "recipes/redisai") / file
    lines = path.read_text().splitlines(keepends=True)
    lines.remove(next(line for line in lines if fix in line))
    path.write_text("".join(lines))
    options = {"exit_code": 1, "HPCBUILD_RECIPE_PATH": tmp_path / "recipes"}
    assert told in build(tmp_path / "prefix", *device, *FROM_FIXTURE, **options)
    assert not (tmp_path / "prefix").exists()


@pytest.mark.upstream
@pytest.mark.parametrize("device", [CPU, CUDA], ids=["cpu", "cuda"])
def test_upstreams_own_source_passes_the_gate(device, tmp_path):
    prefix = tmp_path / "prefix"
    gate = build(prefix, *device, HPCBUILD_ORIGINS=None)
    assert "RedisAI, which gives the right answer on the CPU" in gate
    checksums = {source.name: source.checksum for source in read_manifest(prefix).sources}
    assert checksums["redisai"] == f"git:{COMMIT}"
    run_smartsim_example(prefix, tmp_path)
