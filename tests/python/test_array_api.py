"""The array API standard: against array-api-strict, and with einops and array-api-extra on top."""

import inspect
import operator
import pickle

import array_api_extra as xpx
import array_api_strict as strict
import einops
import einops.array_api
import numpy as np
import pytest
from devices import leave_to_thorough
from graphs import assert_close, floats, integers

import tilewright as tw
import tilewright.einops
from tilewright import _native, array_api

EDGES = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 8, 1000, 1e-20, -3e30, np.inf, -np.inf, np.nan])
ARRAYS = {
    "x": floats(3, 4, 5),
    "m": floats(4, 5),
    "v": floats(5),
    "n": integers(-9, 9, 3, 4, 5, dtype=np.int32),
    "u": integers(0, 5, 4, 5, dtype=np.uint8),
    "i": integers(0, 3, 6),
    "b": floats(4, 5) > 0,
    "e": EDGES,
    "ties": np.float32([3, np.nan, 1, 3, 0, np.nan, 1, 3]),
    "none": floats(0, 3),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sampled(device, number):
    """A software GPU compiles slowly, so it takes only some cases by default."""
    leave_to_thorough(device.software and number % 8 != 0)


def test_every_name_and_argument_of_the_standard_is_there():
    absent = {"complex64", "complex128", "fft", "linalg"}
    names = [name for name in strict.__all__ if "strict" not in name.lower()]
    assert {name for name in names if not hasattr(array_api, name)} == absent | {"__version__"}
    assert array_api.__array_api_version__ == strict.__array_api_version__
    for name in names:
        if name not in absent and inspect.isfunction(theirs := getattr(strict, name)):
            given = inspect.signature(theirs).parameters.values()
            positions = [p for p in given if p.kind == p.POSITIONAL_ONLY]
            keywords = [
                p.name for p in given if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)
            ]
            inspect.signature(getattr(array_api, name)).bind(*positions, **dict.fromkeys(keywords))


UNARY = """abs acos acosh asin asinh atan atanh ceil conj exp expm1 floor isfinite isinf isnan
    log log1p log2 log10 negative positive real reciprocal round sign signbit sqrt square trunc"""
