"""The standard's products besides `matmul`."""

import math
from collections.abc import Sequence
from typing import Any

from ._calling import checked_axes, checked_axis
from ._compile import compile
from ._errors import reported_as
from ._manipulation import moveaxis
from ._native import Error
from ._subscript import is_integer
from ._tensor import Tensor, as_tensor

__all__ = ["tensordot", "vecdot"]


@compile
def _contract(a: Tensor, b: Tensor, ours: list[int], theirs: list[int]) -> Tensor:
    rows = [axis for axis in range(a.ndim) if axis not in ours]
    columns = [axis for axis in range(b.ndim) if axis not in theirs]
    m, k, n = [a.shape[i] for i in rows], [a.shape[i] for i in ours], [b.shape[i] for i in columns]
    left = a.transpose(rows + ours).reshape(math.prod(m), math.prod(k))
    right = b.transpose(theirs + columns).reshape(math.prod(k), math.prod(n))
    return (left @ right).reshape(m + n)


@reported_as("tensordot")
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Tensor:
    """Sums products over the last `axes` of one and the first of the other, or over two lists."""
    a, b = as_tensor(x1), as_tensor(x2)
    pair: Sequence[Any] = (range(-axes, 0), range(axes)) if is_integer(axes) else axes
    if len(pair) != 2 or (is_integer(axes) and axes < 0):
        raise Error(f"tensordot: axes is {axes}; it must be a count, or a pair of lists")
    ours, theirs = checked_axes("tensordot", pair[0], a), checked_axes("tensordot", pair[1], b)
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        raise Error(
            f"tensordot: axes {ours} of shape {list(a.shape)} meet axes {theirs} of "
            f"{list(b.shape)}; their sizes must be equal"
        )
    return _contract(a, b, ours, theirs)


@compile
def _dot(a: Tensor, b: Tensor, axis: int) -> Tensor:
    row, column = moveaxis(a, axis, -1)[..., None, :], moveaxis(b, axis, -1)[..., None]
    return (row @ column)[..., 0, 0]


@reported_as("vecdot")
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along `axis`. The other axes broadcast."""
    a, b = as_tensor(x1), as_tensor(x2)
    if a.shape[checked_axis("vecdot", axis, a)] != b.shape[checked_axis("vecdot", axis, b)]:
        raise Error(
            f"vecdot: the shapes are {list(a.shape)} and {list(b.shape)}; their sizes on axis "
            f"{axis} must be equal"
        )
    return _dot(a, b, axis)
