"""Elementwise operations. `_operations` has the rules that they follow."""

from typing import Any

from numpy.typing import DTypeLike

from . import _native
from ._calling import call, operand, test
from ._tensor import Tensor, as_handle, native_type


def astype(x: Any, dtype: DTypeLike, *, out: Any = None) -> Tensor:
    """`x` converted to another element type."""
    return call(_native.astype, out, as_handle(x), native_type(dtype))


def add(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a + b."""
    return call(_native.add, out, operand(a), operand(b))


def subtract(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a - b."""
    return call(_native.subtract, out, operand(a), operand(b))


def multiply(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a * b."""
    return call(_native.multiply, out, operand(a), operand(b))


def divide(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a / b. Integers give float64."""
    return call(_native.divide, out, operand(a), operand(b))


def power(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a ** b."""
    return call(_native.power, out, operand(a), operand(b))


def maximum(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """The larger of each pair. NaN wins."""
    return call(_native.maximum, out, operand(a), operand(b))


def minimum(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """The smaller of each pair. NaN wins."""
    return call(_native.minimum, out, operand(a), operand(b))


def negative(x: Any, *, out: Any = None) -> Tensor:
    """-x."""
    return call(_native.negative, out, as_handle(x))


def abs(x: Any, *, out: Any = None) -> Tensor:
    """The magnitude of each element."""
    return call(_native.abs, out, as_handle(x))


def sqrt(x: Any, *, out: Any = None) -> Tensor:
    """The square root of each element."""
    return call(_native.sqrt, out, as_handle(x))


def exp(x: Any, *, out: Any = None) -> Tensor:
    """e to the power of each element."""
    return call(_native.exp, out, as_handle(x))


def log(x: Any, *, out: Any = None) -> Tensor:
    """The natural logarithm of each element."""
    return call(_native.log, out, as_handle(x))


def tanh(x: Any, *, out: Any = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return call(_native.tanh, out, as_handle(x))


def remainder(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a % b, with the sign of `b`."""
    return call(_native.remainder, out, operand(a), operand(b))


def floor_divide(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a // b."""
    return call(_native.floor_divide, out, operand(a), operand(b))


def equal(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a == b."""
    return test(_native.equal, out, operand(a), operand(b))


def not_equal(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a != b."""
    return test(_native.not_equal, out, operand(a), operand(b))


def less(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a < b."""
    return test(_native.less, out, operand(a), operand(b))


def less_equal(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a <= b."""
    return test(_native.less_equal, out, operand(a), operand(b))


def greater(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a > b."""
    return test(_native.greater, out, operand(a), operand(b))


def greater_equal(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a >= b."""
    return test(_native.greater_equal, out, operand(a), operand(b))


def logical_and(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """Whether both are true."""
    return test(_native.logical_and, out, operand(a), operand(b))


def logical_or(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """Whether either is true."""
    return test(_native.logical_or, out, operand(a), operand(b))


def logical_xor(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """Whether just one is true."""
    return test(_native.logical_xor, out, operand(a), operand(b))


def bitwise_and(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a & b."""
    return test(_native.bitwise_and, out, operand(a), operand(b))


def bitwise_or(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a | b."""
    return test(_native.bitwise_or, out, operand(a), operand(b))


def bitwise_xor(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a ^ b."""
    return test(_native.bitwise_xor, out, operand(a), operand(b))


def left_shift(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a << b."""
    return call(_native.left_shift, out, operand(a), operand(b))


def right_shift(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a >> b."""
    return call(_native.right_shift, out, operand(a), operand(b))


def sin(x: Any, *, out: Any = None) -> Tensor:
    """The sine."""
    return call(_native.sin, out, as_handle(x))


def cos(x: Any, *, out: Any = None) -> Tensor:
    """The cosine."""
    return call(_native.cos, out, as_handle(x))


def tan(x: Any, *, out: Any = None) -> Tensor:
    """The tangent."""
    return call(_native.tan, out, as_handle(x))


def arcsin(x: Any, *, out: Any = None) -> Tensor:
    """The inverse sine."""
    return call(_native.arcsin, out, as_handle(x))


def arccos(x: Any, *, out: Any = None) -> Tensor:
    """The inverse cosine."""
    return call(_native.arccos, out, as_handle(x))


def arctan(x: Any, *, out: Any = None) -> Tensor:
    """The inverse tangent."""
    return call(_native.arctan, out, as_handle(x))


def sinh(x: Any, *, out: Any = None) -> Tensor:
    """The hyperbolic sine."""
    return call(_native.sinh, out, as_handle(x))


def cosh(x: Any, *, out: Any = None) -> Tensor:
    """The hyperbolic cosine."""
    return call(_native.cosh, out, as_handle(x))


def arcsinh(x: Any, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return call(_native.arcsinh, out, as_handle(x))


def arccosh(x: Any, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return call(_native.arccosh, out, as_handle(x))


def arctanh(x: Any, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return call(_native.arctanh, out, as_handle(x))


def log1p(x: Any, *, out: Any = None) -> Tensor:
    """log(1 + x), accurate near zero."""
    return call(_native.log1p, out, as_handle(x))


def expm1(x: Any, *, out: Any = None) -> Tensor:
    """exp(x) - 1, accurate near zero."""
    return call(_native.expm1, out, as_handle(x))


def sigmoid(x: Any, *, out: Any = None) -> Tensor:
    """1 / (1 + exp(-x))."""
    return call(_native.sigmoid, out, as_handle(x))


def erf(x: Any, *, out: Any = None) -> Tensor:
    """The error function."""
    return call(_native.erf, out, as_handle(x))


def floor(x: Any, *, out: Any = None) -> Tensor:
    """Rounds down."""
    return call(_native.floor, out, as_handle(x))


def ceil(x: Any, *, out: Any = None) -> Tensor:
    """Rounds up."""
    return call(_native.ceil, out, as_handle(x))


def round(x: Any, *, out: Any = None) -> Tensor:
    """Rounds to a whole number, and halves to the even one."""
    return call(_native.round, out, as_handle(x))


def sign(x: Any, *, out: Any = None) -> Tensor:
    """-1, 0 or 1."""
    return call(_native.sign, out, as_handle(x))


def isnan(x: Any, *, out: Any = None) -> Tensor:
    """Whether each element is NaN."""
    return test(_native.isnan, out, as_handle(x))


def isinf(x: Any, *, out: Any = None) -> Tensor:
    """Whether each element is infinite."""
    return test(_native.isinf, out, as_handle(x))


def isfinite(x: Any, *, out: Any = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return test(_native.isfinite, out, as_handle(x))


def invert(x: Any, *, out: Any = None) -> Tensor:
    """~x."""
    return test(_native.invert, out, as_handle(x))


def logical_not(x: Any, *, out: Any = None) -> Tensor:
    """Whether each element is zero."""
    return test(_native.logical_not, out, as_handle(x))


def relu(x: Any, *, out: Any = None) -> Tensor:
    """maximum(x, 0)."""
    return call(_native.relu, out, as_handle(x))


def gelu(x: Any, *, out: Any = None) -> Tensor:
    """x times the normal distribution's function at x."""
    return call(_native.gelu, out, as_handle(x))


def where(condition: Any, a: Any, b: Any, *, out: Any = None) -> Tensor:
    """`a` where the condition holds, and `b` elsewhere."""
    return call(_native.where, out, as_handle(condition), operand(a), operand(b))


def clip(x: Any, min: Any = None, max: Any = None, *, out: Any = None) -> Tensor:
    """`x`, kept between the bounds that are given."""
    handle = as_handle(x)
    least = handle if min is None else operand(min)
    if max is None:
        return call(_native.maximum, out, handle, least)
    return call(_native.clip, out, handle, least, operand(max))