BINARY = "atan2 copysign hypot logaddexp maximum nextafter"
# `xp` is a namespace, `d` one of its devices, and the other names are those of ARRAYS.
EXPRESSIONS = [
    *(f"xp.{name}(e)" for name in UNARY.split()),
    *(f"xp.{name}(e[:, None], e)" for name in BINARY.split()),
    *(f"xp.{name}(v, 0.5), xp.{name}(-2, v)" for name in BINARY.split()),
    *"""
    xp.pow(xp.abs(x), v), xp.square(u), +n
    xp.trunc(n), xp.trunc(x * 9)
    xp.bitwise_invert(n), xp.bitwise_left_shift(u, 2), xp.bitwise_right_shift(n, 1)
    xp.clip(x, min=-0.5), xp.clip(n, max=2), xp.clip(x)
    xp.arange(5, device=d), xp.arange(9, 2, -3, dtype=xp.int8, device=d), xp.arange(0, device=d)
    xp.arange(0, 1, 0.125, dtype=xp.float32, device=d)
    xp.linspace(-1, 2, 7, dtype=xp.float32, device=d, endpoint=False)
    xp.eye(3, 5, k=1, dtype=xp.int32, device=d), xp.eye(2, k=-1, dtype=xp.bool, device=d)
    xp.full((2, 3), 7, device=d), xp.full(2, True, device=d)
    xp.full((), 2, dtype=xp.int8, device=d)
    xp.zeros_like(n), xp.ones_like(b), xp.full_like(x, 2.5), xp.ones_like(x, dtype=xp.uint8)
    xp.asarray([[1, 2]], device=d), xp.asarray(True, device=d), xp.asarray(n, dtype=xp.float32)
    xp.asarray([0.1], dtype=xp.float32, device=d), xp.asarray(x), xp.asarray(x, copy=True)
    xp.tril(x), xp.triu(n, k=1), xp.tril(b, k=-2)
    xp.meshgrid(v, m[:, 0], v[:2]), xp.meshgrid(i, i[:2], indexing="ij"), xp.meshgrid(v)
    xp.astype(x, xp.int32), xp.astype(n, xp.bool, copy=False), xp.astype(u, xp.int8, device=d)
    xp.broadcast_arrays(x, v, m[:, :1])
    xp.concat([x, x], axis=-1), xp.concat((x, m), axis=None), xp.concat([u, n[0, ...]])
    xp.expand_dims(m, axis=-1), xp.expand_dims(m, axis=(0, 2)), xp.squeeze(x[:1, ...], axis=0)
    xp.flip(x, axis=1), xp.flip(m), xp.tile(m, (2, 1, 2)), xp.stack([m, m], axis=1)
    xp.moveaxis(x, 0, -1), xp.moveaxis(x, (0, 1), (2, 0)), xp.permute_dims(x, (1, 2, 0))
    xp.matrix_transpose(x), x.mT, m.T
    xp.reshape(x, (-1, 6)), xp.reshape(x, (2, -1), copy=False), xp.reshape(x, (60,), copy=True)
    xp.repeat(m, 2), xp.repeat(x, 3, axis=1), xp.repeat(m, 0, axis=0), xp.repeat(none, 2, axis=1)
    xp.repeat(m, i[:4], axis=0), xp.repeat(v, i[:1] + 1)
    xp.roll(x, 7), xp.roll(x, -1, axis=1), xp.roll(x, (1, 9), axis=(0, 2)), xp.roll(none, 1)
    xp.roll(x, 2, axis=(1, 2)), xp.unstack(x, axis=1)
    xp.argmax(n, axis=1, keepdims=True), xp.argmin(x), xp.where(b, m, 1.5)
    xp.count_nonzero(n), xp.count_nonzero(x, axis=(0, 2), keepdims=True), xp.nonzero(n)
    xp.searchsorted(xp.sort(ties), e), xp.searchsorted(xp.sort(ties), ties, side="right")
    xp.searchsorted(v, x, sorter=xp.argsort(v)), xp.searchsorted(v[:0], m)
    xp.searchsorted(xp.sort(i), 1), xp.searchsorted(v[:1], m)
    xp.isin(n, i), xp.isin(i, u), xp.isin(2, i), xp.isin(i, 1), xp.isin(i, i[:0])
    xp.sort(n, axis=0, descending=True, stable=True), xp.argsort(n, descending=True, stable=True)
    xp.unique_all(n), xp.unique_all(ties), xp.unique_all(none)
    xp.unique_counts(u), xp.unique_inverse(b), xp.unique_counts(x[0, 0, 0])
    xp.sort(xp.unique_values(n)), xp.sort(xp.unique_values(ties))
    xp.take(x, i, axis=1), xp.take(v, i), xp.take_along_axis(m, xp.argsort(m), axis=-1)
    xp.sum(u), xp.sum(n, axis=1, dtype=xp.int8), xp.sum(n, dtype=xp.float32, keepdims=True)
    xp.prod(u, axis=0), xp.prod(n, axis=-1, dtype=xp.int16), xp.sum(none, axis=0)
    xp.mean(x, axis=(0, 1)), xp.max(n, axis=0), xp.min(x), xp.all(b, axis=0), xp.any(n)
    xp.var(x, axis=1, correction=1), xp.std(x, correction=1.5, keepdims=True), xp.std(x, axis=0)
    xp.cumulative_sum(v), xp.cumulative_sum(n, axis=1, include_initial=True, dtype=xp.int32)
    xp.cumulative_prod(u, axis=-1, include_initial=True)
    xp.cumulative_sum(v[:0], include_initial=True)
    xp.diff(x), xp.diff(n, axis=0, n=2), xp.diff(v, prepend=v[:1], append=v), xp.diff(v, n=7)
    xp.matmul(x, v), xp.vecdot(x, v), xp.vecdot(n, n, axis=-2), xp.vecdot(x[:, :1, :], m)
    xp.tensordot(x, m), xp.tensordot(v, m, axes=0), xp.tensordot(n, n, axes=((0, 2), (0, -1)))
    x[i, i, i], m[i[:, None], i], x[1, i, i], x[x > 0], m[None, ..., 1], v[i[0]]
    """.strip().split("\n    "),
]


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_as_array_api_strict(kind, expression):
    sampled(kind, EXPRESSIONS.index(expression))

    def results(xp, device):
        given = {name: xp.asarray(array, device=device) for name, array in ARRAYS.items()}
        return leaves(eval(expression, {"xp": xp, "d": device, **given}))

    for actual, theirs in zip(results(array_api, kind), results(strict, None), strict=True):
        wanted = np.from_dlpack(theirs)
        assert (actual.device, actual.dtype, actual.shape) == (kind, wanted.dtype, wanted.shape)
        if any(name in expression for name in ("nextafter", "copysign", "trunc")):
            np.testing.assert_array_equal(actual.numpy(), wanted)
            np.testing.assert_array_equal(
                np.signbit(actual)[wanted == 0], np.signbit(wanted[wanted == 0])
            )
        else:
            least = 1e-37 if "(e" in expression else 1e-5
            np.testing.assert_allclose(actual.numpy(), wanted, 2e-5, least)


