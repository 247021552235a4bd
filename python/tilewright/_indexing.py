"""Making, rearranging, indexing and sorting tensors. Every result is a copy."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._calling import Axes, call, choice, listed, operand
from ._device import DeviceLike, handle_of
from ._native import Error
from ._tensor import Tensor, as_handle, native_type


def full(
    shape: int | Sequence[int],
    value: Any,
    dtype: DTypeLike = np.float32,
    *,
    device: DeviceLike = "auto",
) -> Tensor:
    """A tensor of one value. Unlike NumPy's it is float32 by default, which every device has."""
    return Tensor(
        _native.full(listed(shape), operand(value), native_type(dtype), handle_of(device))
    )


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike = np.float32, *, device: DeviceLike = "auto"
) -> Tensor:
    """As `full`, of 0."""
    return full(shape, 0, dtype, device=device)


def ones(
    shape: int | Sequence[int], dtype: DTypeLike = np.float32, *, device: DeviceLike = "auto"
) -> Tensor:
    """As `full`, of 1."""
    return full(shape, 1, dtype, device=device)


def transpose(x: Any, axes: Sequence[int] | None = None, *, out: Any = None) -> Tensor:
    """Axis i of the result is axis `axes[i]` of `x`. Without `axes`, their order is reversed."""
    return call(_native.transpose, out, as_handle(x), listed(axes))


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
    return call(_native.transpose_regions, out, as_handle(x), listed(axes), begins, sizes)


def reshape(x: Any, shape: int | Sequence[int], *, out: Any = None) -> Tensor:
    """The same elements in another shape. One size may be -1, to take what remains."""
    return call(_native.reshape, out, as_handle(x), listed(shape))


def squeeze(x: Any, axis: Axes = None, *, out: Any = None) -> Tensor:
    """Without these axes of size 1, or all of them."""
    return call(_native.squeeze, out, as_handle(x), listed(axis))


def expand_dims(x: Any, axis: int | Sequence[int], *, out: Any = None) -> Tensor:
    """With new axes of size 1 at these places in the result."""
    return call(_native.expand_dims, out, as_handle(x), listed(axis))


def broadcast_to(x: Any, shape: int | Sequence[int], *, out: Any = None) -> Tensor:
    """`x`, repeated along its missing axes and those of size 1."""
    return call(_native.broadcast_to, out, as_handle(x), listed(shape))


def flip(x: Any, axis: Axes = None, *, out: Any = None) -> Tensor:
    """Reverses these axes, or all of them."""
    return call(_native.flip, out, as_handle(x), listed(axis))


def tile(x: Any, reps: int | Sequence[int], *, out: Any = None) -> Tensor:
    """Repeats the whole of each of the last axes."""
    return call(_native.tile, out, as_handle(x), listed(reps))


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


def concatenate(parts: Sequence[Any], axis: int = 0, *, out: Any = None) -> Tensor:
    """Joins tensors along an axis that they have."""
    return call(_native.concatenate, out, [as_handle(x) for x in parts], axis)


def stack(parts: Sequence[Any], axis: int = 0, *, out: Any = None) -> Tensor:
    """Joins tensors along a new axis."""
    return call(_native.stack, out, [as_handle(x) for x in parts], axis)


