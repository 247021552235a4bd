"""Times the decoder's first generation, in which every cache length is new."""

import time
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import tilewright as tw
from zoo.decoding import Run, continuation
from zoo.inputs import SMOLLM2_CACHE, zero_cache

from .onnx_runtime import Bound, webgpu_session
from .workloads import NEW_TOKENS, PROMPT_TOKENS, Workload, is_right

_LONGEST = PROMPT_TOKENS + NEW_TOKENS
_WARM_UP_TOKENS = 4


def ours(device: str, path: Path) -> Run:
    return tw.Model(path, device).run


def _growing(path: Path) -> Run:
    """Each step makes a longer cache, which stays on the device."""
    session = webgpu_session(path, capture=False, cpu_nodes=True)
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        binding = session.io_binding()
        for name, value in inputs.items():
            on_host = isinstance(value, np.ndarray)
            (binding.bind_cpu_input if on_host else binding.bind_ortvalue_input)(name, value)
        for name in names:
            binding.bind_output(name, "cpu" if name == "logits" else "webgpu")
        session.run_with_iobinding(binding)
        outputs = dict(zip(names, binding.get_outputs(), strict=True))
        return outputs | {"logits": outputs["logits"].numpy()}

    return run


def _share_cache(bound: Bound) -> None:
    for name, value in bound.values.items():
        if name.startswith("past"):
            bound.binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)


def _shared(path: Path) -> Run:
    """Pasts and presents are the same buffers, of the longest length."""
    session = webgpu_session(path, capture=False, cpu_nodes=True)
    bound = Bound(session, zero_cache(*SMOLLM2_CACHE, _LONGEST), None)
    bound.binding.bind_output("logits")
    _share_cache(bound)

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        for name in ("input_ids", "attention_mask"):
            bound.binding.bind_cpu_input(name, inputs[name])
        bound.binding.bind_output("logits")
        bound.start()
        return {"logits": bound.binding.get_outputs_as_ortvaluevector()[0].numpy()}

    return run


def _captured(path: Path) -> Run:
    """Shared buffers, and a captured step of one token. A prompt goes in token by token."""

    def step(token: int, length: int) -> dict[str, Any]:
        mask = (np.arange(_LONGEST) < length).astype(np.int64)
        return {"input_ids": np.array([[token]]), "attention_mask": mask[None]}

    session = webgpu_session(path, capture=True, fixed=step(0, 1))
    like = np.empty(session.get_outputs()[0].shape, np.float32)
    bound = Bound(session, step(0, 1) | zero_cache(*SMOLLM2_CACHE, _LONGEST), like)
    _share_cache(bound)

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        ids = inputs["input_ids"][0]
        for length, token in enumerate(ids, inputs["attention_mask"].size - len(ids) + 1):
            logits = bound.run(step(token, length))
        return {"logits": logits}

    return run


PEERS: dict[str, Callable[[Path], Run]] = {
    "ORT WebGPU, growing": _growing,
    "ORT WebGPU, shared": _shared,
    "ORT WebGPU, captured": _captured,
}


def tokens_a_second(load: Callable[[Path], Run], workload: Workload) -> float:
    """Of the steps after the prompt's. A wrong token on the way changes the last logits."""
    run, prompt = load(workload.path), workload.inputs["input_ids"]
    list(islice(continuation(run, prompt[:, :_WARM_UP_TOKENS]), _WARM_UP_TOKENS))
    steps = continuation(run, prompt)
    if not is_right(next(steps), workload.expected[0, -1]):
        raise RuntimeError("the prompt's logits are wrong")
    began = time.perf_counter()
    last = next(islice(steps, NEW_TOKENS - 1, None))
    seconds = time.perf_counter() - began
    assert workload.generated is not None
    if not is_right(last, workload.generated):
        raise RuntimeError("the last token's logits are wrong")
    return NEW_TOKENS / seconds
