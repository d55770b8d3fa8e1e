"""Small libraries that find each other as NVIDIA's do, and a CUDA package on top of them."""

import shutil

from hpcbuild.elf import read_elf
from hpcbuild.finish.edits import set_run_path
from support import microsoft
from support.old_compiler import compile_library

PROVIDER = "lib/libonnxruntime_providers_cuda.so"
SHARED = "lib/libonnxruntime_providers_shared.so"

OPEN = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static void *must_open(const char *name) {
  void *library = dlopen(name, RTLD_NOW);
  if (!library) fprintf(stderr, "Could not load library %s\\n", dlerror()), abort();
  return library;
}
"""


def opens(function, *names):
    """A function that opens libraries by bare name, and calls `enter` in each."""
    calls = "".join(f'((int (*)(void))dlsym(must_open("{name}"), "enter"))();' for name in names)
    return f"{OPEN} int {function}(void) {{ {calls} return 0; }}"


def make_nvidia(folder, major):
    """Returns the folders of cuDNN and of CUDA. No library in them has a run path."""
    cudnn, cuda = folder / "cudnn" / "lib", folder / "cuda" / "lib64"

    def library(home, soname, source, *needed):
        real = compile_library(source, home / f"{soname}.1.7", *needed, "-ldl", soname=soname)
        set_run_path(read_elf(real), [])
        (home / soname).symlink_to(real.name)
        return real

    leaf = opens("enter")
    lt = library(cuda, "libcublasLt.so.11", leaf)
    cublas = library(cuda, "libcublas.so.11", leaf, lt)
    library(cuda, "libcudart.so.11.0", leaf)
    library(cuda, "libcusolver.so.11", leaf)  # which nothing needs
    library(cuda, "libnvrtc-builtins.so.11.2", leaf)
    library(cuda, "libnvrtc.so.11.2", opens("enter", "libnvrtc-builtins.so.11.2"))
    library(cuda / "stubs", "libcuda.so.1", leaf)
    if major == 8:  # a part needs another part, which nothing has loaded before
        ops = library(cudnn, "libcudnn_ops_infer.so.8", leaf, cublas)
        library(cudnn, "libcudnn_cnn_infer.so.8", opens("enter", "libnvrtc.so.11.2"), ops)
        front = opens("cudnnCnnInferVersionCheck", "libcudnn_cnn_infer.so.8")
    else:  # a part opens another part
        library(cudnn, "libcudnn_engines_precompiled.so.9", opens("enter", "libnvrtc.so.11.2"))
        graph = opens("enter", "libcudnn_engines_precompiled.so.9")
        library(cudnn, "libcudnn_graph.so.9", graph, cublas)
        front = opens("cudnnGraphVersionCheck", "libcudnn_graph.so.9")
    library(cudnn, f"libcudnn.so.{major}", front)
    return cudnn, cuda


# Microsoft's CPU core with the entry point of a GPU core, which loads providers as upstream does.
CORE = """
#include "onnxruntime_c_api.h"
const OrtApiBase *OrtGetApiBase(void) {
  return ((const OrtApiBase *(*)(void))dlsym(must_open(REAL_CORE), "OrtGetApiBase"))();
}
OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options, int device) {
  const OrtApi *ort = OrtGetApiBase()->GetApi(1);
  void *provider = dlopen("libonnxruntime_providers_shared.so", RTLD_NOW | RTLD_GLOBAL);
  if (provider) provider = dlopen("libonnxruntime_providers_cuda.so", RTLD_NOW);
  const char *error = provider ? ((const char *(*)(void))dlsym(provider, "start"))() : dlerror();
  return error ? ort->CreateStatus(ORT_FAIL, error) : NULL;
}
"""
SOUND = 'return dlopen("libcuda.so.1", RTLD_NOW) ? "CUDA failure 34" : "CUDA failure 35";'


def make_cuda_package(root, real_package, cudnn, cuda, start=SOUND):
    """`start` is the C code that answers a request for CUDA: with an error's text, or NULL."""
    shutil.copytree(real_package / "include", root / "include")
    real_core = f'-DREAL_CORE="{real_package / microsoft.CORE}"'
    flags = (real_core, f"-I{root}/include", "-ldl")
    compile_library(OPEN + CORE, root / microsoft.CORE, *flags, soname="libonnxruntime.so.1")
    compile_library("void Provider_GetHost(void) {}", root / SHARED)
    source = f"{OPEN} void Provider_GetHost(void), absent(void);"
    source += f"const char *start(void) {{ Provider_GetHost(); {start} }}"
    needed = (
        next(cudnn.glob("libcudnn.so.?")),
        cuda / "libcublas.so.11",
        cuda / "libcudart.so.11.0",
    )
    compile_library(source, root / PROVIDER, *needed, "-ldl")
    return root
