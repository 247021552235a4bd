"""The benchmark's models, with random weights, their inputs and their right answers."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import zoo
from zoo import inputs, trials
from zoo.decoding import continuation
from zoo.inputs import Arrays

# The zoo's name for each, and for MiniLM the batch.
FIVE = {
    "ResNet-18": ("resnet18", 1),
    "ResNet-50": ("resnet50", 1),
    "MobileNetV2": ("mobilenet_v2", 1),
    "MiniLM 1x128": ("minilm", 1),
    "MiniLM 32x128": ("minilm", 32),
}
DECODER = "SmolLM2 4-bit"
ALL = FIVE | {
    "ViT-base": ("vit", 1),
    "Whisper-tiny encoder": ("whisper_encoder", 1),
    DECODER: ("smollm2", 1),
}
PROMPT_TOKENS, NEW_TOKENS = 32, 128


@dataclass
class Workload:
    """`expected` is the first output. `generated` is the decoder's logits after the new tokens."""

    name: str
    path: Path
    inputs: Arrays
    expected: NDArray[Any]
    generated: NDArray[Any] | None = None


def is_right(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    return trials.relative_error(actual, expected) <= 1e-4


def _inputs(model: str, batch: int) -> Arrays:
    match model:
        case "minilm":
            return inputs.sentences(batch, 128)
        case "whisper_encoder":
            return {"input_features": inputs.floats(*inputs.SPECTROGRAM)}
        case "smollm2":
            ids = inputs.tokens(batch, PROMPT_TOKENS)
            cache = inputs.zero_cache(*inputs.SMOLLM2_CACHE)
            return {"input_ids": ids, "attention_mask": np.ones_like(ids)} | cache
    return {"image": inputs.floats(*inputs.IMAGE)}


def prepare(name: str, generate: bool) -> Workload:
    model, batch = ALL[name]
    path, feed = zoo.path(model, random=True), _inputs(model, batch)
    run = trials.onnx_runtime(path)
    workload = Workload(name, path, feed, next(iter(run(feed).values())))
    if generate and name == DECODER:
        workload.generated = next(islice(continuation(run, feed["input_ids"]), NEW_TOKENS, None))
    return workload
