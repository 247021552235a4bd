"""How memory and the number of pipelines go over many runs, and how loading goes with size."""

import argparse
import os
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import tilewright as tw
from tilewright import _native

from .isolation import isolated
from .memory import MIB, device_bytes, peak_resident_bytes, resident_bytes

WIDTH, WORDS, NODES_IN_LAYER = 16, 100, 10


def transformer(layers: int) -> bytes:
    """Attention and a projection in each layer, over any batch and length."""
    rng, make = np.random.default_rng(0), helper.make_node
    shapes = {"words": (WORDS, WIDTH), "gain": (WIDTH,)}
    nodes = [make("Gather", ["words", "ids"], ["x0"])]
    for i in range(layers):
        x, shapes[f"u{i}"], shapes[f"w{i}"] = f"x{i}", (WIDTH, WIDTH), (WIDTH, WIDTH)
        nodes += [
            make("MatMul", [x, f"u{i}"], [f"q{i}"]),
            make("Transpose", [x], [f"k{i}"], perm=[0, 2, 1]),
            make("MatMul", [f"q{i}", f"k{i}"], [f"s{i}"]),
            make("Softmax", [f"s{i}"], [f"p{i}"]),
            make("MatMul", [f"p{i}", x], [f"a{i}"]),
            make("MatMul", [f"a{i}", f"w{i}"], [f"m{i}"]),
            make("Add", [f"m{i}", "gain"], [f"b{i}"]),
            make("Tanh", [f"b{i}"], [f"t{i}"]),
            make("Add", [f"t{i}", x], [f"r{i}"]),
            make("LayerNormalization", [f"r{i}", "gain"], [f"x{i + 1}"]),
        ]
    graph = helper.make_graph(
        nodes,
        "transformer",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "length"])],
        [helper.make_tensor_value_info(f"x{layers}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(rng.standard_normal(s, np.float32), n) for n, s in shapes.items()],
    )
    return bytes(helper.make_model(graph).SerializeToString())


def run(model: tw.Model, batch: int, length: int) -> None:
    (output,) = model.run({"ids": np.arange(batch * length).reshape(batch, -1) % WORDS}).values()
    if not np.isfinite(output.numpy()).all():
        raise RuntimeError("a result is not finite")


def soak(name: str, runs: int) -> list[list[float]]:
    """There are more shapes than a model keeps plans for."""
    device, rng, rows = tw.Device(name), np.random.default_rng(0), []
    model = tw.Model(transformer(2), device)
    for done in range(1, runs + 1):
        run(model, int(rng.integers(1, 4)), int(rng.integers(1, 513)))
        if done % (runs // 5) == 0:
            counters = _native.counters(device._handle)
            held = counters["live_bytes"] + counters["pooled_bytes"]
            memory = [resident_bytes(os.getpid()), held, device_bytes()]
            rows.append([done, *(size / MIB for size in memory), counters["pipelines"]])
    return rows


def load(name: str, source: bytes) -> list[float]:
    device = tw.Device(name)
    run(tw.Model(transformer(2), device), 1, 8)  # Compiles the kernels, which size does not change.
    before, began = resident_bytes(os.getpid()), time.perf_counter()
    model = tw.Model(source, device)
    loaded = time.perf_counter()
    run(model, 1, 8)
    seconds = [loaded - began, time.perf_counter() - began]
    return [*(1e3 * s for s in seconds), (peak_resident_bytes() - before) / MIB]


def show(header: list[str], rows: Iterable[list[Any]]) -> None:
    lines = [header, ["--:"] * len(header), *([f"{x:,.0f}" for x in row] for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.stability", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()
    memories = ["Host MiB", "Our buffers, MiB", "NVIDIA GPUs, MiB"]
    rows = isolated(partial(soak, options.device, options.runs), fresh=True, seconds=3600)
    show(["Runs", *memories, "Pipelines"], rows)
    loads = []
    for nodes in (2_000, 20_000):
        call = partial(load, options.device, transformer(nodes // NODES_IN_LAYER))
        loads.append([nodes, *isolated(call, fresh=True)])
    show(["Nodes", "Load, ms", "To the first result, ms", "Host MiB added at the peak"], loads)


if __name__ == "__main__":
    main()