@pytest.mark.parametrize("invert", [False, True])
def test_isin_as_numpy(invert):
    """array-api-strict takes no floats here, and ignores `invert`."""
    ties = ARRAYS["ties"]
    assert_close(tw.isin(ties, EDGES, invert=invert), np.isin(ties, EDGES, invert=invert))


def test_logarithms_of_whole_powers_are_whole():
    assert tw.log2(np.float32(2) ** np.arange(-99, 99)).tolist() == list(range(-99, 99))
    assert tw.log10(np.float32(10.0 ** np.arange(11))).tolist() == list(range(11))


@pytest.mark.parametrize("name", BINARY.split())
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_functions_of_other_floats(name, dtype):
    a = EDGES.astype(dtype)
    actual, wanted = getattr(tw, name)(a[:, None], a).numpy(), getattr(np, name)(a[:, None], a)
    assert actual.dtype == dtype
    np.testing.assert_allclose(
        actual, wanted, 0 if name == "nextafter" else 4 * np.finfo(dtype).eps
    )


def test_types_as_array_api_strict():
    theirs = strict.__array_namespace_info__().dtypes()
    ours = tw.__array_namespace_info__().dtypes(device="cpu")
    assert set(theirs) - set(ours) == {"complex64", "complex128"} and set(ours) <= set(theirs)
    for name, dtype in ours.items():
        assert dtype == getattr(tw, name) == tw.zeros(1, dtype=dtype, device="cpu").dtype
        for kind in ("bool", "signed integer", "integral", ("real floating", "bool"), "numeric"):
            assert tw.isdtype(dtype, kind) == strict.isdtype(theirs[name], kind)
        for other in ours:
            assert tw.result_type(dtype, ours[other]) == np.result_type(name, other)
            assert tw.can_cast(dtype, ours[other]) == np.can_cast(name, other)
        for number in (True, 1, 1.0):
            assert tw.result_type(number, dtype) == np.result_type(number, dtype)
        if name != "bool":
            query = "finfo" if "float" in name else "iinfo"
            actual, wanted = getattr(tw, query)(dtype), getattr(strict, query)(theirs[name])
            assert vars(actual) == vars(wanted) | {"dtype": dtype}


def test_a_device_tells_its_types_and_keeps_its_tensors(kind):
    x = tw.ones(3, device=kind)
    xp = x.__array_namespace__(api_version="2023.12")
    info = xp.__array_namespace_info__()
    assert kind in info.devices() and info.default_device() == tw.Device()
    assert ("float64" in info.dtypes(device=kind)) == (kind.kind != "webgpu")
    made = [xp.asarray([0.5], device=kind), xp.full(1, 0.5, device=kind), xp.empty(1, device=kind)]
    made += [xp.arange(1.0, device=kind), xp.linspace(0, 1, 2, device=kind), xp.empty_like(x)]
    assert {y.dtype for y in made} == {info.default_dtypes()["real floating"]}
    assert xp.asarray(x) is x is xp.astype(x, xp.float32, copy=False) is x.to_device(kind)
    assert tw.asarray(np.ones(2), kind, dtype=tw.float32).device == kind
    assert tw.astype(x, tw.float64, device="cpu").tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match=r"'2020\.10' is unknown"):
        x.__array_namespace__(api_version="2020.10")


