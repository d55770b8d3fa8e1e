"""Which device code the ONNX Runtime recipe compiles, and that its steps make what nvcc would."""

import ctypes
import re
import runpy
import shutil
import sys

import pytest
from building.machine_code import read_kernels
from support.old_compiler import toolchain

from hpcbuild.cuda import choose_cuda, locate_cuda
from hpcbuild.paths import RECIPES
from hpcbuild.pipeline.profile import cudnn_library
from hpcbuild.process import run
from hpcbuild.toolchain import choose_toolchain, provision_toolchain
from hpcbuild.versions import Version

RECIPE = RECIPES / "onnxruntime"
JOBS = runpy.run_path(str(RECIPE / "cmake/jobs.py"))
BATCHES = JOBS["read_batches"](RECIPE / "batches/1.21.0.txt")


def for_cmake(*architectures):
    return ";".join([*(f"{each}-real" for each in architectures), f"{architectures[-1]}-virtual"])


def jobs(name, *architectures):
    wanted = JOBS["Architectures"].parse(for_cmake(*architectures))
    return JOBS["device_jobs"](BATCHES[name], wanted)


@pytest.mark.parametrize(
    ("name", "architectures", "cicc", "images"),
    [
        ("core.cu", (70, 80), "70 80", "elf:70 elf:80 ptx:80"),
        ("lean.cu", (60, 70, 75, 80, 90), "80", "elf:80 elf:90"),
        ("lean.cu", (80,), "80", "elf:80 ptx:80"),  # an H100 runs this from PTX
        ("lean.cu", (90, 120), "80", "elf:90"),
        ("efficient_80.cu", (75, 90, 120), "80", "elf:90 elf:120 ptx:120"),
        ("efficient_75.cu", (70, 75), "75", "elf:75 ptx:75"),
        ("efficient_75.cu", (75, 80), "75", "elf:75"),
        ("moe_uint4.cu", (60, 70, 80, 90), "70 80", "elf:70 elf:80 elf:90 ptx:90"),
    ],
)
def test_a_file_is_compiled_for_the_gpus_that_it_serves(name, architectures, cicc, images):
    *steps, join = (job.arguments for job in jobs(name, *architectures))
    assert [words[1] for words in steps if words[0] == "ptx"] == cicc.split()
    assert [image.rpartition(":")[0] for image in join[2:]] == images.split()


def test_every_batch_has_its_cost_read():
    text = re.sub(r"#.*\n", "", (RECIPE / "batches/1.21.0.txt").read_text())
    names = {paragraph.split()[1] for paragraph in text.split("\n\n")}
    assert names == BATCHES.keys()


def test_the_cost_of_an_older_gpu_is_a_share_of_the_recorded_one():
    batch = BATCHES["moe_uint4.cu"]
    seconds = {job.arguments[:2]: job.seconds for job in jobs(batch.name, 70, 80, 90)}
    assert (seconds["ptx", "80"], seconds["cubin", "90"]) == batch.seconds[:2]
    assert seconds["ptx", "70"] == batch.older * seconds["ptx", "80"] < seconds["ptx", "80"]
    assert seconds["cubin", "70"] == batch.older * seconds["cubin", "80"]


@pytest.mark.parametrize("architecture", [50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120])
def test_each_architecture_has_the_one_efficient_attention_file_that_it_calls(architecture):
    called = max(each for each in (50, 70, 75, 80) if each <= architecture)
    built = [name for name in BATCHES if name.startswith("efficient") and jobs(name, architecture)]
    assert built == [f"efficient_{called}.cu"]


