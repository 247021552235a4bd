"""The eager operations against NumPy, and against PyTorch for the layers that NumPy lacks."""

import math
import operator

import numpy as np
import pytest
import torch
from graphs import assert_close, floats, integers
from torch.nn import functional

import tilewright as tw

X = floats(3, 4, 5)
IMAGE = floats(2, 4, 9, 11)
SPECIAL = np.float32(
    [
        0,
        -0.0,
        0.5,
        -1.5,
        2.5,
        1,
        -1,
        1e-5,
        -1e-20,
        0.15,
        88.9,
        1e4,
        -3e7,
        3e38,
        np.inf,
        -np.inf,
        np.nan,
    ]
)
REALS = np.concatenate([SPECIAL, floats(200), floats(200) * 100])
WHOLE = integers(-9, 9, 3, 4, 5, dtype=np.int32)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def on(device, value):
    if isinstance(value, list) and isinstance(value[0], np.ndarray):
        return [on(device, x) for x in value]
    return tw.asarray(value, device) if isinstance(value, np.ndarray) else value


FUNCTIONS = """sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh log1p expm1 floor
    ceil round sign isnan isinf isfinite logical_not"""


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_functions_of_each_element(kind, name):
    expected = getattr(np, name)(REALS.astype(float)).astype(getattr(np, name)(REALS).dtype)
    actual = getattr(tw, name)(on(kind, REALS)).numpy()
    assert actual.dtype == expected.dtype
    # WGSL lets the error of an exponential grow with its argument.
    np.testing.assert_allclose(
        actual,
        expected,
        2e-5 if name in ("sinh", "cosh", "expm1") else 2e-6,
        1e-7 * (name in ("sin", "cos", "tan")),
    )


def test_activations(kind):
    errors = np.vectorize(math.erf, otypes=[np.float32])
    assert_close(tw.erf(on(kind, X)), errors(X))
    assert_close(tw.gelu(on(kind, X)), X * (1 + errors(X / 2**0.5)) / 2)
    assert_close(tw.sigmoid(on(kind, X)), 1 / (1 + np.exp(-X)))
    assert_close(tw.relu(on(kind, WHOLE)), np.maximum(WHOLE, 0))


@pytest.mark.parametrize("name", ["divide", "remainder", "less", "not_equal", "logical_xor"])
def test_exact_functions_of_two_floats(kind, name):
    a, b = REALS[:, None], REALS[(np.abs(REALS) < 1e30) | ~np.isfinite(REALS)][:60]
    expected = getattr(np, name)(a, b)
    is_normal = ~((np.abs(expected) < 1e-37) & (expected != 0))  # A GPU may flush the rest.
    np.testing.assert_array_equal(
        getattr(tw, name)(on(kind, a), b).numpy()[is_normal], expected[is_normal]
    )


