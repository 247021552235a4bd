"""Functions of each element. Each takes a sketch and an array, and adds a node."""

import math

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from .sketch import BOOL, TYPES, is_float, real

_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


CURVES = {
    "Sqrt": np.sqrt,
    "Log": np.log,
    "Tanh": np.tanh,
    "Erf": _erf,
    "Atan": np.arctan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "LeakyRelu": lambda x: np.where(x < 0, x * float(np.float32(0.01)), x),
}
# Their error may grow with the argument.
EXPONENTIALS = {
    "Exp": np.exp,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Sigmoid": _sigmoid,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}
# Their error is a share of the argument.
GATES = {
    "Gelu": lambda x: x * 0.5 * (1 + _erf(x / math.sqrt(2))),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}
COMPARISONS = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}


def beside(s, x, dtype=None):
    """An array that broadcasts with `x`, or `x` itself."""
    if dtype is None and s.draws.one_in(10):
        return x
    sizes = [s.draws.pick([n, 1, n] if n != 1 or x.size > 500 else [1, 3, 1, 1]) for n in x.shape]
    return s.array(dtype or x.dtype, sizes[s.draws.pick([0, 0, s.draws.below(x.ndim + 1)]) :])


def pair(s, x):
    return [x, beside(s, x)][:: s.draws.pick([1, -1])]


def curve(s, x):
    op, function = s.draws.pick((CURVES | EXPONENTIALS | GATES).items())
    y, size = function(real(x)), np.abs(real(x))
    if op in GATES:
        return s.near(op, [x], y, size, 8)
    return s.near(op, [x], y, y, 16 + 2 * np.minimum(size, 800) * (op in EXPONENTIALS))


def exact_function(s, x):
    functions = {"Abs": np.abs, "Sign": np.sign, "Relu": lambda a: np.maximum(a, a.dtype.type(0))}
    if is_float(x):
        functions |= {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}
        functions |= {"IsNaN": np.isnan, "IsInf": np.isinf}
    functions |= {"BitwiseNot": np.invert} if x.dtype.kind == "u" else {"Neg": np.negative}
    op, function = s.draws.pick(functions.items())
    return s.exact(op, [x], function(x))


def arithmetic(s, x):
    (op, function), (a, b) = s.draws.pick(ARITHMETIC.items()), pair(s, x)
    if not is_float(x):
        return s.exact(op, [a, b], function(a, b))
    y = function(real(a), real(b))
    return s.near(op, [a, b], y, y)


def division(s, x):
    a, b = pair(s, x)
    way = s.draws.below(3)
    if way > 0 and (way == 1 or not is_float(x)):
        return s.exact("Mod", [a, b], (np.fmod if way == 1 else np.mod)(a, b), fmod=2 - way)
    if is_float(x):
        y = real(a) / real(b)
        return s.near("Div", [a, b], y, 3 * y)
    return s.exact("Div", [a, b], (a - np.fmod(a, b)) // b)


def power(s, x):
    if not is_float(x):
        exponents = np.asarray(beside(s, x, x.dtype) & 15)
        return s.exact("Pow", [x, exponents], x**exponents)
    exponents = beside(s, x, x.dtype)
    y = np.float_power(real(x), real(exponents))  # `power` makes NaN of -inf ** 0.5.
    return s.near("Pow", [x, exponents], y, (32 + 16 * np.abs(np.log(np.abs(y)))) * y)


def comparison(s, x):
    functions = COMPARISONS | {"Min": np.minimum, "Max": np.maximum}
    if x.dtype == BOOL:
        functions = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor}
    (op, function), (a, b) = s.draws.pick(functions.items()), pair(s, x)
    return s.exact(op, [a, b], function(a, b))


def bits(s, x):
    if x.dtype.kind == "u" and s.draws.one_in(2):
        amounts = np.asarray(beside(s, x, x.dtype) % (8 * x.itemsize + 2))
        way, function = s.draws.pick([("LEFT", np.left_shift), ("RIGHT", np.right_shift)])
        return s.exact("BitShift", [x, amounts], function(x, amounts), direction=way)
    name, (a, b) = s.draws.pick(["And", "Or", "Xor"]), pair(s, x)
    return s.exact(f"Bitwise{name}", [a, b], getattr(np, f"bitwise_{name.lower()}")(a, b))


def where(s, x):
    a, b = pair(s, x)
    condition = s.array(BOOL, np.broadcast_shapes(a.shape, b.shape)[s.draws.below(3) :])
    return s.exact("Where", [condition, a, b], np.where(condition, a, b))


def clip(s, x):
    low, high = s.array(x.dtype, []), s.array(x.dtype, [])
    return s.exact("Clip", [x, low, high], np.minimum(np.maximum(x, low), high))


def cast(s, x):
    dtype, y = s.dtype(TYPES), x
    if is_float(x) and dtype.kind in "iu":
        limits = np.iinfo(f"{dtype.kind}{max(dtype.itemsize, 4)}")
        reals = np.nan_to_num(real(x), posinf=1e30, neginf=-1e30).flat
        wholes = [min(max(int(a), limits.min), limits.max) for a in reals]
        y = np.array(wholes, limits.dtype).reshape(x.shape)
    elif dtype.itemsize == 2 and dtype.kind not in "iu":
        y = x.astype("f4")
    return s.exact("Cast", [x], y.astype(dtype), to=np_dtype_to_tensor_dtype(dtype))
