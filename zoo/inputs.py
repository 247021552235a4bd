"""The models' input sizes, and seeded inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

IMAGE = (1, 3, 224, 224)
DETR_IMAGE = (1, 3, 480, 640)
SPECTROGRAM = (1, 80, 3000)
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Layers, heads, and the size of a head.
SMOLLM2_CACHE = (30, 3, 64)
WHISPER_CACHE = (4, 6, 64)


def floats(*shape: int) -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tokens(batch: int, length: int, low: int = 1000, high: int = 30000) -> NDArray[Any]:
    return np.random.default_rng(length).integers(low, high, (batch, length))


def sentences(batch: int, length: int) -> Arrays:
    """For MiniLM, with more padding in each sentence than in the one before."""
    ids = tokens(batch, length)
    mask = np.arange(length) < np.linspace(length, 1, batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


def zero_cache(layers: int, heads: int, head_size: int, length: int = 0) -> Arrays:
    return {
        f"past_key_values.{layer}.{kind}": np.zeros((1, heads, length, head_size), np.float32)
        for layer in range(layers)
        for kind in ("key", "value")
    }
