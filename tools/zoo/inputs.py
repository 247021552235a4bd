"""The models' input sizes, and seeded inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

IMAGE = (1, 3, 224, 224)
DETR_IMAGE = (1, 3, 480, 640)
SPECTROGRAM = (1, 80, 3000)
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Llama:
    """The sizes and the precision of a decoder of that family."""

    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    words: int
    rotary_base: float = 1e5
    dtype: str = "float32"
    is_packed: bool = True
    gives_last_only: bool = False

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def cache(self) -> tuple[int, int, int]:
        return self.layers, self.kv_heads, self.head_size


LLAMAS = {
    "smollm2": Llama(30, 576, 1536, 9, 3, 49152),
    "llama_1b": Llama(16, 2048, 8192, 32, 8, 128256, 5e5, "float16", gives_last_only=True),
}
# Layers, heads, and the size of a head.
SMOLLM2_CACHE = LLAMAS["smollm2"].cache
WHISPER_CACHE = (4, 6, 64)
GPT2_CACHE = (12, 12, 64)
LSTM_STEPS = (500, 1, 256)


def floats(*shape: int) -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tokens(batch: int, length: int, low: int = 1000, high: int = 30000) -> NDArray[Any]:
    return np.random.default_rng(length).integers(low, high, (batch, length))


def sentences(batch: int, length: int) -> Arrays:
    """For MiniLM, with more padding in each sentence than in the one before."""
    ids = tokens(batch, length)
    mask = np.arange(length) < np.linspace(length, 1, batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


def zero_cache(
    layers: int, heads: int, head_size: int, length: int = 0, dtype: str = "float32"
) -> Arrays:
    return {
        f"past_key_values.{layer}.{kind}": np.zeros((1, heads, length, head_size), dtype)
        for layer in range(layers)
        for kind in ("key", "value")
    }
