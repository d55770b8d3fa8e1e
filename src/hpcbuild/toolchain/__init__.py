"""Compilers, sysroots, CUDA and cuDNN: choose, find and provision."""

from hpcbuild.toolchain.choice import ToolchainChoice, choose_toolchain
from hpcbuild.toolchain.cuda import fetch_cuda, has_cuda, locate_cuda
from hpcbuild.toolchain.cuda_choice import CudaChoice, choose_cuda
from hpcbuild.toolchain.model import Cuda, Runtime, Toolchain
from hpcbuild.toolchain.provision import fetch_toolchain, has_toolchain, provision_toolchain
from hpcbuild.toolchain.runtime import fetch_runtime, has_runtime, host_runtime, provision_runtime

__all__ = [
    "Cuda",
    "CudaChoice",
    "Runtime",
    "Toolchain",
    "ToolchainChoice",
    "choose_cuda",
    "choose_toolchain",
    "fetch_cuda",
    "fetch_runtime",
    "fetch_toolchain",
    "has_cuda",
    "has_runtime",
    "has_toolchain",
    "host_runtime",
    "locate_cuda",
    "provision_runtime",
    "provision_toolchain",
]
