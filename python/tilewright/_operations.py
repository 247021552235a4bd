"""Operations on tensors, with NumPy's names, broadcasting and type promotion.

Each runs on the device of its GPU arguments, to which other arguments are copied, or else on the
CPU. It returns a new row-major tensor; or, given `out`, writes there and returns `out`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._native import Error
from ._tensor import Tensor, as_handle, native_type, target_handle

_Axes: TypeAlias = int | Sequence[int] | None
_INTEGERS = (int, np.integer)
_ACTIVATIONS = dict(_native.Activation.__members__)


def _call(function: Callable[..., _native.Tensor], out: Any, *arguments: Any) -> Tensor:
    if out is None:
        return Tensor(function(*arguments, None))
    function(*arguments, target_handle(out))
    return out  # type: ignore[no-any-return]


def _operand(value: Any) -> _native.Tensor | int | float:
    # As in NumPy, a Python number counts for its kind, and a NumPy scalar for its type.
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    return as_handle(value)


def _optional(value: Any) -> _native.Tensor | None:
    return None if value is None else as_handle(value)


def _axes(axes: _Axes) -> Sequence[int] | None:
    return (axes,) if isinstance(axes, _INTEGERS) else axes


def _activation(name: str | None) -> _native.Activation:
    activation = _ACTIVATIONS.get(name or "none")
    if activation is None:
        raise Error(f"the activation {name!r} is unknown; the names are {', '.join(_ACTIVATIONS)}")
    return activation


def _sizes(role: str, value: int | Sequence[int], count: int) -> list[int]:
    if type(value) is int:
        return [value] * count
    sizes = list(np.atleast_1d(value))
    if len(sizes) not in (1, 2, count):
        raise Error(f"conv2d: {role} is {value}; it must be one number or {count}")
    return sizes * (count // len(sizes))


def transpose(x: Any, axes: Sequence[int] | None = None, *, out: Any = None) -> Tensor:
    """Axis i of the result is axis `axes[i]` of `x`. Without `axes`, their order is reversed."""
    return _call(_native.transpose, out, as_handle(x), _axes(axes))


def transpose_regions(
    x: Any,
    axes: Sequence[int],
    begins: Sequence[Sequence[int]],
    sizes: Sequence[Sequence[int]],
    *,
    out: Any = None,
) -> Tensor:
    """Transposes a region of each sample of a batch to the origin of its slot in the result.

    `axes`, `begins[i]` and `sizes[i]` leave out the batch axis, and the last two follow the axes
    of `x`. The rest of a new result is zero. The rest of `out` is untouched, and its slots may
    have any shape that the regions fit in.
    """
    return _call(_native.transpose_regions, out, as_handle(x), _axes(axes), begins, sizes)


def astype(x: Any, dtype: DTypeLike, *, out: Any = None) -> Tensor:
    """`x` converted to another element type."""
    return _call(_native.astype, out, as_handle(x), native_type(dtype))


def add(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a + b."""
    return _call(_native.add, out, _operand(a), _operand(b))


def subtract(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a - b."""
    return _call(_native.subtract, out, _operand(a), _operand(b))


def multiply(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a * b."""
    return _call(_native.multiply, out, _operand(a), _operand(b))


def divide(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a / b. Integers give float64."""
    return _call(_native.divide, out, _operand(a), _operand(b))


def power(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """a ** b."""
    return _call(_native.power, out, _operand(a), _operand(b))


def maximum(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """The larger of each pair. NaN wins."""
    return _call(_native.maximum, out, _operand(a), _operand(b))


def minimum(a: Any, b: Any, *, out: Any = None) -> Tensor:
    """The smaller of each pair. NaN wins."""
    return _call(_native.minimum, out, _operand(a), _operand(b))


def negative(x: Any, *, out: Any = None) -> Tensor:
    """-x."""
    return _call(_native.negative, out, as_handle(x))


def abs(x: Any, *, out: Any = None) -> Tensor:
    """The magnitude of each element."""
    return _call(_native.abs, out, as_handle(x))


def sqrt(x: Any, *, out: Any = None) -> Tensor:
    """The square root of each element."""
    return _call(_native.sqrt, out, as_handle(x))


def exp(x: Any, *, out: Any = None) -> Tensor:
    """e to the power of each element."""
    return _call(_native.exp, out, as_handle(x))


def log(x: Any, *, out: Any = None) -> Tensor:
    """The natural logarithm of each element."""
    return _call(_native.log, out, as_handle(x))


def tanh(x: Any, *, out: Any = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return _call(_native.tanh, out, as_handle(x))


def sum(x: Any, axis: _Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The sum along one axis, several, or all of them."""
    return _call(_native.sum, out, as_handle(x), _axes(axis), bool(keepdims))


def mean(x: Any, axis: _Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The mean along one axis, several, or all of them."""
    return _call(_native.mean, out, as_handle(x), _axes(axis), bool(keepdims))


def max(x: Any, axis: _Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The largest element along one axis, several, or all of them."""
    return _call(_native.max, out, as_handle(x), _axes(axis), bool(keepdims))


def min(x: Any, axis: _Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The smallest element along one axis, several, or all of them."""
    return _call(_native.min, out, as_handle(x), _axes(axis), bool(keepdims))


def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Tensor:
    """Exponentials, scaled to sum to 1 along `axis`."""
    return _call(_native.softmax, out, as_handle(x), axis)


def layer_norm(
    x: Any,
    scale: Any = None,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    out: Any = None,
) -> Tensor:
    """Normalises `axis` and those after it to mean 0 and variance 1, then scales and shifts."""
    return _call(
        _native.layer_norm, out, as_handle(x), _optional(scale), _optional(bias), axis, epsilon
    )


def matmul(
    a: Any, b: Any, *, bias: Any = None, activation: str | None = None, out: Any = None
) -> Tensor:
    """a @ b. The bias, and then "relu", "sigmoid", "tanh" or "gelu", apply in the same kernel."""
    return _call(
        _native.matmul, out, as_handle(a), as_handle(b), _optional(bias), _activation(activation)
    )


def conv2d(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    activation: str | None = None,
    out: Any = None,
) -> Tensor:
    """Convolves [batch, channels, height, width] with [outputs, channels / groups, height, width].

    `padding` is one number, (vertical, horizontal), or (top, left, bottom, right).
    """
    window = (
        _sizes("stride", stride, 2),
        _sizes("padding", padding, 4),
        _sizes("dilation", dilation, 2),
    )
    return _call(
        _native.conv2d,
        out,
        as_handle(x),
        as_handle(weights),
        _optional(bias),
        *window,
        groups,
        _activation(activation),
    )
