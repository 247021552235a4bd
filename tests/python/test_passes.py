"""A pass may change rounding, but makes no NaN, and shows every reader of a value the same."""

import numpy as np
import pytest
from graphs import assert_close, build, ints, judge, node

import tilewright as tw

F, H = np.float32, np.float16
LARGEST = np.finfo(F).max


@pytest.mark.parametrize("outputs", [["same"], ["same", "peak"], ["same", "sums"]])
def test_a_narrow_sum_equals_its_own_maximum(kind, outputs):
    x = {"x": H([[1, 0.1], [0.5, 0.25]])}
    nodes = [
        node("ReduceSum", ["x", "axes"], ["sums"], keepdims=0),
        node("ReduceMax", ["sums"], ["peak"]),
        node("Equal", ["sums", "peak"], ["same"]),
    ]
    results = tw.Model(build(nodes, x, {"axes": ints(1)}, outputs), kind).run(x)
    assert results["same"].numpy().tolist() == [True, False]


@pytest.mark.parametrize("siblings", [1, 2])
@pytest.mark.parametrize(
    ("op", "weight", "gain"),
    [
        ("Mul", 2, -LARGEST),
        ("Div", 2, 0),
        ("Mul", LARGEST, 4),
        ("Mul", 2, np.inf),
        ("Mul", 1e-30, 1e-6),
    ],
)
def test_an_extreme_gain_stays_out_of_the_weights(kind, siblings, op, weight, gain):
    x = {"x": F([[0.25, 0.125]])}
    constants = {"w": np.tile(F([[weight], [-weight]]), 64), "b": np.full(64, -0.125, F)}
    constants["g"] = np.tile(F([1, gain]), 32)
    constants["v"] = -constants["w"]
    nodes = []
    for name in "wv"[:siblings]:
        nodes.append(node("MatMul", ["x", name], [f"{name}1"]))
        nodes.append(node("Add", [f"{name}1", "b"], [f"{name}2"]))
        nodes.append(node(op, [f"{name}2", "g"], [f"{name}3"]))
    nodes.append(node("Concat", 2 * [f"{name}3" for name in "wv"[:siblings]], ["y"], axis=0))
    source = build(nodes, x, constants)
    np.testing.assert_allclose(
        tw.Model(source, kind).run(x)["y"], judge(source).run(None, x)[0], 1e-6
    )


def test_a_count_divided_by_itself_is_one():
    """On the CPU, since WGSL does not promise an exact quotient."""
    x = {"x": np.ones((1, 64), F)}
    constants = {"w": np.triu(np.ones((64, 64), F)), "n": np.arange(1, 65, dtype=F)}
    nodes = [
        node("MatMul", ["x", "w"], ["counts"]),
        node("Div", ["counts", "n"], ["shares"]),
        node("Cast", ["shares"], ["y"], to=7),
    ]
    assert_close(tw.Model(build(nodes, x, constants), "cpu").run(x)["y"], np.ones((1, 64), int))
