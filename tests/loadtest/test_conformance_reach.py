"""What the conformance models reach in a real CUDA provider, which runs on a mock of CUDA.

HPCBUILD_TEST_PREFIX names another CUDA install to look at.
"""

import os
import re
from pathlib import Path

import pytest
from support.hooks import conformance, graphs, user_model
from support.mock_cuda import mocked_launcher
from support.sites import HPCBUILD

from hpcbuild.errors import CheckFailed
from hpcbuild.finish import read_manifest
from hpcbuild.paths import RECIPES
from hpcbuild.process import run

pytestmark = pytest.mark.cuda_build

RECIPE = RECIPES / "onnxruntime"
BEYOND_THE_MOCK = re.compile("initialize CUDNN Frontend|build cuDNN graph")  # cuDNN 9's graphs
# By a batch of host code, or a patched file of the provider: an operator that has run, or a kernel
# that has been launched, which shows that it was reached.
SIGNS = {
    "cubins.cc": "fmha_v2_",
    "cuda_cudnn.cc": "op:LSTM",
    "cuda_contrib.cc": "op:Attention",
    "cuda_core.cc": "op:Gather",
    "attention_kernel_options.cc": "op:MultiHeadAttention",
    "binary_elementwise_ops_impl.cu": "OP_Add",
    "binary_elementwise_ops_impl_1.cu": "OP_Add",
    "binary_elementwise_ops_impl_2.cu": "OP_Pow",
    "binary_elementwise_ops_impl_3.cu": "OP_LessOrEqual",
    "cuda_contrib_kernels.cc": "op:BiasGelu",
    "cuda_execution_provider.cc": "op:Relu",
    "conv.h": "op:Conv",
    "cudnn_common.cc": "op:LSTM",
    "cudnn_common.h": "op:LSTM",
    "cudnn_fe_call.h": "op:LSTM",
    "cuda_provider_factory.h": "op:Relu",
    "cudaDriverWrapper.cc": "block_sparse_attention_kernel",
    "cudaDriverWrapper.h": "block_sparse_attention_kernel",
    "fused_conv.cc": "op:FusedConv",
    "gemm_float8.cc": "op:GemmFloat8",
    "resize_antialias_impl.cu": "_SetupTrilinerarUpsampleFilterAntiAlias",
    "skip_layer_norm_impl.cu": "SkipLayerNormKernel",
    "slice.h": "_SliceKernel",
    "sparse_attention.cc": "block_sparse_attention_kernel",
    "topk_impl.cuh": "RadixTopK",
    "topk_impl_f16.cu": "RadixTopKI6__half",
    "topk_impl_f32.cu": "RadixTopKIf",
    "topk_impl_f64.cu": "RadixTopKId",
    "topk_impl_i32.cu": "RadixTopKIi",
    "topk_impl_i64.cu": "RadixTopKIl",
}
# The same, by words from the name of a feature that a build may leave out.
OPTIONAL_SIGNS = {
    "flash and lean": {
        "flash_fwd_launch_template.h": "flash_fwd_splitkv_kernel",
        "lean_fwd_launch_template.h": "lean_fwd_kernel",
    },
    "memory-efficient": {
        "fmha_launch_template.h": "attention_kernel_batched_impl",
        "memory_efficient_attention.cu": "attention_kernel_batched_impl",
    },
    "MoE": {
        "code_architecture.cc": "op:MoE",
        "code_architecture.h": "op:MoE",
        "moe.cc": "op:MoE",
        "moe_gemm_kernels_template.h": "MoeFCGemm",
        "moe_quantization.cc": "op:QMoE",
    },
    "NHWC": {"cudnn_fe_call.cc": "/cudnn_fe_call.cc:"},  # both come with cuDNN 9
}


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reach")
    prefix = Path(os.environ.get("HPCBUILD_TEST_PREFIX", folder / "onnxruntime"))
    if not prefix.exists():
        cuda = ("--cuda=11.2", "--cuda-arch=80", "--fetch-cuda", "--glibc-max=2.26")
        run([*HPCBUILD, "ort", *cuda, "--prefix", prefix, "--no-tarball"])
    architectures = read_manifest(prefix).cuda.architectures
    return mocked_launcher(prefix, folder, 80 if 80 in architectures else max(architectures))


