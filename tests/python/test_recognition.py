"""Spelled-out operations become one kernel, and things that only resemble them do not."""

import numpy as np
import pytest
from graphs import check, floats, node

LAYER_NORM = {
    "mean": node("ReduceMean", ["x"], ["mean"], axes=[-1]),
    "centred": node("Sub", ["x", "mean"], ["centred"]),
    "square": node("Pow", ["centred", "two"], ["square"]),
    "variance": node("ReduceMean", ["square"], ["variance"], axes=[-1]),
    "shifted": node("Add", ["variance", "epsilon"], ["shifted"]),
    "spread": node("Sqrt", ["shifted"], ["spread"]),
    "normal": node("Div", ["centred", "spread"], ["normal"]),
    "y": node("Mul", ["normal", "gain"], ["y"]),
}
CONSTANTS = {"two": np.float32(2), "epsilon": np.float32(0.25), "gain": floats(12)}
INPUTS = {"x": floats(12, 12) + 3, "other": floats(12, 12)}


def primitives(device, *changes, outputs=("y",)):
    nodes = LAYER_NORM | {change.output[0]: change for change in changes}
    model = check(device, list(nodes.values()), INPUTS, CONSTANTS, outputs=outputs, opset=13)
    return [dispatch.primitive for dispatch in model.explain().dispatches]


def test_a_layer_norm_is_one_kernel(device):
    assert primitives(device) == ["normalise"]
    assert primitives(device, outputs=["y", "mean"]) == ["reduce", "normalise"]


@pytest.mark.parametrize(
    "change",
    [
        node("ReduceMean", ["other"], ["mean"], axes=[-1]),
        node("ReduceMean", ["x"], ["mean"], axes=[0]),
        node("ReduceMean", ["x"], ["mean"], axes=[-1], keepdims=0),
        node("ReduceMax", ["x"], ["mean"], axes=[-1]),
        node("Sub", ["mean", "x"], ["centred"]),
        node("Pow", ["x", "two"], ["square"]),
        node("ReduceMean", ["square"], ["variance"], axes=[-1], keepdims=0),
        node("Div", ["x", "spread"], ["normal"]),
    ],
)
def test_a_near_miss_is_left_alone(device, change):
    assert "normalise" not in primitives(device, change)
