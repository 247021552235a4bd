"""MatMulInteger against NumPy in int64."""

import itertools

import numpy as np
import pytest
from graphs import build, integers, node

import tilewright as tw

BYTES = [np.uint8, np.int8]


def multiplied(device, a, b, a_zero, b_zero):
    only = node("MatMulInteger", ["a", "b", "a_zero", "b_zero"], ["y"])
    inputs = {"a": a, "a_zero": a_zero}
    model = tw.Model(build([only], inputs, {"b": b, "b_zero": b_zero}), device)
    return model.run(inputs)["y"].numpy(), model.explain()


def anything(dtype, *shape):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


@pytest.mark.parametrize(("left", "right"), [*itertools.product(BYTES, BYTES)])
@pytest.mark.parametrize(
    ("shape", "zeros"), [((70,), ()), ((1, 70), ()), ((2, 9, 70), (2, 9, 1)), ((3, 5, 1), (5, 1))]
)
def test_zero_points_of_rows_and_columns(kind, left, right, shape, zeros):
    a, a_zero = anything(left, *shape), anything(left, *zeros)
    b, b_zero = anything(right, shape[-1], 37), anything(right, 37)
    y, _ = multiplied(kind, a, b, a_zero, b_zero)
    np.testing.assert_array_equal(y, (a.astype(int) - a_zero) @ (b.astype(int) - b_zero))


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_do_not_saturate(weight):
    a, b = np.full((7, 30_000), 255, np.uint8), np.full((30_000, 20), weight, np.int8)
    y, plan = multiplied("cpu", a, b, np.array(0, np.uint8), np.array(-1 - weight, np.int8))
    np.testing.assert_array_equal(y, np.full((7, 20), 30_000 * 255 * (2 * weight + 1)))
    assert [dispatch.primitive for dispatch in plan.dispatches] == ["integer"]


@pytest.mark.parametrize("column", [0, 36])
@pytest.mark.parametrize("weight", [-128, -65, -64, 64, 65, 127])
@pytest.mark.parametrize("zeros", [(), (9, 1)])
def test_one_column_past_the_reduced_range_does_not_saturate(kind, weight, column, zeros):
    a, a_zero = anything(np.uint8, 9, 70), anything(np.uint8, *zeros)
    b = integers(-64, 65, 70, 37, dtype=np.int8)
    a[:, 40:], b[60:62, column] = 255, weight
    y, _ = multiplied(kind, a, b, a_zero, np.array(0, np.int8))
    np.testing.assert_array_equal(y, (a.astype(int) - a_zero) @ b.astype(int))
