"""Tilewright in the shape of an `onnx.backend`."""

import numpy as np
import onnx
import pytest
from graphs import build, floats, node

import tilewright as tw
from tilewright import backend

X = floats(2, 3)
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
    g (float[n, 3] x, int64[?] picks) => (float[n, ?] y, bool[n, 3] z) {
        y = Gather<axis=1>(x, picks) z = IsNaN(x) }""")


def test_the_backend():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:99")
    assert backend.is_compatible(MODEL)
    assert not backend.is_compatible(
        onnx.load_from_string(build([node("Magic", ["x"], ["y"])], {"x": X}))
    )
    outputs = backend.run_model(MODEL, [X, np.array([1])])
    assert np.array_equal(outputs["y"], X[:, 1:2])
    assert not outputs[1].any()
    (places,) = backend.run_node(node("ArgMax", ["x"], ["y"], axis=1, keepdims=0), [X])
    assert np.array_equal(places, X.argmax(1))
    with pytest.raises(tw.Error, match="1 inputs were given; the model takes 2"):
        backend.run_model(MODEL, X)