def test_copies_are_made_or_refused_as_asked():
    a = floats(4, 6)
    for make in (
        lambda **given: tw.asarray(a, "cpu", **given),
        lambda **given: tw.from_dlpack(a, **given),
    ):
        assert np.shares_memory(make(copy=False), a) and not np.shares_memory(make(copy=True), a)
    assert np.shares_memory(tw.reshape(a, -1, copy=False), a)
    for call in (
        lambda: tw.asarray([1], "cpu", copy=False),
        lambda: tw.asarray(a, "cpu", dtype=tw.int8, copy=False),
        lambda: tw.asarray(a.astype(">f4"), "cpu", copy=False),
        lambda: tw.reshape(a.T, -1, copy=False),
    ):
        with pytest.raises(ValueError, match="copy is False"):
            call()


X, ROWS, MASK = ARRAYS["x"], np.array([2, 0, -2]), ARRAYS["b"]
KEYS = [
    np.s_[1],
    np.s_[...],
    np.s_[-1, 2, 3],
    np.s_[::-2, None, 1:, 4],
    np.s_[5:, :],
    np.s_[:, ROWS],
    np.s_[[]],
    np.s_[ROWS, :, ROWS],
    X > 0,
    np.s_[::-1, ROWS[:, None], ROWS],
    np.s_[0, :, ROWS],
    np.s_[:, 1, ROWS],
    np.s_[None, ROWS, ..., ROWS, 1:3],
    np.s_[:, MASK],
    np.s_[1, MASK],
    np.s_[[True, False, True], 1:, [0, 4]],
    X[:, :, 0] > 0,
    True,
    np.s_[..., np.array(1)],
]


@pytest.mark.parametrize("number", range(len(KEYS)))
def test_subscripts_read_and_write_as_numpy(kind, number):
    sampled(kind, number)
    key = KEYS[number]
    assert_close(tw.asarray(X, kind)[key], X[key], 0)
    shape = X[key].shape
    for value in (7, floats(*shape), integers(0, 9, *shape[-1:], dtype=np.int8)):
        wanted, x = X.copy(), tw.asarray(X.copy(), kind)
        wanted[key] = x[key] = value
        assert_close(x, wanted, 0)


def test_assignment_reaches_shared_memory_and_survives_overlap(kind):
    a = np.arange(12, dtype=np.uint8).reshape(3, 4)
    wanted, x = a.copy(), tw.asarray(a, kind)
    for y in (wanted, x):
        y[1:, ::-1] = y[:2]
        y[0, 1] += 5
    assert_close(x, wanted)
    tw.asarray(a.T, "cpu")[1:3, 0] = 99
    assert a[0, 1] == a[0, 2] == 99
    with pytest.raises(tw.Error, match="index 4 is out of range for axis 1 of size 4"):
        x[[0, 1], [1, 4]] = 0
    assert_close(x, a if kind.kind == "cpu" else wanted)


OPERATORS = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_a_numpy_scalar_keeps_the_work_on_the_device(kind, name):
    sampled(kind, OPERATORS.split().index(name))
    function, a = getattr(operator, name), np.float32([1, 2, 3.5])
    x = tw.asarray(a, kind)
    waits = _native.counters(kind._handle)["waits"]
    scalars = [np.float32(2), np.float16(2), np.uint8(2), np.int64(2), np.float64(2)]
    results = [(function(x, s), function(s, x)) for s in scalars]
    assert _native.counters(kind._handle)["waits"] == waits
    for s, pair in zip(scalars, results, strict=True):
        like = 2.0 if kind.kind == "webgpu" else s
        for actual, wanted in zip(pair, (function(a, like), function(like, a)), strict=True):
            assert actual.device == kind
            assert_close(actual, wanted)


