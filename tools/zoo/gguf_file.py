"""Writes a decoder of llama.py as a GGUF file, with the same 4-bit codes and scales."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from .files import cached
from .inputs import LLAMAS, Llama
from .llama import EPSILON, POSITIONS

# Token n is the character of this code plus n, so that a text can spell any tokens.
FIRST_CHARACTER = 0x10000
_PRODUCTS = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
_NORMS = {"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm"}


def _q4_0(pairs: NDArray[Any], scales: NDArray[Any]) -> NDArray[Any]:
    """A block there is its scale, and then bytes that each hold codes i and i + 16."""
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:2], 32)
    halves = scales.astype(np.float16).reshape(*pairs.shape[:2], 1).view(np.uint8)
    blocks = np.concatenate([halves, codes[..., :16] | codes[..., 16:] << 4], -1)
    return blocks.reshape(len(pairs), -1)


def _describe(writer: Any, sizes: Llama) -> None:
    writer.add_block_count(sizes.layers)
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.hidden)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_rope_freq_base(sizes.rotary_base)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([chr(FIRST_CHARACTER + token) for token in range(sizes.words)])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)


def _write(source: Path, target: Path) -> None:
    sizes = LLAMAS[source.stem]
    arrays = {x.name: numpy_helper.to_array(x) for x in onnx.load(source).graph.initializer}
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, sizes)

    def add_product(name: str, new_name: str) -> None:
        rows = _q4_0(arrays[f"{name}.codes"], arrays[f"{name}.scales"])
        if new_name.endswith(("attn_q", "attn_k")):  # It rotates neighbours, and not halves.
            by_half = rows.reshape(-1, 2, sizes.head_size // 2, rows.shape[1])
            rows = by_half.swapaxes(1, 2).reshape(rows.shape)
        writer.add_tensor(f"{new_name}.weight", rows, raw_dtype=gguf.GGMLQuantizationType.Q4_0)

    writer.add_tensor("token_embd.weight", arrays["embeddings"])
    writer.add_tensor("output_norm.weight", arrays["norm.weight"].astype(np.float32))
    add_product("logits", "output")
    for layer in range(sizes.layers):
        for name, new_name in _PRODUCTS.items():
            add_product(f"layers.{layer}.{name}", f"blk.{layer}.{new_name}")
        for name, new_name in _NORMS.items():
            gains = arrays[f"layers.{layer}.{name}.weight"].astype(np.float32)
            writer.add_tensor(f"blk.{layer}.{new_name}.weight", gains)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def path(source: Path) -> Path:
    return cached(f"{source.parent.name}/{source.stem}.gguf", lambda target: _write(source, target))