def split(x: Any, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Into this many equal parts, or at these positions."""
    handle = as_handle(x)
    if not -len(handle.shape) <= axis < len(handle.shape):
        raise Error(f"split: axis {axis} is out of range for shape {handle.shape}")
    size, before = handle.shape[axis], (slice(None),) * (axis % len(handle.shape))
    if isinstance(sections, int | np.integer):
        if sections < 1 or size % sections:
            raise Error(f"split: {sections} parts must divide the size of the axis, {size}")
        sections = [size // sections * i for i in range(1, sections)]
    edges = itertools.pairwise([None, *sections, None])
    return [subscript(Tensor(handle), (*before, slice(*pair))) for pair in edges]


def take(x: Any, indices: Any, axis: int | None = None, *, out: Any = None) -> Tensor:
    """The slices at these indices of an axis, or of all the elements in a row."""
    return call(_native.take, out, as_handle(x), as_handle(indices), axis)


def take_along_axis(x: Any, indices: Any, axis: int = -1, *, out: Any = None) -> Tensor:
    """From each row along `axis`, the elements at that row's indices."""
    return call(_native.take_along_axis, out, as_handle(x), as_handle(indices), axis)


def scatter_along_axis(
    x: Any, indices: Any, values: Any, axis: int = -1, *, out: Any = None
) -> Tensor:
    """NumPy's `put_along_axis`, on a copy. Of several values for one place, the last wins."""
    return call(
        _native.scatter_along_axis, out, as_handle(x), as_handle(indices), operand(values), axis
    )


def sort(x: Any, axis: int | None = -1, *, descending: bool = False, out: Any = None) -> Tensor:
    """The elements in order. NaN is the largest."""
    return call(_native.sort, out, as_handle(x), axis, descending)


def argsort(x: Any, axis: int | None = -1, *, descending: bool = False, out: Any = None) -> Tensor:
    """The indices that would sort `x`. Equal elements keep their order."""
    return call(_native.argsort, out, as_handle(x), axis, descending)


def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The index of the first largest element. NaN wins."""
    return call(_native.argmax, out, as_handle(x), axis, bool(keepdims))


def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False, out: Any = None) -> Tensor:
    """The index of the first smallest element. NaN wins."""
    return call(_native.argmin, out, as_handle(x), axis, bool(keepdims))


def cumsum(x: Any, axis: int | None = None, *, out: Any = None) -> Tensor:
    """Running sums."""
    return call(_native.cumsum, out, as_handle(x), axis)


def cumprod(x: Any, axis: int | None = None, *, out: Any = None) -> Tensor:
    """Running products."""
    return call(_native.cumprod, out, as_handle(x), axis)


def argwhere(x: Any) -> Tensor:
    """The coordinates of the elements that are not zero. It waits to learn their number."""
    return call(_native.argwhere, None, as_handle(x))


def unique(x: Any) -> Tensor:
    """The different elements, in order. It waits to learn their number."""
    return call(_native.unique, None, as_handle(x))


def subscript(x: Tensor, key: Any) -> Tensor:
    """x[key], for integers, slices, None and an ellipsis, or for one array beside slices."""
    given = key if isinstance(key, tuple) else (key,)
    parts = [
        p if p is None or p is ... or isinstance(p, slice) or _is_integer(p) else _array(p)
        for p in given
    ]
    arrays = [p for p in parts if isinstance(p, Tensor)]
    if (
        len(arrays) > 1
        or (arrays and any(map(_is_integer, parts)))
        or sum(p is ... for p in parts) > 1
    ):
        raise Error("an index may have one ellipsis, and one array if it has no integer; see take")
    spans = [
        0 if p is None or p is ... else p.ndim if isinstance(p, Tensor) and p.dtype == bool else 1
        for p in parts
    ]
    if sum(spans) > x.ndim:
        raise Error(f"the index names {sum(spans)} axes; shape {list(x.shape)} has {x.ndim}")

    ranges: list[tuple[int | None, int | None, int]] = []
    shape: list[int] = []
    taken = None
    for part, span in zip(parts, spans, strict=True):
        sizes = x.shape[len(ranges) :][: x.ndim - sum(spans) if part is ... else span]
        if part is None:
            shape.append(1)
        elif isinstance(part, slice):
            ranges.append((part.start, part.stop, 1 if part.step is None else part.step))
            shape.append(len(range(*part.indices(sizes[0]))))
        elif part is ... or isinstance(part, Tensor):
            ranges += [(None, None, 1)] * len(sizes)
            if part is not ...:
                taken = _positions(part, sizes), len(shape)
            shape += sizes if part is ... else [math.prod(sizes)]
        elif -sizes[0] <= part < sizes[0]:
            ranges.append((part, part + 1 or None, 1))
        else:
            raise Error(f"index {part} is out of range for axis {len(ranges)} of size {sizes[0]}")
    shape += x.shape[len(ranges) :]
    result = call(_native.slice, None, x._handle, ranges)
    if list(result.shape) != shape:
        result = result.strided(shape, [])
    return take(result, *taken) if taken else result


def _is_integer(part: Any) -> bool:
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _array(part: Any) -> Tensor:
    return part if isinstance(part, Tensor) else Tensor(as_handle(part))


def _positions(indices: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if indices.dtype != bool:
        return indices
    if indices.shape != sizes:
        raise Error(f"the mask has shape {list(indices.shape)}; its axes have {list(sizes)}")
    return squeeze(argwhere(reshape(indices, -1)), 1)