def test_a_numpy_scalar_counts_for_its_type(kind):
    u = tw.asarray(np.uint8([200]), kind)
    assert_close(np.int16(100) + u, np.int16([300]))
    assert_close(np.True_ & (u > 0), np.array([True]))
    assert_close(u * np.float32(0.5), np.float32([100]))
    if kind.kind == "webgpu":
        with pytest.warns(RuntimeWarning, match="has no float64.*on the host"):
            assert (np.float32(0.5) - tw.asarray(np.int32([2**30]), kind))[0] == 0.5 - 2**30


METHODS = """x.reshape(6, -1), x.reshape((60,)), x.flatten(), x.ravel(), x.copy(), x[:1].squeeze()
    x.transpose(), x.transpose(1, 0, 2), x.transpose((2, 0, 1)), x.swapaxes(0, -1), x.astype("int8")
    x.sum(), x.prod(0), x.mean(axis=1, keepdims=True), x.var(ddof=1), x.std(0), x.max(), x.min(1)
    x.any(), x.all(0), x.argmax(), x.argmin(1), x.cumsum(), x.cumprod(2), x.argsort(), x.round()
    x.clip(0, 1), x.take([1, 0], 1), x.repeat(2, 0), x.nonzero()"""


def test_methods_as_numpy():
    expression = METHODS.replace("\n", ",")
    actual, wanted = (leaves(eval(expression, {"x": x})) for x in (tw.asarray(X, "cpu"), X))
    for ours, theirs in zip(actual, wanted, strict=True):
        assert isinstance(ours, tw.Tensor)
        assert_close(ours, theirs)


def test_tensors_become_python_values(kind):
    x, one = tw.asarray(X, kind), tw.asarray(np.int32(2), kind)
    assert (len(x), x.nbytes, x.itemsize, x.tolist()) == (3, X.nbytes, 4, X.tolist())
    assert (one.item(), "abc"[one], complex(one), f"{one:03}") == (2, "c", 2, "002")
    assert one and not tw.asarray(np.float32(0), kind) and x and tw.asarray(X[:0], kind)
    for call in (lambda: len(one), lambda: operator.index(x)):
        with pytest.raises(TypeError):
            call()


def test_printing_shows_the_elements(kind):
    for a in (X, np.int8(3), np.arange(6000, dtype=np.int32).reshape(2, 30, 100), floats(2000)):
        assert str(tw.asarray(a, kind)) == str(a)
    assert repr(tw.arange(3, device=kind)) == f"<Tensor int64 [3] on {kind.id}: [0 1 2]>"


def test_what_was_there_before_the_standard_is_unchanged():
    a = X.copy()
    x = y = tw.asarray(a, "cpu")
    y += 1
    assert y is not x and np.array_equal(a, X)
    assert tw.full(2, 7).dtype == tw.float32 and tw.asarray([0.5], "cpu").dtype == tw.float64
    for function in (np.sum, np.amax, np.mean, np.transpose, np.argsort, np.around, np.nonzero):
        assert type(function(x)) is type(function(a))
    assert np.shape(x) == a.shape and np.concatenate([x, x]).shape == (6, 4, 5)
    assert pickle.loads(b"ctilewright._generated\nsum\n.")(a).shape == ()
    names = {}
    exec("from tilewright import *", names)
    assert "arange" in names and not {"bool", "pow", "compile"} & set(names)


@pytest.mark.parametrize("client", [einops, einops.array_api])
def test_einops(kind, client):
    x = tw.asarray(X, kind)
    for call in (
        lambda e, x: e.rearrange(x, "a (b c) d -> c (d a) b", b=2),
        lambda e, x: e.rearrange([x, x], "n a b c -> a (n b) c"),
        lambda e, x: e.reduce(x, "a b c -> c a", "mean"),
        lambda e, x: e.repeat(x, "a b c -> a (b k) c n", k=2, n=3),
        lambda e, x: e.unpack(*e.pack([x, x[:, 0]], "a * c"), "a * c")[1],
        lambda e, x: einops.einsum(x, x, "a b c, a d c -> b d"),
    ):
        actual = call(client, x)
        assert actual.device == kind
        assert_close(actual, call(einops, X))


