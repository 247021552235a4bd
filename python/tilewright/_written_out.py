"""The operations that do more than pass their arguments on. `_generated` has all the others."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._calling import call, checked_axis, choice, listed, optional
from ._device import DeviceLike
from ._native import Error
from ._tensor import Tensor, as_handle, as_tensor, native_type, operand, place_of

__all__ = [
    "argwhere",
    "clip",
    "conv2d",
    "einsum",
    "full",
    "ones",
    "pad",
    "split",
    "unique",
    "zeros",
]


def full(
    shape: int | Sequence[int],
    value: Any,
    dtype: DTypeLike | None = np.float32,
    *,
    device: DeviceLike | None = "auto",
) -> Tensor:
    """A tensor of one value. Unlike NumPy's it is float32 by default, which every device has."""
    filling, element = operand(value), native_type(np.float32 if dtype is None else dtype)
    if isinstance(filling, _native.Tensor) and filling.is_traced:
        return call(
            _native.broadcast_to, None, _native.astype(filling, element, None), listed(shape)
        )
    return Tensor(_native.full(listed(shape), filling, element, place_of(device)))


def zeros(
    shape: int | Sequence[int],
    dtype: DTypeLike | None = np.float32,
    *,
    device: DeviceLike | None = "auto",
) -> Tensor:
    """As `full`, of 0."""
    return full(shape, 0, dtype, device=device)


def ones(
    shape: int | Sequence[int],
    dtype: DTypeLike | None = np.float32,
    *,
    device: DeviceLike | None = "auto",
) -> Tensor:
    """As `full`, of 1."""
    return full(shape, 1, dtype, device=device)


def pad(
    x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0, out: Any = None
) -> Tensor:
    """Widens each axis by (before, after), as "constant", "edge", "reflect" or "wrap"."""
    handle, how = as_handle(x), choice("mode", mode, ("constant", "edge", "reflect", "wrap"))
    try:
        before, after = np.broadcast_to(pad_width, (len(handle.shape), 2)).T.tolist()
    except ValueError as error:
        raise Error(f"pad: {pad_width} must be a width, a pair, or a pair for each axis") from error
    return call(_native.pad, out, handle, before, after, how, operand(constant_values))


def split(x: Any, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Into this many equal parts, or at these positions."""
    x = as_tensor(x)
    before, size = (slice(None),) * checked_axis("split", axis, x), x.shape[axis]
    if isinstance(sections, int | np.integer):
        if sections < 1 or size % sections:
            raise Error(f"split: {sections} parts must divide the size of the axis, {size}")
        sections = [size // sections * i for i in range(1, sections)]
    edges = itertools.pairwise([None, *sections, None])
    return [x[(*before, slice(*pair))] for pair in edges]


def argwhere(x: Any) -> Tensor:
    """The coordinates of the elements that are not zero. It waits to learn their number."""
    return call(_native.argwhere, None, as_handle(x))


def unique(x: Any) -> Tensor:
    """The different elements, in order. It waits to learn their number."""
    return call(_native.unique, None, as_handle(x))


def clip(x: Any, min: Any = None, max: Any = None, *, out: Any = None) -> Tensor:
    """`x`, kept between the bounds that are given."""
    handle = as_handle(x)
    least = handle if min is None else operand(min)
    if max is None:
        return call(_native.maximum, out, handle, least)
    return call(_native.clip, out, handle, least, operand(max))


def einsum(equation: str, *operands: Any, out: Any = None) -> Tensor:
    """An Einstein sum. The operands are contracted from left to right."""
    return call(_native.einsum, out, equation, [as_handle(x) for x in operands])


def _sizes(role: str, value: int | Sequence[int], count: int) -> list[int]:
    if type(value) is int:
        return [value] * count
    sizes = list(np.atleast_1d(value))
    if len(sizes) not in (1, 2, count):
        raise Error(f"conv2d: {role} is {value}; it must be one number or {count}")
    return sizes * (count // len(sizes))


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
        choice("activation", activation or "none", ("none", "relu", "sigmoid", "tanh", "gelu")),
    )
