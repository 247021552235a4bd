"""Seeded random operations on strided, reversed and broadcast views, against NumPy.

TILEWRIGHT_RANDOM_CASES sets their number.
"""

import math
import os

import numpy as np
import pytest

import tilewright as tw

TYPES = ["uint8", "int16", "float16", "float32", "float32", "int64"]


def random_shape(rng, rank):
    shape = [int(rng.choice([1, 2, 3, 4, 5, 8, 17, 32, 67, 260, 1100])) for _ in range(rank)]
    while math.prod(shape) > 100_000:
        shape[np.argmax(shape)] //= 3
    return shape


def view(rng, shape, dtype, device, may_repeat=True):
    """One view of small whole numbers, in NumPy and on the device, and then their bases."""
    strides, size = [0] * len(shape), int(rng.choice([1, 1, 1, 2]))
    for axis in rng.permutation(len(shape)) if rng.random() < 0.5 else reversed(range(len(shape))):
        if not may_repeat or rng.random() < 0.8:
            strides[axis] = size * int(rng.choice([1, 1, 1, 1, -1]))
            size = size * shape[axis] + int(rng.choice([0, 0, 1, 4]))
    start = int(rng.choice([0, 0, 1, 4])) - sum(
        min(s, 0) * (n - 1) for s, n in zip(strides, shape, strict=True)
    )
    base = rng.integers(0, 3, size + 8).astype(dtype)
    whole = tw.asarray(base.copy(), device)
    array = np.ndarray(
        shape, dtype, base, start * base.itemsize, [s * base.itemsize for s in strides]
    )
    return array, whole.strided(shape, strides, start * base.itemsize), base, whole


def run_case(rng, device):
    dtype, rank = rng.choice(TYPES), int(rng.integers(2, 6))
    shape = random_shape(rng, rank)
    a, x, *_ = view(rng, shape, dtype, device)
    axes = [int(axis) for axis in rng.permutation(rank)]
    kind = rng.choice(
        ["transpose", "transpose", "regions", "add", "max", "sum", "softmax", "matmul"]
    )
    name, arguments = kind, [x, axes]
    if kind == "transpose":
        expected = a.transpose(axes)
    elif kind == "regions":
        axes.remove(rank - 1)
        sizes = rng.integers(0, np.add(shape[1:], 1), (shape[0], rank - 1))
        begins = rng.integers(0, np.add(shape[1:], 1) - sizes)
        name, arguments = "transpose_regions", [x, axes, begins, sizes]
        expected = np.zeros([shape[0], *(shape[axis + 1] for axis in axes)], dtype)
    elif kind == "add":
        b, y, *_ = view(rng, [n if rng.random() < 0.6 else 1 for n in shape], dtype, device)
        expected, arguments = a + b, [x, y]
    elif kind == "matmul":
        b, y, *_ = view(
            rng, [*shape[:-2][-1:], shape[-1], int(rng.choice([1, 3, 40]))], dtype, device
        )
        expected, arguments = (a.astype(np.int64) @ b.astype(np.int64)).astype(dtype), [x, y]
    elif kind == "softmax" and a.dtype.kind == "f":
        weights = np.exp(a.astype(np.float64))
        expected, arguments = (
            (weights / weights.sum(axes[0], keepdims=True)).astype(dtype),
            [x, axes[0]],
        )
    else:
        name, some = (
            "sum" if kind == "sum" and dtype != "float16" else "max",
            axes[: rng.integers(1, rank + 1)],
        )
        expected, arguments = getattr(np, name)(a, tuple(some)), [x, some]

    target, out, base, whole = view(rng, expected.shape, expected.dtype, device, may_repeat=False)
    if kind == "regions":
        for i, (begin, size) in enumerate(zip(begins, sizes, strict=True)):
            region = a[i][tuple(map(slice, begin, begin + size))].transpose(axes)
            place = (i, *map(slice, region.shape))
            target[place] = expected[place] = region
    else:
        target[...] = expected
    story = f"{name} of {dtype} {shape} with strides {a.strides}"
    tolerance = {"rtol": 2e-3 if dtype == "float16" else 1e-5, "atol": 1e-7, "err_msg": story}
    getattr(tw, name)(*arguments, out=out)
    np.testing.assert_allclose(whole, base, **tolerance)
    np.testing.assert_allclose(getattr(tw, name)(*arguments), expected, **tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_random_views(device, seed):
    # A software GPU takes long to compile the kernels of each.
    count = int(os.environ.get("TILEWRIGHT_RANDOM_CASES", 20 if device.software else 1200))
    for number in range(seed, count, 4):
        run_case(np.random.default_rng(number), device)


def test_a_column_spread_over_short_rows(device):
    column = np.arange(5000, dtype=np.float32)
    spread = tw.asarray(column, device).strided((5000, 2), (1, 0))
    assert np.array_equal(tw.transpose(spread, (0, 1)), np.stack([column, column], axis=1))
