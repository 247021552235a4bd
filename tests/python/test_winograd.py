"""Large 3 by 3 convolutions of float32."""

import numpy as np
import pytest
from graphs import assert_close, build, floats, judge, node, primitives

import tilewright as tw


def layer(image, pads):
    constants = {"w": floats(200, image.shape[1], 3, 3) / 40, "b": floats(200)}
    nodes = [node("Conv", ["x", "w", "b"], ["sums"], pads=pads), node("Abs", ["sums"], ["y"])]
    return build(nodes, {"x": image}, constants, open_axes=True)


@pytest.mark.parametrize("pads", [[1, 1, 1, 1], [0, 3, 2, 0]])
def test_it_matches_onnx_runtime_at_each_size(kind, pads):
    source = layer(floats(1, 250, 1, 1), pads)
    model = tw.Model(source, kind)
    for shape in [(2, 250, 37, 42), (1, 250, 9, 8), (3, 250, 32, 33)]:
        x = {"x": floats(*shape)}
        assert_close(model.run(x)["y"], judge(source).run(None, x)[0], 2e-5)


def test_what_is_not_finite_stays_in_its_windows(kind):
    x = floats(2, 250, 40, 40)
    x[0, 3, 5, 6], x[1, 0, 0, 39], x[1, 7, 20, 20] = np.nan, np.inf, 3e37
    source = build(
        [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)], {"x": x}, {"w": floats(200, 250, 3, 3)}
    )
    model = tw.Model(source, kind)
    actual, wanted = model.run({"x": x})["y"].numpy(), judge(source).run(None, {"x": x})[0]
    np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(wanted))
    assert_close(actual[0], wanted[0], 2e-5)
    assert primitives(model).count("winograd") == 2
