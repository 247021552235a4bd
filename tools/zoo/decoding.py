"""Greedy decoding with a key-value cache, on any runtime."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .inputs import SMOLLM2_CACHE, zero_cache

Run = Callable[[Mapping[str, Any]], Mapping[str, Any]]


def greedy(
    run: Run, ids: NDArray[Any], state: Mapping[str, Any], masked: bool
) -> Iterator[NDArray[Any]]:
    """The logits of each next token. The cache goes back in just as `run` returned it."""
    inputs, length = dict(state), 0
    while True:
        length += ids.shape[1]
        inputs["input_ids"] = ids
        if masked:
            inputs["attention_mask"] = np.ones((1, length), np.int64)
        outputs = run(inputs)
        logits = np.asarray(outputs["logits"])[0, -1]
        yield logits
        ids = np.array([[logits.argmax()]])
        for name, value in outputs.items():
            if name.startswith("present"):
                inputs[name.replace("present", "past_key_values")] = value


def continuation(run: Run, prompt: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """`greedy` for SmolLM2, from an empty cache."""
    return greedy(run, prompt, zero_cache(*SMOLLM2_CACHE), masked=True)
