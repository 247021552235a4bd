"""Times a decoder's prompts and tokens, and a series of sentences, at new lengths and seen ones."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import tilewright as tw
from zoo.decoding import Run
from zoo.inputs import Arrays

from . import plugin
from .onnx_runtime import Bound, cpu_session, upload, webgpu_session
from .workloads import NEW_TOKENS, Decoding, Workload, next_cache

TOKENS = "decoding, tokens a second"
PROMPT = "a prompt, milliseconds"
SENTENCE = "a sentence, mean milliseconds"
PASSES = ("new", "seen")
WARM_UP_TOKENS = 4

# By the title of a table, and then by what follows the model's name in a row.
Measured = dict[str, dict[str, float]]
Loader = Callable[[Workload], Run]


def _with_context(run: Run, workload: Workload, upload: Callable[[Any], Any]) -> Run:
    """It goes to the device once."""
    context = workload.decoding.context if workload.decoding else {}
    uploaded = {name: upload(array) for name, array in context.items()}
    return lambda inputs: run({**inputs, **uploaded})


def ours(device: str, workload: Workload) -> Run:
    model = tw.Model(workload.path, device)
    return _with_context(model.run, workload, partial(tw.asarray, device=model.device))


def as_plugin(device: str, workload: Workload) -> Run:
    target = tw.Device(device)
    run = (plugin.decoder if workload.decoding else plugin.plain)(workload.path, target)
    return _with_context(run, workload, partial(plugin.upload, device=target))


def _on_cpu(threads: int, workload: Workload) -> Run:
    session = cpu_session(workload.path, threads)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _plain(workload: Workload) -> Run:
    session = webgpu_session(workload.path, capture=False, cpu_nodes=True)
    return lambda inputs: {"states": session.run(None, inputs)[0]}


def _growing(workload: Workload) -> Run:
    """Each step makes a longer cache, which stays on the device."""
    session = webgpu_session(workload.path, capture=False, cpu_nodes=True)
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

    return _with_context(run, workload, partial(upload, session))


def _longest_cache(workload: Workload) -> Arrays:
    decoding = workload.decoding
    if not decoding or not decoding.can_share_cache:
        raise RuntimeError("a Concat cannot write to its input")
    return {
        name: np.zeros((*x.shape[:2], decoding.tokens.size, x.shape[3]), x.dtype)
        for name, x in decoding.empty_cache.items()
    }


def _share_cache(bound: Bound) -> None:
    for name, value in bound.values.items():
        if name.startswith("past"):
            bound.binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)


def _shared(workload: Workload) -> Run:
    """Pasts and presents are the same buffers, of the longest length."""
    cache = _longest_cache(workload)
    bound = Bound(webgpu_session(workload.path, capture=False, cpu_nodes=True), cache, None)
    bound.binding.bind_output("logits")
    _share_cache(bound)

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        for name in ("input_ids", "attention_mask"):
            bound.binding.bind_cpu_input(name, inputs[name])
        bound.binding.bind_output("logits")
        bound.start()
        return {"logits": bound.binding.get_outputs_as_ortvaluevector()[0].numpy()}

    return run


def _captured(workload: Workload) -> Run:
    """Shared buffers, and a captured step of one token. A prompt goes in token by token."""
    cache = _longest_cache(workload)
    longest = next(iter(cache.values())).shape[2]

    def step(token: int, length: int) -> dict[str, Any]:
        mask = (np.arange(longest) < length).astype(np.int64)
        return {"input_ids": np.array([[token]]), "attention_mask": mask[None]}

    session = webgpu_session(workload.path, capture=True, fixed=step(0, 1))
    like = np.empty(session.get_outputs()[0].shape, workload.expected.dtype)
    bound = Bound(session, step(0, 1) | cache, like)
    _share_cache(bound)

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        ids = inputs["input_ids"][0]
        for length, token in enumerate(ids, inputs["attention_mask"].size - len(ids) + 1):
            logits = bound.run(step(token, length))
        return {"logits": logits}

    return run


def peers(workload: Workload, threads: int) -> dict[str, Loader]:
    """`threads` is 0 on a GPU."""
    if threads:
        return {"ORT": partial(_on_cpu, threads)}
    if not workload.decoding:
        return {"ORT WebGPU": _plain}
    modes = {"growing": _growing, "shared": _shared, "captured": _captured}
    return {f"ORT WebGPU, {mode}": load for mode, load in modes.items()}


def _generate(run: Run, decoding: Decoding, prompt: int, count: int) -> list[tuple[float, Any]]:
    """The seconds that the prompt took, and then all the tokens, each with the logits after it."""
    cache, start, parts = decoding.empty_cache, 0, []
    for ends in ([prompt], range(prompt + 1, prompt + count + 1)):
        began = time.perf_counter()
        for end in ends:
            outputs = run(decoding.feed(start, end) | cache)
            logits, cache, start = np.asarray(outputs["logits"])[0, -1], next_cache(outputs), end
        parts.append((time.perf_counter() - began, logits))
    return parts


def _time_decoding(run: Run, workload: Workload, decoding: Decoding) -> Measured:
    _generate(run, decoding, WARM_UP_TOKENS, WARM_UP_TOKENS)
    measured: Measured = {TOKENS: {}, PROMPT: {}}
    for prompt in decoding.prompts:
        for which in PASSES:
            (first, before), (rest, after) = _generate(run, decoding, prompt, NEW_TOKENS)
            for length, logits in ((prompt, before), (prompt + NEW_TOKENS, after)):
                if not workload.is_right(logits, decoding.logits[length]):
                    raise RuntimeError(f"the logits after {length} tokens are wrong")
            measured[PROMPT][f"{prompt}, {which}"] = first * 1e3
            measured[TOKENS][f"after {prompt}, {which}"] = NEW_TOKENS / rest
    return measured


def _time_series(run: Run, workload: Workload) -> Measured:
    np.asarray(run(workload.inputs)["states"])
    means = {}
    for which in PASSES:
        began = time.perf_counter()
        results = [np.asarray(run(feed)["states"]) for feed, _ in workload.series]
        means[f"of {which} lengths"] = (time.perf_counter() - began) / len(results) * 1e3
        if not all(map(workload.is_right, results, (right for _, right in workload.series))):
            raise RuntimeError("a sentence's result is wrong")
    return {SENTENCE: means}


def measure(load: Loader, workload: Workload) -> Measured:
    """After one short input, so that the model has loaded."""
    run, decoding = load(workload), workload.decoding
    return _time_decoding(run, workload, decoding) if decoding else _time_series(run, workload)