@pytest.fixture(scope="module")
def trials(launcher, tmp_path_factory):
    listing, folder = launcher.with_env(LIST_KERNELS="1"), tmp_path_factory.mktemp("models")
    return conformance.run_trials(listing, conformance.all_cases(), "GPU", folder)


def said(trials, key):
    return {tuple(line.split()) for trial in trials for line in trial.got.said(key)}


def test_every_model_runs_on_the_provider_alone_or_is_refused_as_it_loads(trials):
    for trial in trials:
        if trial.case.is_optional and not trial.got.said("loaded"):
            assert conformance.NO_KERNEL.search(trial.got.error), trial.name
        elif not BEYOND_THE_MOCK.search(trial.got.error):
            assert trial.got.error == "", trial.name
            assert {provider for provider, _, _ in trial.got.nodes} == {"CUDAExecutionProvider"}


def test_a_kernel_is_launched_from_every_batch_of_device_code(trials):
    """Each compiled batch is a module. Those of other GPUs' memory-efficient kernels stay idle."""
    modules = {}
    for module, name in said(trials, "kernel"):
        modules.setdefault(name, set()).add(module)
    own = {name: min(found) for name, found in modules.items() if len(found) == 1}
    reached = {own.get(name) for _, name in said(trials, "launch")}
    assert len(set(own.values())) >= 7
    idle = [name for name, module in own.items() if module not in reached]
    assert [name for name in idle if "attention_kernel_batched_impl" not in name] == []


def test_every_batch_of_host_code_and_every_patched_file_is_reached(launcher, trials):
    batches = (RECIPE / "batches/1.21.0.txt").read_text()
    wanted = set(re.findall(r"(?m)^onnxruntime_providers_cuda (\S+\.cc) ", batches))
    for patch in RECIPE.rglob("*.patch"):
        paths = re.findall(r"(?m)^\+\+\+ (\S*/cuda/\S+)", patch.read_text())
        wanted |= {Path(path).name for path in paths}
    assert wanted - set(SIGNS).union(*OPTIONAL_SIGNS.values()) == set()

    signs, left_out = dict(SIGNS), " ".join(read_manifest(launcher.root).left_out)
    for feature, more in OPTIONAL_SIGNS.items():
        signs |= {} if feature in left_out else more
    if "sm_80" not in trials[0].got.said("gpu")[0]:
        del signs["cubins.cc"]  # it has none for sm_90
    seen = [name for _, name in said(trials, "launch")] + [trial.got.error for trial in trials]
    seen += [f"op:{node[1]}" for each in trials if not each.got.error for node in each.got.nodes]
    up_to_cudnn = [trial for trial in trials if BEYOND_THE_MOCK.search(trial.got.error)]
    seen += [f"op:{trial.case.nodes[-1].operator}" for trial in up_to_cudnn]
    assert [file for file, sign in signs.items() if not any(sign in name for name in seen)] == []


def test_the_mocks_wrong_answers_make_a_report_that_names_the_gpu(launcher):
    with pytest.raises(CheckFailed) as failure:
        list(conformance.check_conformance(launcher))
    report = failure.value.cause
    assert re.search(r"GPU: Mock GPU \(sm_\d+\); driver: .*CUDA 12.6", report)
    assert re.search("back ends that ran: .*MATH", report)
    assert re.search(r"FAIL Relu in fp16: \d+ of \d+ values", report)


def test_a_users_model_shows_the_nodes_that_stay_on_the_cpu(launcher, tmp_path):
    nodes = [graphs.Node("Relu", ["x"], ["a"]), graphs.Node("Det", ["a"])]
    x, y = graphs.declare("x", (2, 2)), graphs.declare("y")
    (tmp_path / "m.onnx").write_bytes(graphs.encode_model(nodes, [y], [x], opset=17))
    report = "\n".join(user_model.run_model(launcher, tmp_path / "m.onnx", True, {}))
    assert re.search("nodes ran on CUDAExecutionProvider: .*Relu 1", report)
    assert "nodes ran on CPUExecutionProvider: Det 1\nnot on the GPU: Det_1" in report
