"""The standard's elementwise functions that the table lacks, or has under NumPy's older names.

Those of several steps are compiled, so that the steps fuse.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import _generated, _native
from ._compile import compile
from ._creation import zeros_like
from ._dtypes import FLOATS, float16, float32, result_type
from ._errors import reported_as
from ._generated import astype, isinf, maximum, minimum, where
from ._tensor import Tensor, Truth, as_tensor, native_type
from ._written_out import full

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_right_shift",
    "conj",
    "copysign",
    "hypot",
    "imag",
    "log2",
    "log10",
    "logaddexp",
    "nextafter",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "signbit",
    "square",
    "trunc",
]

acos = _generated.arccos
acosh = _generated.arccosh
asin = _generated.arcsin
asinh = _generated.arcsinh
atan = _generated.arctan
atanh = _generated.arctanh
bitwise_invert = _generated.invert
bitwise_left_shift = _generated.left_shift
bitwise_right_shift = _generated.right_shift
pow = _generated.power

_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def _of_floats(function: _Function) -> _Function:
    """Compiles a function whose operands are promoted to one floating-point type."""

    @compile
    def fused(dtype: np.dtype[Any], *operands: Tensor) -> Tensor:
        return astype(function(*(astype(x, dtype) for x in operands)), dtype)

    @reported_as(function.__name__)
    @functools.wraps(function)
    def promoting(*given: Any) -> Tensor:
        operands = [x if type(x) in (int, float) else as_tensor(x) for x in given]
        dtype = result_type(*operands)
        dtype = dtype if dtype in FLOATS else result_type(dtype, float16)
        tensors = [
            x if isinstance(x, Tensor) else full((), x, dtype, device="cpu") for x in operands
        ]
        return fused(dtype, *tensors)

    return promoting  # type: ignore[return-value]


def _wide(x: Tensor) -> Tensor:
    """So that the constants beside 16-bit floats keep their precision."""
    return astype(x, result_type(x, float32))


def _reread(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return Tensor(_native.bitcast(x._handle, native_type(dtype)))


def _bits(x: Tensor) -> Tensor:
    """As signed integers, whose sign is that of the floats."""
    return _reread(x, np.dtype(f"i{x.itemsize}"))


def positive(x: Any, /) -> Tensor:
    """+x, which is a copy."""
    x = as_tensor(x)
    return astype(x, x.dtype)


conj = real = positive


def imag(x: Any, /) -> Tensor:
    """Zeros, since no type is complex."""
    return zeros_like(x)


def square(x: Any, /) -> Tensor:
    """x * x."""
    return _generated.multiply(x, x)


def reciprocal(x: Any, /) -> Tensor:
    """1 / x."""
    return _generated.divide(1, x)


@compile
def _towards_zero(x: Tensor) -> Tensor:
    return where(x < 0, _generated.ceil(x), _generated.floor(x))


def trunc(x: Any, /) -> Tensor:
    """Rounds towards zero."""
    x = as_tensor(x)
    return _towards_zero(x) if x.dtype in FLOATS else positive(x)


def signbit(x: Any, /) -> Tensor:
    """Whether the sign is set, as it is for -0."""
    x = as_tensor(x)
    return Truth(((_bits(x) if x.dtype in FLOATS else x) < 0)._handle)


@_of_floats
def copysign(x1: Any, x2: Any, /) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`."""
    sign = -(1 << (8 * x1.itemsize - 1))
    return _reread((_bits(x1) & ~sign) | (_bits(x2) & sign), x1.dtype)


@_of_floats
def nextafter(x1: Any, x2: Any, /) -> Tensor:
    """The float next to `x1` in the direction of `x2`."""
    # All in integers, since a GPU may take the smallest floats for zero.
    sign = -(1 << (8 * x1.itemsize - 1))
    a, b = _bits(x1), _bits(x2)
    infinity, nan = np.array([np.inf, np.nan], x1.dtype).view(a.dtype).tolist()
    size, goal = a & ~sign, b & ~sign
    shrinks = ((a ^ b) < 0) | (goal < size)
    moved = where(size == 0, (b & sign) | 1, where(shrinks, a - 1, a + 1))
    has_arrived = (a == b) | ((size | goal) == 0)
    return _reread(
        where(maximum(size, goal) > infinity, nan, where(has_arrived, b, moved)), x1.dtype
    )


@_of_floats
def atan2(x1: Any, x2: Any, /) -> Tensor:
    """The angle of the point (x2, x1), from -pi to pi."""
    rise, run = abs(_wide(x1)), abs(_wide(x2))
    # Two zeros, or two infinities, have no quotient.
    slope = where(rise == run, _generated.sign(rise), minimum(rise, run) / maximum(rise, run))
    angle = atan(slope)
    angle = where(rise > run, math.pi / 2 - angle, angle)
    angle = where(signbit(x2), math.pi - angle, angle)
    return where(signbit(x1), -angle, angle)


@_of_floats
def hypot(x1: Any, x2: Any, /) -> Tensor:
    """sqrt(x1 ** 2 + x2 ** 2), where the squares might overflow."""
    a, b = abs(_wide(x1)), abs(_wide(x2))
    larger = maximum(a, b)
    ratio = where(larger == 0, 0, minimum(a, b) / larger)
    return where(isinf(a) | isinf(b), math.inf, larger * _generated.sqrt(1 + ratio * ratio))


@_of_floats
def logaddexp(x1: Any, x2: Any, /) -> Tensor:
    """log(exp(x1) + exp(x2)), where the exponentials might overflow."""
    a, b = _wide(x1), _wide(x2)
    gap = where(a == b, 0, abs(a - b))
    return maximum(a, b) + _generated.log1p(_generated.exp(-gap))


def _logarithm(x: Tensor, base: int) -> Tensor:
    """That of a whole power of the base is whole."""
    rough = _generated.log(_wide(x)) * (1 / math.log(base))
    whole = _generated.round(rough)
    return where(pow(base, whole) == _wide(x), whole, rough)


@_of_floats
def log2(x: Any, /) -> Tensor:
    """The logarithm to base 2."""
    return _logarithm(x, 2)


@_of_floats
def log10(x: Any, /) -> Tensor:
    """The logarithm to base 10."""
    return _logarithm(x, 10)
