"""Large 3 by 3 convolutions."""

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


def test_a_gpu_without_matrix_units_takes_float16(kind):
    x, w = floats(2, 256, 37, 42).astype(np.float16), (floats(200, 256, 3, 3) / 40).astype("f2")
    conv = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
    model = tw.Model(build(conv, {"x": x}, {"w": w}), kind)
    wide = {"x": x.astype(np.float32)}
    wanted = judge(build(conv, wide, {"w": w.astype(np.float32)})).run(None, wide)[0]
    assert_close(model.run({"x": x})["y"], wanted.astype(np.float16), 2e-3)
    takes_it = kind.kind != "cpu" and "matrices" not in kind.features
    assert primitives(model).count("winograd") == 2 * takes_it
