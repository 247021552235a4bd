"""A packed weight is held once, and can still be packed again."""

import subprocess
import sys

import numpy as np
import pytest
from graphs import assert_close, build, floats, node

import tilewright as tw

K, N = 2048, 4000  # The columns fill no whole panels.
MEASURE = """
import sys, numpy as np, tilewright as tw
from tilewright import _native
from bench.memory import resident_bytes
import os
device = tw.Device(sys.argv[2])
def held_by(path):
    before = resident_bytes(os.getpid())
    model = tw.Model(path, device)
    for rows in (3, 1):
        model.run({"x": np.ones((rows, 2048), model.inputs[0].dtype)})["y"].numpy()
    device.release_memory()
    return model, resident_bytes(os.getpid()) - before
warm = held_by(sys.argv[1])
print(held_by(sys.argv[1])[1])
"""


def four_bits():
    weights = np.random.default_rng(0).integers(0, 256, (8 * N, K // 32, 16), np.uint8)
    sizes = {"K": K, "N": 8 * N, "bits": 4, "block_size": 32}
    product = node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)
    return [product], floats(1, K), {"w": weights, "s": floats(8 * N, K // 32)}


def integers(dtype):
    weights = np.random.default_rng(0).integers(0, 127, (K, 4 * N), dtype)
    return [node("MatMulInteger", ["x", "w"], ["y"])], np.ones((1, K), np.uint8), {"w": weights}


def narrow_integers():
    """The sums of their columns are small enough to be taken for literals."""
    weights = {f"w{i}": np.full((K, 1000), i, np.int8) for i in range(16)}
    nodes = [node("MatMulInteger", ["x", name], [f"{name}x"]) for name in weights]
    nodes += [node("Concat", [f"{name}x" for name in weights], ["y"], axis=1)]
    return nodes, np.ones((1, K), np.uint8), weights


def siblings():
    nodes = [node("MatMul", ["x", name], [f"{name}x"]) for name in "ab"]
    weights = {"a": floats(K, N), "b": floats(K, N) + 1}
    return [*nodes, node("Mul", ["ax", "bx"], ["y"])], floats(1, K), weights


def halves():
    x, weights = (array.astype(np.float16) for array in (floats(1, K), floats(K, 2 * N + 1)))
    return [node("MatMul", ["x", "w"], ["y"])], x, {"w": weights}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "make",
    [
        four_bits,
        lambda: integers(np.int8),
        lambda: integers(np.uint8),
        narrow_integers,
        siblings,
        halves,
    ],
)
def test_the_host_keeps_no_second_copy(make, tmp_path):
    nodes, x, weights = make()
    path = tmp_path / "model.onnx"
    path.write_bytes(build(nodes, {"x": x}, weights, open_axes=True))
    held = int(subprocess.check_output([sys.executable, "-c", MEASURE, path, "cpu"]))
    assert held < 1.2 * path.stat().st_size


@pytest.mark.parametrize("columns", [128, 100])
def test_another_plan_gets_the_original_back(kind, columns):
    x, a, b = floats(3, 256), floats(256, columns), floats(256, columns) + 1
    nodes = [node("MatMul", ["x", name], [f"{name}x"]) for name in "ab"]
    nodes += [node("Mul", ["ax", "bx"], ["y"]), node("Relu", ["ax"], ["z"])]
    nodes += [node("Gather", ["b", "i"], ["rows"])]
    feed = {"x": x, "i": np.arange(256)}
    model = tw.Model(build(nodes, feed, {"a": a, "b": b}, outputs=["y", "z", "rows"]), kind)
    expected = {"y": (x @ a) * (x @ b), "z": np.maximum(x @ a, 0), "rows": b}
    for name in ("y", "z", "rows", "y"):
        assert_close(model.run(feed, outputs=[name])[name], expected[name])
