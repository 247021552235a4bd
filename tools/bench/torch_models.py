"""Some of the models in PyTorch, with the weights of their ONNX files."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

import zoo
from zoo import shapes, vision

from .frameworks import HAS_CUDA, torch_runner
from .timing import Runner
from .workloads import NETWORKS, Workload

_IMAGES = ("resnet18", "resnet50", "mobilenet_v2")
_SOURCES = (*_IMAGES, "minilm", "bert_base", "whisper_base", "lstm", "gru")
NAMES = [name for name, (model, _) in NETWORKS.items() if model.removesuffix("_fp16") in _SOURCES]
_HEADS, _EPSILON = 12, 1e-12


def _minilm_weights() -> dict[str, Any]:
    graph = onnx.load(zoo.path("minilm", random=True)).graph
    w = {x.name: torch.tensor(numpy_helper.to_array(x)) for x in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in w:
            name = node.name.strip("/").replace("/", ".").replace("MatMul", "weight")
            w[name] = w[node.input[1]].T.contiguous()
    return w


def _bert(weights: dict[str, Any], count: int, device: str, dtype: Any) -> Callable[..., Any]:
    """With one product for queries, keys and values, and PyTorch's fused attention."""
    w = {name: x.to(device, dtype) for name, x in weights.items()}
    layers = [f"encoder.layer.{i}" for i in range(count)]
    for layer in layers:
        for kind in ("weight", "bias"):
            parts = [w[f"{layer}.attention.self.{x}.{kind}"] for x in ("query", "key", "value")]
            w[f"{layer}.qkv.{kind}"] = torch.cat(parts)

    def linear(name: str, x: Any) -> Any:
        return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(name: str, x: Any) -> Any:
        scale, bias = w[f"{name}.LayerNorm.weight"], w[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(x, scale.shape, scale, bias, _EPSILON)

    def add_and_norm(name: str, x: Any, branch: Any) -> Any:
        return norm(name, x + linear(f"{name}.dense", branch))

    def forward(ids: Any, mask: Any, types: Any) -> Any:
        x = functional.embedding(ids, w["embeddings.word_embeddings.weight"])
        x = x + functional.embedding(types, w["embeddings.token_type_embeddings.weight"])
        x = norm("embeddings", x + w["embeddings.position_embeddings.weight"][: ids.shape[1]])
        bias = (1 - mask[:, None, None]).to(dtype) * -1e4
        for layer in layers:
            q, k, v = linear(f"{layer}.qkv", x).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2)
            x = add_and_norm(f"{layer}.attention.output", x, mixed.flatten(2))
            hidden = functional.gelu(linear(f"{layer}.intermediate.dense", x))
            x = add_and_norm(f"{layer}.output", x, hidden)
        return x

    return forward


def _network(model: str, device: str, dtype: Any) -> Callable[..., Any]:
    if model == "minilm":
        return _bert(_minilm_weights(), 6, device, dtype)
    if model == "bert_base":
        return _bert(shapes.bert().state_dict(), 12, device, dtype)
    if model in _IMAGES:
        # The matrix units want the channels last.
        order = torch.channels_last if dtype == torch.float16 else torch.contiguous_format
        fused = fuse(vision.convolutional(model, random=True)).to(
            device, dtype, memory_format=order
        )
        return lambda image: fused(image.to(dtype, memory_format=order))
    layers = shapes.whisper_base("sdpa") if model == "whisper_base" else shapes.recurrent(model)
    layers.to(device, dtype)
    return lambda x: layers(x.to(dtype))[0]


def runner(workload: Workload, on_cuda: bool = True) -> Runner:
    """Batch norms are folded into the convolutions, as they are in the ONNX files."""
    if on_cuda and not HAS_CUDA:
        raise RuntimeError("PyTorch has no CUDA device")
    device = "cuda" if on_cuda else "cpu"
    model, is_half, _ = NETWORKS[workload.name][0].partition("_fp16")
    network = _network(model, device, torch.float16 if is_half else torch.float32)
    inputs = [torch.tensor(array, device=device) for array in workload.inputs.values()]
    return torch_runner(lambda: network(*inputs).float(), on_cuda, repeats=2)
