"""Operations on tensors, with NumPy's names, broadcasting and type promotion.

Each runs on the device of its GPU arguments, to which other arguments are copied, or else on the
CPU. It returns a new row-major tensor; or, given `out`, writes there and returns `out`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._calling import Axes, call, choice, listed, optional, test
from ._native import Error
from ._tensor import Tensor, as_handle


def _activation(name: str | None) -> int:
    return choice("activation", name or "none", ("none", "relu", "sigmoid", "tanh", "gelu"))


def _sizes(role: str, value: int | Sequence[int], count: int) -> list[int]:
    if type(value) is int:
        return [value] * count
    sizes = list(np.atleast_1d(value))
    if len(sizes) not in (1, 2, count):
        raise Error(f"conv2d: {role} is {value}; it must be one number or {count}")
    return sizes * (count // len(sizes))


def sum(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The sum along one axis, several, or all of them."""
    return call(_native.sum, out, as_handle(x), listed(axis), bool(keepdims))


def mean(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The mean along one axis, several, or all of them."""
    return call(_native.mean, out, as_handle(x), listed(axis), bool(keepdims))


def max(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The largest element along one axis, several, or all of them."""
    return call(_native.max, out, as_handle(x), listed(axis), bool(keepdims))


def min(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The smallest element along one axis, several, or all of them."""
    return call(_native.min, out, as_handle(x), listed(axis), bool(keepdims))


def prod(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The product along one axis, several, or all of them."""
    return call(_native.prod, out, as_handle(x), listed(axis), bool(keepdims))


def any(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """Whether any element is true."""
    return test(_native.any, out, as_handle(x), listed(axis), bool(keepdims))


def all(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """Whether every element is true."""
    return test(_native.all, out, as_handle(x), listed(axis), bool(keepdims))


def var(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The mean square of the distance from the mean."""
    return call(_native.var, out, as_handle(x), listed(axis), bool(keepdims))


def std(x: Any, axis: Axes = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The root of `var`."""
    return call(_native.stddev, out, as_handle(x), listed(axis), bool(keepdims))


def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Tensor:
    """Exponentials, scaled to sum to 1 along `axis`."""
    return call(_native.softmax, out, as_handle(x), axis)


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
    return call(
        _native.layer_norm, out, as_handle(x), optional(scale), optional(bias), axis, epsilon
    )


def matmul(
    a: Any, b: Any, *, bias: Any = None, activation: str | None = None, out: Any = None
) -> Tensor:
    """a @ b. The bias, and then "relu", "sigmoid", "tanh" or "gelu", apply in the same kernel."""
    return call(
        _native.matmul, out, as_handle(a), as_handle(b), optional(bias), _activation(activation)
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
    return call(
        _native.conv2d,
        out,
        as_handle(x),
        as_handle(weights),
        optional(bias),
        *window,
        groups,
        _activation(activation),
    )


def log_softmax(x: Any, axis: int = -1, *, out: Any = None) -> Tensor:
    """The logarithm of `softmax`."""
    return call(_native.log_softmax, out, as_handle(x), axis)


def rms_norm(
    x: Any, scale: Any = None, *, axis: int = -1, epsilon: float = 1e-5, out: Any = None
) -> Tensor:
    """Divides `axis` and those after it by the root of their mean square, then scales."""
    return call(_native.rms_norm, out, as_handle(x), optional(scale), None, axis, epsilon)


def group_norm(
    x: Any,
    groups: int,
    scale: Any = None,
    bias: Any = None,
    *,
    epsilon: float = 1e-5,
    out: Any = None,
) -> Tensor:
    """Normalises each group of channels of [batch, channels, ...], then scales and shifts each."""
    return call(
        _native.group_norm, out, as_handle(x), groups, optional(scale), optional(bias), epsilon
    )


def einsum(equation: str, *operands: Any, out: Any = None) -> Tensor:
    """An Einstein sum. The operands are contracted from left to right."""
    return call(_native.einsum, out, equation, [as_handle(x) for x in operands])


def conv(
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
    """Convolves [batch, channels, 1 to 3 axes] with [outputs, channels / groups, size...].

    `padding` may also list the amounts before each axis and then those after.
    """
    tensors = as_handle(x), as_handle(weights), optional(bias)
    window = map(listed, (stride, padding, dilation))
    return call(_native.conv, out, *tensors, *window, groups, _activation(activation))


def conv_transpose(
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
    """The gradient of `conv`, with weights of [channels, outputs / groups, size...]."""
    tensors = as_handle(x), as_handle(weights), optional(bias)
    window = map(listed, (stride, padding, dilation))
    return call(_native.conv_transpose, out, *tensors, *window, groups, _activation(activation))


def max_pool(
    x: Any,
    size: int | Sequence[int],
    *,
    stride: int | Sequence[int] = (),
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    out: Any = None,
) -> Tensor:
    """The largest of each window of [batch, channels, 1 to 3 axes]. They abut by default."""
    return call(
        _native.max_pool, out, as_handle(x), *map(listed, (size, stride, padding, dilation))
    )


def avg_pool(
    x: Any,
    size: int | Sequence[int],
    *,
    stride: int | Sequence[int] = (),
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    out: Any = None,
) -> Tensor:
    """As `max_pool`, the mean of each window. The padding does not count."""
    return call(
        _native.avg_pool, out, as_handle(x), *map(listed, (size, stride, padding, dilation))
    )


def resize(
    x: Any,
    sizes: Sequence[int],
    *,
    mode: str = "linear",
    align_corners: bool = False,
    antialias: bool = False,
    out: Any = None,
) -> Tensor:
    """Gives the last axes these sizes, by "nearest", "linear" or "cubic". Integers are rounded."""
    how = choice("mode", mode, ("nearest", "linear", "cubic"))
    return call(_native.resize, out, as_handle(x), listed(sizes), how, align_corners, antialias)