INTEGER_OPERATORS = [
    "floordiv",
    "mod",
    "lshift",
    "rshift",
    "and_",
    "or_",
    "xor",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_operators_on_integers(kind, dtype):
    limits = np.iinfo(dtype)
    a = np.array([limits.min, limits.max, -7, 7, 0, 1, 100], object).astype(
        np.int64 if limits.min else object
    )
    a = (a % 2**limits.bits if not limits.min else a).astype(dtype)[:, None]
    b = np.concatenate([a[:, 0], np.array([2, 3, 31, 33, 63], dtype)])
    for name in INTEGER_OPERATORS:
        function = getattr(operator, name)
        assert_close(function(on(kind, a), on(kind, b)), function(a, b), name=name)
    assert_close(~on(kind, a), ~a)


def test_signed_and_unsigned_compare_exactly(kind):
    a, b = np.int64([-1, 2**62 + 1, 2**62])[:, None], np.uint64([2**64 - 1, 2**62 + 1, 0])
    for name in ("less", "greater_equal", "equal", "not_equal"):
        assert_close(getattr(tw, name)(on(kind, a), b), getattr(np, name)(a, b))


CALLS = [
    ("floor_divide", X * 10, 0.75),
    ("where", X > 0, WHOLE, -1),
    ("clip", X, -0.5, X[0]),
    ("clip", WHOLE, None, 3),
    ("clip", WHOLE, 2, None),
    *((name, x, axis) for name in ("prod", "any", "all") for x, axis in [(WHOLE, 1), (X, (0, 2))]),
    *((name, X + 1000, (0, -1)) for name in ("var", "std")),
    *(
        (name, x, axis)
        for name in ("argmax", "argmin", "cumsum", "sort")
        for x, axis in [(WHOLE, 1), (REALS, None)]
    ),
    ("cumprod", X, -1),
    ("sort", floats(3, 5000).astype(np.float16)),
    ("sort", integers(-(2**60), 2**60, 700, 2), 0),
    ("unique", WHOLE),
    ("argwhere", WHOLE > 3),
    ("reshape", X, (6, -1)),
    ("squeeze", X[:1, :, :1]),
    ("expand_dims", X, (0, -1)),
    ("broadcast_to", X[:, :1], (2, 3, 7, 5)),
    ("flip", X, (0, 2)),
    ("tile", X, (2, 1, 1, 3)),
    *(
        ("pad", WHOLE, ((0, 1), (5, 2), (1, 7)), mode)
        for mode in ("constant", "edge", "reflect", "wrap")
    ),
    ("concatenate", [X, X[:, :0], X.astype(np.float16), X], 1),
    ("stack", [WHOLE, WHOLE + 1], -1),
    ("take", X, WHOLE[0] % 4 - 2, 1),
    ("take", X, WHOLE),
    ("take_along_axis", X, WHOLE[:1] % 3, 1),
    ("einsum", "...ij,kj->k...i", X, floats(7, 5)),
    ("einsum", "iji", floats(4, 3, 4)),
]


@pytest.mark.parametrize("call", CALLS, ids=[call[0] for call in CALLS])
def test_as_numpy(kind, call):
    name, *arguments = call
    actual = getattr(tw, name)(*(on(kind, x) for x in arguments))
    assert actual.device == kind
    assert_close(actual, getattr(np, name)(*arguments), 1e-4 if name in ("var", "std") else 1e-5)


def test_sorting_is_stable_and_scattering_takes_the_last(kind):
    x, places = integers(0, 9, 2, 3000, dtype=np.int16), integers(-5, 5, 3, 4, 20)
    assert_close(tw.argsort(on(kind, x)), np.argsort(x, kind="stable"))
    assert_close(tw.argsort(on(kind, x), descending=True), np.argsort(-x, kind="stable"))
    expected, values = X.copy(), floats(20)
    np.put_along_axis(expected, places, values, 2)
    assert_close(tw.scatter_along_axis(on(kind, X), places, values, 2), expected, 0)


def test_one_bad_index_among_many_is_found(kind):
    x, indices = on(kind, X[0, 0]), integers(-5, 5, 5000)
    assert_close(tw.take(x, indices), X[0, 0][indices], 0)
    for bad in (5, -6, 2**63 - 1, -(2**63) + 1):
        indices[4321] = bad
        with pytest.raises(tw.Error, match=f"index {bad} is out of range for axis 0 of size 5"):
            tw.take(x, indices).numpy()


@pytest.mark.parametrize("dtype", ["bool", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_long_rows_on_the_cpu_keep_every_bit_and_tie(dtype):
    """Those along the last axis take a shortcut, which must agree with the plan for the others."""
    size = np.dtype(dtype).itemsize
    a = integers(0, 2 if dtype == "bool" else 256, 3, 5003 * size, dtype=np.uint8).view(dtype)
    if a.dtype.kind == "f":
        a[0] = np.where(np.isnan(a[0]), 1, a[0])
        if dtype == "f2":  # Widening it loses what tells its NaNs apart.
            a[np.isnan(a)] = np.nan
        a[:, ::7] = np.resize([0.0, -0.0, -0.0, np.inf, -np.inf], a[:, ::7].shape)
    a[:, 4000:] = a[:, :1003]
    stable = np.take_along_axis(a, np.argsort(a, kind="stable"), -1)
    falling = np.take_along_axis(a[:, ::-1], np.argsort(a[:, ::-1], kind="stable"), -1)[:, ::-1]
    for descending, wanted in enumerate([stable, falling]):
        for actual in (
            tw.sort(a, descending=bool(descending)).numpy(),
            tw.sort(a, descending=bool(descending), out=np.empty_like(a)),
            tw.sort(a.T, 0, descending=bool(descending)).numpy().T,
        ):
            assert actual.tobytes() == wanted.tobytes()
    assert_close(tw.argsort(a), np.argsort(a, kind="stable"))
    for some in (a, a[0], a[:, ::-2], a[:, :4097].copy()):
        np.testing.assert_array_equal(tw.unique(some).numpy(), np.unique(some), strict=True)
        np.testing.assert_array_equal(tw.sort(some, None).numpy(), np.sort(some, None), strict=True)
        for name, axis, keepdims in [
            ("argmax", None, False),
            ("argmin", -1, True),
            ("argmax", -1, False),
        ]:
            actual = getattr(tw, name)(some, axis, keepdims=keepdims)
            assert_close(actual, getattr(np, name)(some, axis, keepdims=keepdims))
    assert tw.sort(a, out=a).tobytes() == stable.tobytes()


@pytest.mark.parametrize(
    "key",
    [
        1,
        (-1, -1, -1),
        np.s_[::-1, 1:, ::2],
        np.s_[..., None, 2],
        np.s_[None, 5:],
        np.s_[-9::-1],
        np.s_[:, [3, -4]],
        np.s_[..., WHOLE[0] > 0],
        X > 0,
    ],
    ids=range(9),
)
def test_subscripts(kind, key):
    assert_close(on(kind, X)[key], X[key], 0)


def test_making_and_splitting(kind):
    assert_close(tw.full((2, 3), 7, np.int8, device=kind), np.full((2, 3), 7, np.int8))
    assert_close(
        tw.ones(3, device=kind) + tw.zeros((2, 1), device=kind), np.ones((2, 3), np.float32)
    )
    for sections in (2, [1, 3]):
        for actual, wanted in zip(
            tw.split(on(kind, X), sections, 1), np.split(X, sections, 1), strict=True
        ):
            assert_close(actual, wanted, 0)


def test_arithmetic_operators_and_truth(kind):
    x, m = on(kind, X), on(kind, X[0])
    assert_close((1 - abs(-x) ** 2 * 3) @ m.T / 2, (1 - abs(-X) ** 2 * 3) @ X[0].T / 2)
    assert tw.max(x) > 0 and not tw.max(x) < 0 and float(tw.max(x)) == X.max()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x > 0)


def test_tensors_stay_usable_as_plain_objects_and_beside_arrays():
    a, b, c = (tw.asarray(x, "cpu") for x in (X, X.copy(), X[:2]))
    assert [c, b, a].index(a) == 2 and {a: 1, b: 2}[b] == 2 and tw.zeros(1, device="cpu")
    assert type(a + X) is type(X + a) is type(a == X) is np.ndarray


def as_torch(function, *arguments, **options):
    given = (torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments)
    return function(*given, **options).numpy()


def test_layers_as_pytorch(kind):
    image, gain, bias = on(kind, IMAGE), floats(4), floats(4)
    window = {"stride": (2, 1), "padding": (1, 2)}
    for name, reference, weights in [
        ("conv", functional.conv2d, floats(4, 2, 3, 5)),
        ("conv_transpose", functional.conv_transpose2d, floats(4, 2, 3, 5)),
    ]:
        assert_close(
            getattr(tw, name)(image, weights, bias, groups=2, **window),
            as_torch(reference, IMAGE, weights, bias, groups=2, **window),
        )
    weights = floats(6, 4, 2)
    assert_close(
        tw.conv(on(kind, X), weights, dilation=2),
        as_torch(functional.conv1d, X, weights, dilation=2),
    )
    assert_close(tw.max_pool(image, 2), as_torch(functional.max_pool2d, IMAGE, 2))
    assert_close(
        tw.avg_pool(image, (3, 4), **window),
        as_torch(functional.avg_pool2d, IMAGE, (3, 4), count_include_pad=False, **window),
    )
    assert_close(
        tw.group_norm(image, 2, gain, bias), as_torch(functional.group_norm, IMAGE, 2, gain, bias)
    )
    assert_close(
        tw.rms_norm(on(kind, X), X[0, 0]), as_torch(functional.rms_norm, X, (5,), X[0, 0], 1e-5)
    )
    assert_close(tw.log_softmax(image, 1), as_torch(functional.log_softmax, IMAGE, 1))


@pytest.mark.parametrize(
    ("mode", "theirs", "options"),
    [
        ("nearest", "nearest-exact", {}),
        ("linear", "bilinear", {"align_corners": True}),
        ("linear", "bilinear", {"antialias": True}),
        ("cubic", "bicubic", {}),
        ("cubic", "bicubic", {"antialias": True}),
    ],
)
def test_resize_as_pytorch(kind, mode, theirs, options):
    expected = as_torch(functional.interpolate, IMAGE, (4, 17), mode=theirs, **options)
    assert_close(tw.resize(on(kind, IMAGE), (4, 17), mode=mode, **options), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tw.take(X, [4], 1), "take: index 4 is out of range for axis 1 of size 4"),
        (lambda: tw.asarray(X, "cpu")[3], "index 3 is out of range"),
        (lambda: tw.concatenate([X, X[0]]), r"concatenate: shapes \[3, 4, 5\] and \[4, 5\]"),
        (lambda: tw.stack([]), "stack: there is nothing to join"),
        (lambda: tw.einsum("ij,jk", X[0]), "einsum: .* one term for each"),
        (lambda: tw.argmax(X[:0]), "argmax: .* no element"),
        (lambda: tw.tile(X, -1), "tile: "),
        (lambda: tw.bitwise_and(X, X), "bitwise_and: .*must be bool or integers"),
        (lambda: tw.resize(X, (2, 2), mode="area"), "the mode 'area' is unknown"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(tw.Error, match=words):
        call()
