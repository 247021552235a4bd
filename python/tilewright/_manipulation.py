"""Converting, rearranging and repeating, where the standard asks for more than the table has."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _generated
from ._calling import Axes, checked_axes, checked_axis, listed, require_matrices
from ._creation import arange
from ._device import DeviceLike
from ._errors import NeedsCopyError
from ._native import Error
from ._searching import searchsorted
from ._subscript import is_integer
from ._tensor import Tensor, as_tensor, asarray

__all__ = [
    "astype",
    "broadcast_arrays",
    "broadcast_shapes",
    "concat",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "swapaxes",
    "unstack",
]

permute_dims = _generated.transpose


def astype(
    x: Any,
    dtype: DTypeLike,
    *,
    copy: bool = True,
    device: DeviceLike | None = None,
    out: Any = None,
) -> Tensor:
    """`x` converted to another element type. Without `copy`, one that has it is returned as is."""
    if out is not None and device is not None:
        raise Error("astype: both out and device are given; out already has its device")
    if out is not None or (copy and device is None):
        return _generated.astype(x, dtype, out=out)
    return asarray(as_tensor(x), device, dtype=dtype, copy=copy or None)


def reshape(
    x: Any, shape: int | Sequence[int], *, copy: bool | None = None, out: Any = None
) -> Tensor:
    """The same elements in another shape. One size may be -1, to take what remains.

    With `copy=False` it is a view, for which `x` must be row-major.
    """
    if copy is not False or as_tensor(x)._handle.is_traced:
        return _generated.reshape(x, shape, out=out)
    if out is not None or not as_tensor(x)._handle.is_row_major:
        raise NeedsCopyError("reshape: copy is False; x must then be row-major, with no out")
    return _view(as_tensor(x), shape)


def _view(x: Tensor, shape: int | Sequence[int]) -> Tensor:
    sizes = list(listed(shape) or ())
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    if math.prod(sizes) != x.size or min(sizes, default=0) < 0:
        raise Error(
            f"reshape: cannot reshape {list(x.shape)} to {shape}; the number of elements, "
            f"{x.size}, must stay the same"
        )
    return x.strided(sizes, [])


def concat(arrays: Sequence[Any], /, *, axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they have, or with None, all their elements in a row."""
    if axis is None:
        return _generated.concatenate([reshape(x, -1) for x in arrays])
    return _generated.concatenate(arrays, axis)


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that all of these broadcast to."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Error(
            f"broadcast_shapes: the shapes are {', '.join(str(list(s)) for s in shapes)}; from the "
            "last axis on, their sizes must be equal or 1"
        ) from None


def broadcast_arrays(*arrays: Any) -> tuple[Tensor, ...]:
    """Each tensor, repeated to the shape that they all broadcast to."""
    tensors = [as_tensor(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(_generated.broadcast_to(x, shape) for x in tensors)


def moveaxis(x: Any, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    """With these axes at those places, and the others in their order."""
    x = as_tensor(x)
    moved, places = (checked_axes("moveaxis", axes, x) for axes in (source, destination))
    if len(moved) != len(places):
        raise Error(f"moveaxis: axes {source} go to {destination}; there must be as many of each")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def swapaxes(x: Any, axis1: int, axis2: int, /) -> Tensor:
    """With two axes in each other's place."""
    x = as_tensor(x)
    first, second = (checked_axis("swapaxes", axis, x) for axis in (axis1, axis2))
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return permute_dims(x, order)


def matrix_transpose(x: Any, /) -> Tensor:
    """With the last two axes swapped."""
    return swapaxes(require_matrices("matrix_transpose", x), -1, -2)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis, each without it."""
    x = as_tensor(x)
    before = (slice(None),) * checked_axis("unstack", axis, x)
    return tuple(x[(*before, i)] for i in range(x.shape[axis]))


def roll(x: Any, /, shift: int | Sequence[int], *, axis: Axes = None) -> Tensor:
    """Shifts along these axes, or along all the elements in a row. What leaves comes round."""
    x = as_tensor(x)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, axis=0), x.shape)
    axes = [checked_axis("roll", one, x) for one in listed(axis) or ()]
    shifts = list(listed(shift) or ())
    if len(shifts) not in (1, len(axes)):
        raise Error(f"roll: the shift is {shift}; it must be one number, or one for each of {axis}")
    y: Tensor = x if axes else x.copy()
    for along, by in zip(axes, shifts * len(axes), strict=False):
        before, cut = (slice(None),) * along, -by % max(y.shape[along], 1)
        y = concat([y[(*before, slice(cut, None))], y[(*before, slice(cut))]], axis=along)
    return y


def repeat(x: Any, repeats: Any, /, axis: int | None = None) -> Tensor:
    """Each slice so many times over. Given a tensor of counts, it waits to learn their sum."""
    x = as_tensor(x) if axis is not None else reshape(x, -1)
    along = checked_axis("repeat", axis or 0, x)
    before, size, after = x.shape[:along], x.shape[along], x.shape[along + 1 :]
    if is_integer(repeats):
        if repeats < 0:
            raise Error(f"repeat: the count is {repeats}; it must not be negative")
        rows, row = math.prod(before) * size, math.prod(after)
        spread = _generated.broadcast_to(reshape(x, (rows, 1, row)), (rows, repeats, row))
        return reshape(spread, (*before, size * repeats, *after), copy=False)
    counts = as_tensor(repeats)
    if counts.dtype.kind not in "iu" or counts.shape not in ((), (1,), (size,)):
        raise Error(
            f"repeat: the counts are {counts.dtype} of shape {list(counts.shape)}; they must be "
            f"one integer, or {size}"
        )
    counts = astype(_generated.broadcast_to(counts, size), np.int64)
    if size and (least := int(counts.min())) < 0:
        raise Error(f"repeat: a count is {least}; it must not be negative")
    places = arange(int(counts.sum()), device=x.device)
    return _generated.take(x, searchsorted(counts.cumsum(), places, side="right"), along)