CALLS = """xpx.at(x, (0, slice(1, 3))).add(2.0, copy=True), xpx.at(m, b).set(0.0, copy=True)
    xpx.atleast_nd(v, ndim=3), xpx.create_diagonal(v, offset=1), xpx.kron(m, m[:2, :2])
    xpx.sinc(v), xpx.nan_to_num(e), xpx.isclose(m, m + 1e-7)
    xpx.pad(m, (1, 2), constant_values=3), xpx.one_hot(i, 4, dtype=x.dtype), xpx.nunique(n)
    xpx.setdiff1d(n[0, 0], n[1, 1]), xpx.union1d(i, i + 1)
    xpx.apply_where(m > 0, m, lambda y: y * 2, fill_value=-1.0)"""
EXTRAS = [line.strip() for line in CALLS.splitlines()]


@pytest.mark.parametrize("expression", EXTRAS)
def test_array_api_extra(kind, expression):
    sampled(kind, EXTRAS.index(expression))
    given = {name: tw.asarray(array, kind) for name, array in ARRAYS.items()}
    actual, wanted = (leaves(eval(expression, {"xpx": xpx, **on})) for on in (given, ARRAYS))
    for ours, theirs in zip(actual, wanted, strict=True):
        assert ours.device == kind
        np.testing.assert_allclose(ours.numpy(), theirs, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("tw.arange(0, 5, 0)", "arange: the range is 0, 5, 0"),
        ("tw.linspace(0, 1, -1)", "linspace: num is -1"),
        ("tw.eye(-1)", r"eye: the shape is \[-1, -1\]"),
        ("tw.tril(v)", r"tril: .* \[5\]; it must have at least 2 axes"),
        ("tw.asarray([300], dtype=tw.uint8)", "300"),
        ("tw.moveaxis(x, (0, 0), (1, 2))", "moveaxis: .* none may repeat"),
        ("tw.roll(x, 1, axis=3)", "roll: axis 3 is out of range"),
        ("tw.repeat(v, [1, 2])", "repeat: .* one integer, or 5"),
        ("tw.repeat(v, [-1])", "repeat: a count is -1"),
        ("tw.reshape(x, (7, -1), copy=False)", "reshape: cannot reshape"),
        ("tw.searchsorted(m, v)", "searchsorted: x1 has shape"),
        ("tw.cumulative_sum(m)", "cumulative_sum: .* name one"),
        ("tw.tensordot(x, x, axes=1)", "tensordot: .* sizes must be equal"),
        ("tw.vecdot(m, v[:1])", "vecdot: .* must be equal"),
        ("tw.hypot(m, i)", r"^hypot: .*\[4, 5\]"),
        ("tw.broadcast_arrays(m, i)", r"\[4, 5\], \[6\]"),
        ("tw.finfo(n)", "finfo: the type is int32"),
        ("tw.isdtype(tw.int8, 'whole')", "isdtype: the kind 'whole' is unknown"),
        ("x.item()", "item: .* one element"),
        ("x[[0, 1], [0, 1, 2]]", "they must broadcast"),
        ("x[0] = i", r"the value has shape \[6\]; it must broadcast to \[4, 5\]"),
        ("u[0] = 256", "256 is out of range for uint8"),
        ("tw.asarray(np.broadcast_to(1, 3), 'cpu')[0] = 1", "read-only"),
        ("x * np.complex64(1)", "the element type is complex64"),
    ],
)
def test_bad_arguments_are_named(statement, words):
    given = {name: tw.asarray(array, "cpu") for name, array in ARRAYS.items()}
    with pytest.raises(tw.Error, match=words):
        exec(statement, {"tw": tw, "np": np, **given})


def test_a_bad_index_is_an_index_error():
    for key in (3, (0, 0, 0, 0), (..., ...), MASK):
        with pytest.raises(IndexError):
            tw.asarray(X, "cpu")[key]
