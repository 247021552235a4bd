"""The benchmark's models, with random weights, their inputs and their right answers."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import zoo
from zoo import inputs, trials
from zoo.decoding import Run
from zoo.files import PRECISIONS
from zoo.inputs import LLAMAS, Arrays

from .isolation import isolated

# The zoo's name for each, and the batch.
FIVE = {
    "ResNet-18": ("resnet18", 1),
    "ResNet-50": ("resnet50", 1),
    "MobileNetV2": ("mobilenet_v2", 1),
    "MiniLM 1x128": ("minilm", 1),
    "MiniLM 32x128": ("minilm", 32),
}
NETWORKS = FIVE | {
    "ResNet-50 x32": ("resnet50", 32),
    "ViT-base": ("vit", 1),
    "Whisper-tiny encoder": ("whisper_encoder", 1),
    "Whisper-base encoder": ("whisper_base", 1),
    "BERT 8x512": ("bert_base", 8),
    "LSTM": ("lstm", 1),
    "GRU": ("gru", 1),
    "ResNet-50 f16": ("resnet50_fp16", 1),
    "ResNet-50 x32 f16": ("resnet50_fp16", 32),
    "MobileNetV2 f16": ("mobilenet_v2_fp16", 1),
    "MiniLM 1x128 f16": ("minilm_fp16", 1),
    "ViT-base f16": ("vit_fp16", 1),
    "Whisper-base encoder f16": ("whisper_base_fp16", 1),
    "BERT 8x512 f16": ("bert_base_fp16", 8),
    "MiniLM 1x16 int8": ("minilm_int8", 1),
    "MiniLM 1x128 int8": ("minilm_int8", 1),
    "BERT 8x512 int8": ("bert_base_int8", 8),
    "BERT 1x512 int8": ("bert_base_int8", 1),
    "ResNet-18 int8": ("resnet18_qdq", 1),
    "MobileNetV2 int8": ("mobilenet_v2_qdq", 1),
}
# The zoo's name for each, and the lengths of its prompts.
DECODERS = {
    "SmolLM2 4-bit": ("smollm2", (32,)),
    "Llama 1B q4f16": ("llama_1b", (128, 131, 512, 4000)),
    "GPT-2 with Concat": ("gpt2", (32,)),
    "GPT-2 f16": ("gpt2_fp16", (32,)),
    "GPT-2 int8": ("gpt2_int8", (32,)),
    "Whisper-tiny decoder": ("whisper_decoder", (4,)),
}
SENTENCES = "Sentences"
ALL = [*NETWORKS, *DECODERS, SENTENCES]
NEW_TOKENS = 128


@dataclass
class Decoding:
    """Each prompt is the start of `tokens`, and is followed by the next ones, a step each.

    So every contestant does the same work, even where rounding would change its choice of token.
    `logits` has the right ones after some numbers of tokens. A decoder with a `context`, which is
    the keys and values of cross-attention, is given that at every step, and no mask.
    """

    prompts: tuple[int, ...]
    tokens: NDArray[Any]
    empty_cache: Arrays
    can_share_cache: bool
    context: Arrays = field(default_factory=dict)
    logits: dict[int, NDArray[Any]] = field(default_factory=dict)

    def feed(self, start: int, end: int) -> Arrays:
        rest = self.context or {"attention_mask": np.ones((1, end), np.int64)}
        return {"input_ids": self.tokens[:, start:end]} | rest


@dataclass
class Workload:
    """`expected` is the first output. `series` has inputs of other shapes, each with its own."""

    name: str
    path: Path
    inputs: Arrays
    expected: NDArray[Any]
    tolerance: float
    decoding: Decoding | None = None
    series: list[tuple[Arrays, NDArray[Any]]] = field(default_factory=list)

    def is_right(self, actual: NDArray[Any], expected: NDArray[Any] | None = None) -> bool:
        wanted = self.expected if expected is None else expected
        return trials.relative_error(actual, wanted) <= self.tolerance


def next_cache(outputs: Any) -> dict[str, Any]:
    return {
        name.replace("present", "past_key_values"): value
        for name, value in outputs.items()
        if name.startswith("present")
    }


def _model_of(name: str) -> str:
    return "bert_small" if name == SENTENCES else (NETWORKS.get(name) or DECODERS[name])[0]


def _inputs(name: str) -> Arrays:
    model, batch = NETWORKS[name]
    if model.startswith(("minilm", "bert")):
        return inputs.sentences(batch, int(name.split()[1].partition("x")[2]))
    if model.startswith("whisper"):
        return {"input_features": inputs.floats(*inputs.SPECTROGRAM)}
    if model in ("lstm", "gru"):
        return {"x": inputs.floats(*inputs.LSTM_STEPS)}
    return {"image": inputs.floats(batch, *inputs.IMAGE[1:])}


def _decoding(name: str) -> Decoding:
    model, prompts = DECODERS[name]
    tokens = inputs.tokens(1, max(prompts) + NEW_TOKENS)
    if sizes := LLAMAS.get(model):
        return Decoding(prompts, tokens, inputs.zero_cache(*sizes.cache, 0, sizes.dtype), True)
    if model.startswith("gpt2"):
        return Decoding(prompts, tokens, inputs.zero_cache(*inputs.GPT2_CACHE), False)
    heard = inputs.zero_cache(*inputs.WHISPER_CACHE, inputs.SPECTROGRAM[2] // 2)
    context = {
        n.replace("past_key_values", "cross"): inputs.floats(*x.shape) for n, x in heard.items()
    }
    return Decoding(prompts, tokens, inputs.zero_cache(*inputs.WHISPER_CACHE), False, context)


def _add_logits(decoding: Decoding, run: Run) -> None:
    cache, start = decoding.empty_cache, 0
    for end in sorted(length + more for length in decoding.prompts for more in (0, NEW_TOKENS)):
        outputs = run(decoding.feed(start, end) | cache)
        decoding.logits[end], cache, start = outputs["logits"][0, -1], next_cache(outputs), end


def _prepare(name: str) -> Workload:
    model = _model_of(name)
    path = zoo.path(model, random=True)
    run = trials.onnx_runtime(path)
    decoding = _decoding(name) if name in DECODERS else None
    if decoding:
        _add_logits(decoding, run)
        feed = decoding.feed(0, decoding.prompts[0]) | decoding.empty_cache
    else:
        feed = inputs.sentences(1, 7) if name == SENTENCES else _inputs(name)
    # A peer sums in f16, and a last bit moves a quantised activation by a whole step.
    tolerance = 5e-2 if name.endswith(("f16", "int8")) else 1e-4
    workload = Workload(name, path, feed, next(iter(run(feed).values())), tolerance, decoding)
    if name == SENTENCES:
        for length in np.random.default_rng(0).permutation(np.arange(8, 256))[:100]:
            sentence = inputs.sentences(1, length)
            workload.series.append((sentence, run(sentence)["states"]))
    return workload


def _attempt(job: Any, name: str) -> Any:
    try:
        return isolated(partial(job, name), seconds=900)
    except RuntimeError as error:
        return str(error)


def prepare(names: list[str]) -> dict[str, Workload | str]:
    """Each workload, or why it cannot be built. Building takes every core, so it comes first."""
    began = time.monotonic()
    parts = [_model_of(name).rpartition("_") for name in names]
    sources = {source for source, _, precision in parts if precision in PRECISIONS}
    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
        list(pool.map(partial(_attempt, partial(zoo.path, random=True)), sources))
        prepared = list(pool.map(partial(_attempt, _prepare), names))
    print(f"Built the models in {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
    return dict(zip(names, prepared, strict=True))
