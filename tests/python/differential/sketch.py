"""A graph under construction, with the right value of everything in it."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from graphs import build, judge, node

FLOATS = [np.dtype(t) for t in ("f4", "f4", "f2", ml_dtypes.bfloat16, "f8")]
INTEGERS = [np.dtype(t) for t in ("i4", "i8", "u1", "i1", "i2", "u2", "u4", "u8")]
NUMBERS = FLOATS + FLOATS + INTEGERS
BOOL = np.dtype(bool)
TYPES = [*NUMBERS, BOOL]
# On both sides of the edges of vectors, subgroups and tiles.
SIZES = [1, 2, 3, 4, 2, 3, 1, 5, 7, 8, 4, 12, 16, 17, 31, 32, 33, 64, 67, 128, 257, 1030, 4100]
OPSET = 23


def is_float(x):
    return x.dtype in FLOATS


def real(x):
    return np.asarray(x, np.float64)


def epsilon(x):
    """Of the type that `x` is computed in."""
    return 2.0**-52 if x.dtype == np.float64 else 2.0**-23


def ints(*values):
    return np.array(values, np.int64)


@dataclass
class Result:
    """Before its rounding to `dtype`, it may be `slack` away from `value`. None means exact."""

    name: str
    value: np.ndarray
    dtype: np.dtype
    slack: np.ndarray | None = None


class Sketch:
    def __init__(self, draws, has_f64):
        self.draws, self.has_f64 = draws, has_f64
        self.nodes, self.inputs, self.constants, self.outputs = [], {}, {}, []
        self.known = []  # Arrays that the graph computes, with their names.

    def rng(self):
        return np.random.default_rng(self.draws.below(1000))

    def dtype(self, types):
        dtype = self.draws.pick(types)
        return np.dtype("f4") if dtype == np.float64 and not self.has_f64 else dtype

    def shape(self, least=0, most=8, count=None, may_be_empty=True):
        draws = self.draws
        count = count or (100_000 if draws.one_in(20) else 3000)
        rank = min(max(draws.pick([1, 2, 2, 3, 3, 4, 0, 5, 6, 7, 8]), least), most)
        shape = [draws.pick(SIZES) for _ in range(rank)]
        while math.prod(shape) > count:
            shape[np.argmax(shape)] = max(shape) // 3 + 1 if max(shape) > 2 else 1
        if shape and may_be_empty and draws.one_in(15):
            shape[draws.below(rank)] = 0
        return shape

    def array(self, dtype, shape, wildness=2):
        """At 0 it is small and finite, at 1 it may hold NaN, and at 2 it spans many magnitudes."""
        rng, style = self.rng(), self.draws.below(2 + wildness)
        if dtype == BOOL:
            return np.asarray(rng.random(shape) < 0.5)
        if dtype not in FLOATS:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            x = rng.integers(max(low, -5), 6, shape, dtype)
            edges = np.array([low, high, low + 1, high - 1, high // 2 + 1], dtype)
            wild = rng.choice(edges, shape) if style == 2 else rng.integers(low, high, shape, dtype)
            return np.where(rng.random(shape) < (0.5 if style > 1 else 0), wild, x)
        x = rng.integers(-6, 7, shape) / 2 if style == 1 else rng.standard_normal(shape)
        if style == 3:
            x = x * 10 ** (rng.uniform(-1, 1, shape) * (4 if dtype == np.float16 else 12))
        if style > 1:
            special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], shape)
            x = np.where(rng.random(shape) < self.draws.pick([0.2, 0.005]), special, x)
        return np.asarray(x).astype(dtype)

    def node(self, op, *arguments, outputs=1, **attributes):
        """An argument is an array, a name or None. Gives the names of the outputs."""
        names = [self.supply(x) if isinstance(x, np.ndarray) else x or "" for x in arguments]
        results = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(node(op, names, results, **attributes))
        return results

    def fixed(self, x):
        """A name for an array that is given as it is."""
        name = f"g{len(self.inputs) + len(self.constants)}"
        (self.inputs if self.draws.one_in(8) else self.constants)[name] = np.asarray(x)
        return name

    def supply(self, x):
        """A name for an array, which may be a view of another or be joined from others."""
        for array, name in self.known:
            if array is x:
                return name
        way, axis = self.draws.below(12), self.draws.below(max(x.ndim, 1))
        if way == 11 and x.ndim > 0:
            parts = np.split(x, [self.draws.between(0, x.shape[axis])], axis)
            return self.node("Concat", *parts, axis=axis)[0]
        if way == 10 and x.ndim > 1:
            order = self.draws.order(x.ndim)
            return self.node("Transpose", x.transpose(np.argsort(order)), perm=order)[0]
        if way == 9 and x.ndim > 0 and x.size < 5000:
            limits = (self.fixed(ints(n)) for n in (-1, -(2**62), axis, -2))
            return self.node("Slice", np.flip(x.repeat(2, axis), axis), *limits)[0]
        if way == 8:
            shape = self.fixed(ints(*x.shape))
            return self.node("Reshape", x.reshape(-1), shape, allowzero=1)[0]
        name = f"g{len(self.inputs) + len(self.constants)}"
        (self.constants if way > 5 else self.inputs)[name] = x
        return name

    def exact(self, op, arguments, value, **attributes):
        value = np.asarray(value)
        return Result(self.node(op, *arguments, **attributes)[0], value, value.dtype)

    def near(self, op, arguments, value, size, roundings=1, **attributes):
        """Of the first argument's type, to within so many roundings of a number of this size."""
        x, name = arguments[0], self.node(op, *arguments, **attributes)[0]
        slack = np.broadcast_to(np.abs(size) * epsilon(x) * roundings, np.shape(value))
        return Result(name, np.asarray(value), x.dtype, slack)

    def judged(self, op, arguments, tolerance=2e-5, **attributes):
        """ONNX Runtime works it out in f32. The slack is a share of the result's largest value."""
        given = {f"a{i}": x for i, x in enumerate(arguments) if x is not None}
        given = {n: x.astype("f4") if is_float(x) else x for n, x in given.items()}
        names = ["" if x is None else f"a{i}" for i, x in enumerate(arguments)]
        source = build([node(op, names, ["y"], **attributes)], given, opset=OPSET)
        (value,) = judge(source).run(None, given)
        name = self.node(op, *arguments, **attributes)[0]
        if not is_float(value):
            return Result(name, value, value.dtype)
        slack = np.full(value.shape, tolerance * np.abs(value).max(initial=1))
        dtype = next(x.dtype for x in arguments if x is not None and is_float(x))
        return Result(name, real(value), dtype, slack)

    def source(self):
        outputs = [result.name for result in self.outputs]
        return build(self.nodes, self.inputs, self.constants, outputs, OPSET)