@pytest.mark.parametrize(
    ("architectures", "code_by_gpu"),
    [
        ((70, 75), {60: 0, 70: 70, 75: 75, 80: 75, 90: 75}),
        ((70, 80), {75: 70, 80: 80, 86: 80, 90: 80}),
        ((60, 86, 90), {61: 60, 70: 0, 80: 0, 89: 86, 90: 90, 120: 90}),
    ],
)
def test_the_provider_knows_whose_code_a_gpu_runs(tmp_path, architectures, code_by_gpu):
    patch = RECIPE / "patches/1.21.0/onnxruntime/choose-kernels-by-the-code-that-runs.patch"
    new_files = re.findall(r"--- /dev/null\n\+\+\+ b/(\S+)\n@@.*\n((?:\+.*\n)+)", patch.read_text())
    for name, lines in new_files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(re.sub(r"^\+", "", lines, flags=re.MULTILINE))
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.28)
        project(toy CXX)
        include({RECIPE}/cmake/fit_toolkit.cmake)
        set(file onnxruntime/core/providers/cuda/code_architecture.cc)
        add_library(toy SHARED ${{file}})
        target_include_directories(toy PRIVATE onnxruntime)
        hpcbuild_define_architectures(${{file}})
    """)
    cmake(tmp_path, toolchain(), {"CMAKE_CUDA_ARCHITECTURES": for_cmake(*architectures)})
    run([toolchain().tools["ninja"]], cwd=tmp_path / "build", env=toolchain().env)
    code = ctypes.CDLL(tmp_path / "build/libtoy.so")["_ZN11onnxruntime4cuda16CodeArchitectureEi"]
    assert {gpu: code(gpu) for gpu in code_by_gpu} == code_by_gpu


def cmake(folder, tools, variables):
    variables |= {"CMAKE_MAKE_PROGRAM": tools.tools["ninja"], "CMAKE_CXX_COMPILER": tools.cxx}
    choices = [f"-D{name}={value}" for name, value in variables.items()]
    run([tools.tools["cmake"], "-GNinja", "-Bbuild", *choices], cwd=folder, env=tools.env)


# Stands in for the CUDA runtime, and prints what a library registers as it is loaded.
LOADER = r"""
#include <dlfcn.h>
#include <stdio.h>
void **__cudaRegisterFatBinary(void **wrapper) {
    printf("fatbin %x\n", *(unsigned *)wrapper[1]);
    return wrapper;
}
void __cudaRegisterFunction(void **module, void *host, char *name) { printf("kernel %s\n", name); }
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
int main(int count, char **words) { return !dlopen(words[1], RTLD_LAZY) && puts(dlerror()); }
"""
SOURCES = {
    "every.cu": "namespace { __global__ void hidden(int* x) { *x = __CUDA_ARCH_OR_0; } }\n"
    "void every(int* x) { hidden<<<1, 1>>>(x); }",
    "newer.cu": "template <class T> __global__ void twice(T* x) { *x *= 2; }\n"
    "void newer(float* x) { twice<<<1, 1>>>(x); }",
    "older.cu": "#error for no GPU that is built",
}
ARCHITECTURE_MACRO = """
#ifdef __CUDA_ARCH__
#define __CUDA_ARCH_OR_0 __CUDA_ARCH__
#else
#define __CUDA_ARCH_OR_0 0
#endif
"""
TOY_BATCHES = """
toy all.cu 3+2+1
every.cu

toy from_80.cu 30+20+10 gpus=80- source=80
newer.cu

toy host_batch.cc 50 cudnn8=20
host.cc

