"""`tw.compile`: its results against NumPy, its dispatches, its traces and its refusals."""

import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import assert_close, floats, integers, manual_model

import tilewright as tw
from tilewright import _native

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
X = floats(4, 6)


def steps_of(device, call):
    return len(_native.offered(device._handle, call))


def normalise_planes(xp, image):
    planes = image[:, 4:36, 8:48].transpose(0, 3, 1, 2).astype(np.float32) / 255
    return xp.divide(xp.subtract(planes, MEAN[:, None, None]), STD[:, None, None])


def normalise_pixels(xp, image):
    pixels = image[0, 4:36, ::-1].astype(np.float32) * np.float32(1 / 255)
    return xp.divide(xp.subtract(pixels, MEAN), STD).transpose(2, 0, 1)[None].astype(np.float16)


@pytest.mark.parametrize("function", [normalise_planes, normalise_pixels])
def test_preprocessing_is_one_kernel(kind, function):
    images = integers(0, 256, 2, 2, 40, 56, 3, dtype=np.uint8)
    compiled, first = tw.compile(function), tw.asarray(images[0], kind)
    assert steps_of(kind, lambda: compiled(tw, first)) == 1
    assert steps_of(kind, lambda: function(tw, first)) >= 6
    for image in images:
        result = compiled(tw, tw.asarray(image, kind))
        assert result.device == kind
        assert_close(result, function(np, image), 1e-3 if result.dtype == tw.float16 else 1e-6)


def test_a_layer_and_its_activation_fuse(kind):
    weights, bias = floats(6, 5), floats(5)
    held, x = tw.asarray(weights, kind), tw.asarray(X, kind)
    layer = tw.compile(lambda x: tw.tanh(tw.add(x @ held, bias) * 0.5))
    assert steps_of(kind, lambda: layer(x)) == 1
    # An array goes to the device of what the function holds.
    assert layer(X).device == kind
    assert_close(layer(X), np.tanh((X @ weights + bias) * 0.5))


def test_it_traces_once_for_each_signature():
    seen = []

    @tw.compile
    def scaled(x, by=2):
        seen.append((x.shape, x.dtype, by))
        return x * by

    for a, by in [(X, 2), (X + 1, 2), (X[::-1, ::-1], 2), (X.T, 2), (X, 2.0), (X.astype(float), 2)]:
        assert_close(scaled(a, by=by), a * by)
    assert len(seen) == 4 and scaled.__name__ == "scaled"
    assert [np.signbit(scaled(np.ones(1), zero).item()) for zero in (0.0, -0.0)] == [False, True]


def test_arguments_and_results_may_be_nested(kind):
    Pair = collections.namedtuple("Pair", "low high")

    @tw.compile
    def function(pair, options):
        total = pair.low + pair.high
        parts = [total, total, total.T, total[1], pair.low, options["z"], tw.ones(2, device=kind)]
        return {"parts": parts, "test": Pair(total.max() > 99, None), "rank": total.ndim}

    a, z = X.copy(), floats(3)
    result = function(Pair(tw.asarray(a, kind), X * 2), options={"z": z})
    wanted = [X * 3, X * 3, X.T * 3, X[1] * 3, X, z, np.ones(2, np.float32)]
    a[:] = 0
    result["parts"][1][0] = wanted[1][0] = 5  # No two results share memory.
    for actual, expected in zip(result["parts"], wanted, strict=True):
        assert_close(actual, expected)
    assert result["rank"] == 2 and not result["test"].low and result["test"].high is None


def test_most_operations_can_be_traced(kind):
    def function(xp, x, i):
        y = xp.concat([xp.sort(x, axis=0), xp.roll(x, 1, axis=1)])[i]
        y = xp.hypot(y, xp.std(y, axis=0, correction=1)) + xp.full_like(y, xp.max(x))
        return xp.cumulative_sum(xp.tril(y), axis=1) + xp.astype(xp.argmax(x), xp.float32)

    i = np.array([7, 0, 3])
    assert_close(tw.compile(function)(tw, tw.asarray(X, kind), i), function(np, X, i))


def test_a_bad_index_is_still_reported(kind):
    pick = tw.compile(lambda x, i: x[i] + 1)
    with pytest.raises(tw.Error, match="take: index 4 is out of range for axis 0 of size 4"):
        pick(tw.asarray(X, kind), np.array([4, 0])).numpy()


def test_threads_share_a_function():
    function = tw.compile(lambda x: tw.exp(x).sum(0))
    arrays = [floats(3, 1 + i % 70) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for a, result in zip(arrays, pool.map(function, arrays), strict=True):
            assert_close(result, np.exp(a).sum(0))


def assign(x):
    x[0] = 1


NO_ELEMENTS = "compile: a traced tensor has a shape and a type, but no elements"


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, NO_ELEMENTS),
        (lambda x: x * float(x.max()), NO_ELEMENTS),
        (lambda x: x.numpy(), NO_ELEMENTS),
        (lambda x: x + X, NO_ELEMENTS),
        (lambda x: x[: x.argmax()], NO_ELEMENTS),
        (lambda x: x.strided([2], [1]), NO_ELEMENTS),
        (lambda x: x.to(tw.Device("cpu", threads=1)), NO_ELEMENTS),
        (lambda x: tw.exp(X, out=x), NO_ELEMENTS),
        (
            lambda x: tw.Model(manual_model(), "cpu").run({"image": x.reshape(1, 3, 2, 4)}),
            NO_ELEMENTS,
        ),
        (lambda x: x[x > 0], r"the size of x\[mask\] depends on the elements"),
        (tw.unique, "unique: the size of its result depends on the elements"),
        (lambda x: tw.exp(x, out=X.copy()), "exp: a compiled function cannot write to out"),
        (assign, r"cannot assign to x\[key\]"),
        (lambda x: x @ x, r"matmul: .*\[4, 6\]"),
        (lambda x: {x}, "the function returns a set"),
    ],
)
def test_what_cannot_be_traced_is_named(function, words):
    with pytest.raises(tw.Error, match=words):
        tw.compile(function)(X)


def test_a_stand_in_is_useless_afterwards():
    kept = []
    tw.compile(lambda x: kept.append(x))(X)
    assert str(kept[0]) == "<Tensor float32 [4, 6] on cpu, traced>"
    for call in (lambda: kept[0] + 1, lambda: tw.compile(lambda x: x + kept[0])(X)):
        with pytest.raises(tw.Error, match="add: a tensor is a stand-in from another call"):
            call()
    with pytest.raises(tw.Error, match="an argument is a set"):
        tw.compile(lambda x, y: x)(X, set())
