"""The models: two from Hugging Face, two from the `onnx` wheel, and three with seeded weights."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

MINILM = "Xenova/all-MiniLM-L6-v2"
# Whole networks, with constants in place of their trained weights.
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
RANDOM = np.random.default_rng(0)


def gather_models(folder: Path) -> dict[str, Path]:
    return {
        "MiniLM-L6": Path(hf_hub_download(MINILM, "onnx/model.onnx")),
        "MiniLM-L6, int8": Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx")),
        "ResNet-50": LIGHT / "light_resnet50.onnx",
        "ShuffleNet": LIGHT / "light_shufflenet.onnx",
        "int4 projection": _int4_projection(folder / "int4.onnx"),
        "LSTM": _lstm(folder / "lstm.onnx"),
        "small MLP": _mlp(folder / "mlp.onnx"),
    }


def _int4_projection(file: Path, size: int = 4096, block: int = 32) -> Path:
    """One step of a quantised language model's layer."""
    weights = {
        "w": RANDOM.integers(0, 256, (size, size // block, block // 2), np.uint8),
        "scales": _floats(size * size // block),
    }
    settings = {"K": size, "N": size, "bits": 4, "block_size": block, "accuracy_level": 4}
    node = helper.make_node(
        "MatMulNBits", ["x", *weights], ["y"], domain="com.microsoft", **settings
    )
    return _save(file, [node], [1, size], weights)


def _lstm(file: Path, size: int = 128) -> Path:
    weights = {"w": _floats(1, 4 * size, size), "r": _floats(1, 4 * size, size)}
    node = helper.make_node("LSTM", ["x", *weights], ["y"], hidden_size=size)
    return _save(file, [node], [100, 8, size], weights)


def _mlp(file: Path) -> Path:
    """A simulation's surrogate model, so small that the time goes into the framework."""
    nodes, weights, value = [], {}, "x"
    for layer, shape in enumerate(pairwise((16, 64, 64, 64, 8))):
        weights |= {f"w{layer}": _floats(*shape), f"b{layer}": _floats(shape[1])}
        nodes.append(helper.make_node("Gemm", [value, f"w{layer}", f"b{layer}"], [f"sum{layer}"]))
        nodes.append(helper.make_node("Tanh", [f"sum{layer}"], [value := f"out{layer}"]))
    return _save(file, nodes, [16, 16], weights)


def _floats(*shape: int) -> np.ndarray:
    return RANDOM.normal(0, 0.1, shape).astype(np.float32)


def _save(
    file: Path, nodes: list[onnx.NodeProto], shape: list[int], weights: dict[str, np.ndarray]
) -> Path:
    graph = helper.make_graph(
        nodes,
        file.stem,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), file)
    return file