toy to_69.cu 3+2+1 gpus=50-69
older.cu
"""


def build_in_steps(folder, tools, cuda, *architectures):
    """Return the costs that the build announces, and the steps that it then runs."""
    sources = folder / "src"
    sources.mkdir(parents=True)
    for name, text in SOURCES.items():
        (sources / name).write_text(f"{ARCHITECTURE_MACRO}{text}\n")
    (sources / "host.cc").touch()
    (folder / "batches.txt").write_text(TOY_BATCHES)
    shutil.copytree(RECIPE / "cmake", folder / "cmake")  # each build has its own copy
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.28)
        project(toy CXX CUDA)
        foreach(name fit_toolkit device_code schedule unity_batches)
          include(cmake/${{name}}.cmake)
        endforeach()
        file(GLOB files src/*)
        add_library(toy SHARED ${{files}})
        file(TOUCH cmake/forced.cuh)  # as CUDA 13 has one
        target_compile_options(toy PRIVATE
          "$<$<COMPILE_LANGUAGE:CUDA>:--pre-include={folder}/cmake/forced.cuh>")
        set(HPCBUILD_SOURCES {sources})
        hpcbuild_apply_batches({folder}/batches.txt)
        hpcbuild_compile_in_steps(toy {folder}/batches.txt)
        hpcbuild_start_long_jobs_first()
    """)
    variables = {
        "CMAKE_CUDA_COMPILER": cuda.nvcc,
        "CMAKE_CUDA_HOST_COMPILER": tools.cuda_host_cxx,
        "CMAKE_CUDA_COMPILER_LAUNCHER": tools.tools["ccache"],
        "CMAKE_CXX_COMPILER_LAUNCHER": tools.tools["ccache"],
        "CMAKE_CUDA_ARCHITECTURES": for_cmake(*architectures),
        "CMAKE_OBJCOPY": tools.binutils["objcopy"],
        "CMAKE_CUDA_RUNTIME_LIBRARY": "None",
        "Python_EXECUTABLE": sys.executable,
        "cudnn_LIBRARY": cudnn_library(cuda),
    }
    cmake(folder, tools, variables)
    log = folder / "cache.log"
    env = tools.env | {"CCACHE_DIR": str(folder.with_name("cache")), "CCACHE_STATSLOG": str(log)}
    announce = [sys.executable, "-B", RECIPE / "cmake/announce.py", folder / "batches.txt"]
    announce += [for_cmake(*architectures), tools.tools["ninja"], "2", "toy"]
    announced = run(announce, cwd=folder / "build", env=env)
    log.unlink()
    run([tools.tools["ninja"], "toy"], cwd=folder / "build", env=env)
    outcomes = re.findall(r"^# device/(\S+)\.work/key.i\n((?:\w+\n)+)", log.read_text(), re.M)
    costs = dict(re.findall(r"hpcbuild-cost (?:device|\S*batches)/(\S+) (\S+)", announced))
    return costs, {step for step, outcome in outcomes if "cache_hit" not in outcome}


@pytest.mark.real_files
@pytest.mark.parametrize("release", ["11.2", "12.6", "13.0"])
def test_steps_make_what_nvcc_would_and_a_new_architecture_alone_is_compiled(release, tmp_path):
    glibc = Version((2, 28))
    choice = choose_cuda(release, None, glibc)
    cuda = locate_cuda(choice, fetch=True, offline=False)
    tools = provision_toolchain(choose_toolchain(None, choice, glibc), offline=False)

    costs, _ = build_in_steps(tmp_path / "first", tools, cuda, 75, 80)
    assert costs["from_80.cu/compute_80.tar"] == "30"
    assert costs["from_80.cu/sm_80.cubin"] == ("12" if release == "11.2" else "20")
    assert costs["host_batch.cc.o"] == ("20" if cuda.cudnn_version[0] == 8 else "50")
    costs, compiled = build_in_steps(tmp_path / "second", tools, cuda, 75, 80, 86)
    assert compiled == {"all.cu/compute_86.tar", "all.cu/sm_86.cubin", "from_80.cu/sm_86.cubin"}
    assert compiled <= costs.keys() and "from_80.cu/compute_80.tar" not in costs

    folder = tmp_path / "second"
    library, expected = folder / "build/libtoy.so", {}
    for name, architectures in (("every.cu", (75, 80, 86)), ("newer.cu", (80, 86))):
        code = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in architectures]
        nvcc = [cuda.nvcc, "-ccbin", tools.cuda_host_cxx, *code, "-c", f"src/{name}", "-o", "a.o"]
        run(nvcc, cwd=folder, env=tools.env)
        expected |= read_kernels(folder / "a.o", cuda.home)
    assert len(expected) == 5
    assert read_kernels(library, cuda.home) == expected
    ptx = run([cuda.home / "bin/cuobjdump", "--dump-ptx", library])
    assert re.findall(r"\.target (\w+)", ptx) == ["sm_86", "sm_86"]

    (folder / "load.c").write_text(LOADER)
    run([tools.cc, "-rdynamic", "load.c", "-ldl", "-o", "load"], cwd=folder, env=tools.env)
    registered = run([folder / "load", library])
    assert re.findall(r"fatbin (\w+)", registered) == ["ba55ed50"] * 2
    # A private kernel's name is made up by the compiler, and all the steps must agree on it.
    symbols = run([cuda.home / "bin/cuobjdump", "--dump-elf-symbols", library])
    entries = re.findall(r"STO_ENTRY +(\S+)", symbols)
    assert len(entries) == 5 and set(entries) == set(re.findall(r"kernel (\S+)", registered))
