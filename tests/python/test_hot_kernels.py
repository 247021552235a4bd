"""A WebGPU kernel starts in a brief form, and gets its hot one with use."""

import numpy as np
import pytest
from devices import open_device
from graphs import assert_close, build, floats, integers, judge, node
from test_memory import counters

import tilewright as tw
from tilewright import _native

H = np.float16


@pytest.fixture
def webgpu():
    device = open_device("webgpu")
    _native.finish_background(device._handle)
    yield device
    _native.force(device._handle, "")


def gemm(dtype, scale=1):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["y"])]
    x, w = floats(70, 96), floats(96, 72) / 8
    if scale > 1:  # Runs of f16 overflow in a few rows, though their whole sums do not.
        x[::9, :48], x[::9, 48:], w = scale, 16 - scale, np.abs(np.tile(w[:48], (2, 1))) * 4
    return nodes, {"x": x.astype(dtype)}, {"w": w.astype(dtype), "b": floats(72).astype(dtype)}


def conv():
    nodes = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4, strides=[2, 2])]
    return nodes, {"x": floats(1, 3, 20, 20)}, {"w": floats(16, 3, 3, 3)}


def integer_gemm():
    x, w = integers(0, 256, 70, 256, dtype=np.uint8), integers(-60, 60, 256, 72, dtype=np.int8)
    return [node("MatMulInteger", ["x", "w"], ["y"])], {"x": x}, {"w": w}


def attention(dtype):
    feed = {name: floats(1, 2, 70, 32).astype(dtype) for name in "qkv"}
    return [node("Attention", [*feed], ["y"])], feed, {}


CASES = {
    "f32": (lambda: gemm(np.float32), "share=8x8 buffers=1 unsplit"),
    "sliced": (lambda: gemm(np.float32), "tile 32x64x32 share=4x4"),
    "pairs": (lambda: gemm(H), "pairs 64x64x32 share=8x4"),
    "overflow": (lambda: gemm(H, 30_000), "pairs 64x64x32 share=8x4"),
    "conv": (conv, "tile 32x32x32"),
    "int8": (integer_gemm, "quads 32x64x128 share=4x4"),
    "attention": (lambda: attention(np.float32), "share=1"),
    "attention in pairs": (lambda: attention(H), "pairs"),
}


@pytest.mark.parametrize("name", CASES)
def test_both_forms_give_the_same_bits(webgpu, name):
    make, variant = CASES[name]
    nodes, feed, weights = make()
    source = build(nodes, feed, weights, opset=23)
    results = []
    for force in (_native.force, _native.force_hot):
        force(webgpu._handle, variant)
        model = tw.Model(source, webgpu)
        results.append(model.run(feed)["y"].numpy())
    assert any(variant in x.variant for x in model.explain().dispatches)
    assert results[0].tobytes() == results[1].tobytes()
    wanted = judge(source).run(None, feed)[0]
    assert_close(results[1], wanted, 1e-2 if wanted.dtype == H else 1e-5)


def test_only_a_kernel_that_gets_much_use_is_compiled_again(webgpu):
    feed = {"x": floats(40, 64)}
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Softsign", ["p"], ["y"])]
    _native.force(webgpu._handle, "tile 16x32x64")
    model = tw.Model(build(nodes, feed, {"w": floats(64, 64)}), webgpu)

    def hot_pipelines_after(runs):
        for _ in range(runs):
            assert model.run(feed)["y"].numpy().tobytes() == first
        _native.finish_background(webgpu._handle)
        return counters(webgpu)["hot_pipelines"] - before

    before, first = counters(webgpu)["hot_pipelines"], model.run(feed)["y"].numpy().tobytes()
    assert [hot_pipelines_after(runs) for runs in (3, 120, 120)] == [0, 1, 1]
