"""Builds decoders of Llama's family with 4-bit weights, laid out as ONNX Runtime GenAI's are."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .hub import download
from .inputs import SMOLLM2, Llama

POSITIONS, EPSILON = 8192, 1e-5
_BLOCK = 32
_MICROSOFT = "com.microsoft"


def quantise(weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Pairs of 4-bit codes, and scales. The extreme of each block becomes -8."""
    blocks = weights.reshape(len(weights), -1, _BLOCK)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1) / -8
    codes = (np.rint(blocks / np.where(scales, scales, 1)) + 8).clip(0, 15).astype(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4, scales.ravel()


class _Builder:
    def __init__(self, sizes: Llama, random: bool) -> None:
        self.sizes = sizes
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._rng = np.random.default_rng(0)
        self._published = {}
        if not random:
            from safetensors import deserialize

            file = Path(download(SMOLLM2, "model.safetensors"))
            self._published = dict(deserialize(file.read_bytes()))  # type: ignore[no-untyped-call]

    def weights(self, name: str, *shape: int) -> NDArray[Any]:
        if self._published:
            data = self._published[f"model.{name}.weight"]["data"]
            return np.frombuffer(data, ml_dtypes.bfloat16).astype(np.float32).reshape(shape)
        values = self._rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        return values + 1 if len(shape) == 1 else values

    def constant(self, name: str, values: Any) -> str:
        array = np.asarray(values)
        stored = array.astype(self.sizes.dtype) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(stored, name))
        return name

    def node(self, op: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        names = outputs or (f"{op}_{len(self.nodes)}",)
        self.nodes.append(helper.make_node(op, inputs, names, f"/{names[0]}", **attributes))
        return names[0]

    def product(self, name: str, x: str, weights: NDArray[Any]) -> str:
        columns, depth = weights.shape
        if not self.sizes.is_packed:
            return self.node("MatMul", [x, self.constant(f"{name}.weight", weights.T)], name)
        codes, scales = quantise(weights)
        return self.node(
            "MatMulNBits",
            [x, self.constant(f"{name}.codes", codes), self.constant(f"{name}.scales", scales)],
            name,
            domain=_MICROSOFT,
            N=columns,
            K=depth,
            bits=4,
            block_size=_BLOCK,
            accuracy_level=0,
        )

    def linear(self, name: str, x: str, columns: int, depth: int = 0) -> str:
        return self.product(name, x, self.weights(name, columns, depth or self.sizes.width))

    def norm(self, name: str, x: str, added: str, keep_sum: bool = True) -> tuple[str, str]:
        """The norm of `x + added`, and that sum."""
        scale = self.constant(f"{name}.weight", self.weights(name, self.sizes.width))
        if not added:
            op = "SimplifiedLayerNormalization"
            return self.node(op, [x, scale], name, epsilon=EPSILON, axis=-1, stash_type=1), x
        outputs = [name, "", "", f"{name}.sum"] if keep_sum else [name]
        op = "SkipSimplifiedLayerNormalization"
        self.node(op, [x, added, scale], *outputs, domain=_MICROSOFT, epsilon=EPSILON)
        return name, outputs[-1]

    def attention(self, layer: int, x: str) -> str:
        name, sizes = f"layers.{layer}.self_attn", self.sizes
        projections = [
            self.linear(f"{name}.{kind}_proj", x, heads * sizes.head_size)
            for kind, heads in zip(
                "qkv", (sizes.heads, sizes.kv_heads, sizes.kv_heads), strict=True
            )
        ]
        pasts = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        attended = self.node(
            "GroupQueryAttention",
            [*projections, *pasts, "seqlens_k", "total_length", "cos_cache", "sin_cache"],
            name,
            f"present.{layer}.key",
            f"present.{layer}.value",
            domain=_MICROSOFT,
            num_heads=sizes.heads,
            kv_num_heads=sizes.kv_heads,
            scale=sizes.head_size**-0.5,
            do_rotary=1,
            rotary_interleaved=0,
        )
        return self.linear(f"{name}.o_proj", attended, self.sizes.width)

    def perceptron(self, name: str, x: str) -> str:
        gate = self.linear(f"{name}.gate_proj", x, self.sizes.hidden)
        up = self.linear(f"{name}.up_proj", x, self.sizes.hidden)
        gate = self.node("Mul", [gate, self.node("Sigmoid", [gate])])
        return self.linear(
            f"{name}.down_proj", self.node("Mul", [gate, up]), self.sizes.width, self.sizes.hidden
        )

    def positions(self) -> None:
        """The lengths and the rotary tables that all layers share."""
        ones = self.constant("ones", [1])
        count = self.node("ReduceSum", ["attention_mask", ones], keepdims=0)
        self.node("Cast", [self.node("Sub", [count, ones])], "seqlens_k", to=TensorProto.INT32)
        shape = self.node("Shape", ["attention_mask"])
        length = self.node("Gather", [shape, self.constant("one", 1)], axis=0)
        self.node("Cast", [length], "total_length", to=TensorProto.INT32)
        rates = self.sizes.rotary_base ** -(
            np.arange(0, self.sizes.head_size, 2) / self.sizes.head_size
        )
        angles = np.outer(np.arange(POSITIONS), rates)
        self.constant("cos_cache", np.cos(angles).astype(np.float32))
        self.constant("sin_cache", np.sin(angles).astype(np.float32))


def _declare(name: str, dtype: Any, *shape: int | str) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["batch_size", *shape])


def _cache(sizes: Llama, prefix: str, length: str) -> list[Any]:
    return [
        _declare(f"{prefix}.{layer}.{kind}", sizes.dtype, sizes.kv_heads, length, sizes.head_size)
        for layer in range(sizes.layers)
        for kind in ("key", "value")
    ]


def write(sizes: Llama, target: Path, random: bool) -> None:
    """The published weights are SmolLM2's."""
    b = _Builder(sizes, random)
    embeddings = b.weights("embed_tokens", sizes.words, sizes.width)
    x, added = b.node("Gather", [b.constant("embeddings", embeddings), "input_ids"]), ""
    b.positions()
    for layer in range(sizes.layers):
        normal, x = b.norm(f"layers.{layer}.input_layernorm", x, added)
        added = b.attention(layer, normal)
        normal, x = b.norm(f"layers.{layer}.post_attention_layernorm", x, added)
        added = b.perceptron(f"layers.{layer}.mlp", normal)
    x = b.norm("norm", x, added, keep_sum=False)[0]
    if sizes.gives_last_only:
        x = b.node("Gather", [x, b.constant("last", [-1])], axis=1)
    b.product("logits", x, embeddings)

    inputs = [
        _declare("input_ids", np.int64, "sequence_length"),
        _declare("attention_mask", np.int64, "total_sequence_length"),
        *_cache(sizes, "past_key_values", "past_sequence_length"),
    ]
    positions = 1 if sizes.gives_last_only else "sequence_length"
    outputs = [
        _declare("logits", sizes.dtype, positions, sizes.words),
        *_cache(sizes, "present", "total_sequence_length"),
    ]
    graph = helper.make_graph(b.nodes, "llama", inputs, outputs, b.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_MICROSOFT, 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), target)
