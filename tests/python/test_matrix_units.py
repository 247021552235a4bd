"""The WGSL for matrix units, on Dawn."""

import os

import numpy as np
import pytest
from devices import THOROUGH, leave_to_thorough
from graphs import build, floats, node

import tilewright as tw
from bench.on_dawn import OnDawn


def of_f32(shapes):
    """As on Apple's GPUs."""
    return next((s for s in shapes if s[-1] == 32), None) or pytest.skip("no matrices of f32")


def with_spare_subgroups(shapes):
    """As on Intel's and AMD's, whose drivers may choose narrower subgroups than the widest."""
    *sizes, least, most, bits = shapes[0]
    return [*sizes, least, 2 * most, bits]


def first(shapes):
    return shapes[0]


def check_on_dawn(operation, arrays, choose, wanted):
    try:
        dawn = OnDawn(operation, arrays, choose)
    except (RuntimeError, BrokenPipeError) as error:
        if os.environ.get("TILEWRIGHT_REQUIRE") == "webgpu":
            raise
        pytest.skip(f"Dawn has no adapter with matrix units: {error}")
    assert dawn.launches
    # A software GPU takes minutes to compile the longest.
    variants = sorted(dawn.launches, key=lambda variant: len(dawn.launches[variant][0]))
    for variant in variants if THOROUGH else variants[:1]:
        runner = dawn.runner(variant)
        runner.prepare()
        runner.seconds(1)
        np.testing.assert_allclose(runner.result(), wanted, rtol=1e-3, atol=1e-3, err_msg=variant)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "choose"),
    [
        (136, 200, 144, first),
        (67, 131, 70, first),
        (72, 200, 80, of_f32),
        (72, 200, 80, with_spare_subgroups),
    ],
)
def test_gemm_matches_numpy(rows, depth, columns, choose):
    leave_to_thorough(rows != 67 and choose is not of_f32)
    a, b = floats(rows, depth).astype(np.float16), floats(depth, columns).astype(np.float16)
    check_on_dawn(tw.matmul, [a, b], choose, a.astype(np.float64) @ b)


@pytest.mark.parametrize("choose", [first, with_spare_subgroups])
def test_attention_matches_numpy(choose):
    leave_to_thorough(choose is not first)
    shapes = {"q": (1, 2, 70, 16), "k": (1, 2, 75, 16), "v": (1, 2, 75, 16)}
    inputs = {name: floats(*shape).astype(np.float16) for name, shape in shapes.items()}
    source = build([node("Attention", [*inputs], ["y"])], inputs, opset=23)
    q, k, v = (x.astype(np.float64) for x in inputs.values())
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(16))
    wanted = weights @ v / weights.sum(-1, keepdims=True)
    check_on_dawn(
        lambda *_: tw.Model(source, "cpu").run(inputs)["y"], [*inputs.values()], choose, wanted
    )
