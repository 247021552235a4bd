"""x[key] and x[key] = value, by NumPy's rules.

A key is a slice of each axis, and then at most one `take`: several arrays, or the axes of a mask,
are merged into one axis, and their indices into positions along that.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._device import handle_of
from ._errors import BadIndexError
from ._native import DType, Error, Tensor

_ALL = slice(None)


def is_integer(part: Any) -> bool:
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def viewed(x: Tensor, shape: list[int]) -> Tensor:
    """`x` in another shape, with no copy if it is row-major."""
    if x.shape == shape:
        return x
    if x.is_traced or not x.is_row_major or 0 in shape:
        return _native.reshape(x, shape, None)
    return x.strided(shape, [], 0)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor) and part.dtype == DType.bool


def _axes_named_by(part: Any) -> int:
    if _is_mask(part):
        return len(part.shape)
    return 0 if part is None or part is ... else 1


class _Key:
    def __init__(self, whole: list[int], parts: Sequence[Any]) -> None:
        spans = [_axes_named_by(part) for part in parts]
        if sum(part is ... for part in parts) > 1:
            raise BadIndexError("an index may have only one ellipsis")
        if sum(spans) > len(whole):
            raise BadIndexError(
                f"the index names {sum(spans)} axes; shape {whole} has {len(whole)}"
            )
        self.slices: list[slice] = []  # For each axis of the tensor.
        self.shape: list[int] = []  # Of the slice. An integer has no axis, and a mask has one.
        self.origins: list[int | None] = []  # The tensor's axis for each of those.
        self.arrays: dict[int, Tensor] = {}  # By their axis in that shape.
        for part, span in zip(parts, spans, strict=True):
            sizes = whole[len(self.slices) :][: len(whole) - sum(spans) if part is ... else span]
            self._add(part, sizes)
        self._add(..., whole[len(self.slices) :])
        # Beside an array, an integer counts as one. If those are apart, their axes go first.
        picking = [
            i for i, part in enumerate(parts) if isinstance(part, Tensor) or is_integer(part)
        ]
        self._are_apart = bool(picking) and picking[-1] - picking[0] >= len(picking)

    def _add(self, part: Any, sizes: list[int]) -> None:
        axis = len(self.slices)
        if part is None:
            self.shape.append(1)
            self.origins.append(None)
        elif part is ...:
            self.slices += [_ALL] * len(sizes)
            self.shape += sizes
            self.origins += range(axis, axis + len(sizes))
        elif isinstance(part, slice):
            self.slices.append(part)
            self.shape.append(len(range(*part.indices(sizes[0]))))
            self.origins.append(axis)
        elif isinstance(part, Tensor):
            if _is_mask(part) and part.shape != sizes:
                raise BadIndexError(f"the mask has shape {part.shape}; its axes have {sizes}")
            self.slices += [_ALL] * len(sizes)
            self.arrays[len(self.shape)] = part
            self.shape.append(math.prod(sizes))
            self.origins.append(axis)
        elif -sizes[0] <= part < sizes[0]:
            self.slices.append(slice(part, int(part) + 1 or None))
        else:
            raise BadIndexError(f"index {part} is out of range for axis {axis} of size {sizes[0]}")

    def window(self, x: Tensor) -> Tensor:
        """The slices, as a view."""
        ranges = [range(*part.indices(n)) for part, n in zip(self.slices, x.shape, strict=True)]
        return _native.window(x, [(r.start, len(r), r.step if len(r) > 1 else 1) for r in ranges])

    def sliced(self, x: Tensor) -> Tensor:
        """The slices, as a copy."""
        ranges = [(s.start, s.stop, 1 if s.step is None else s.step) for s in self.slices]
        return viewed(_native.slice(x, ranges, None), self.shape)

    @property
    def order(self) -> list[int]:
        """The axes of the slice, with those of the arrays side by side."""
        axes = list(range(len(self.shape)))
        return sorted(axes, key=lambda axis: axis not in self.arrays) if self._are_apart else axes

    def merged(self, x: Tensor) -> tuple[Tensor, Tensor, int]:
        """The arguments of the `take`."""
        is_whole = all(part == _ALL for part in self.slices)
        table, order = viewed(x, self.shape) if is_whole else self.sliced(x), self.order
        if order != sorted(order):
            table = _native.transpose(table, order, None)
        axis, shape = order.index(min(self.arrays)), table.shape
        shape[axis : axis + len(self.arrays)] = [math.prod(self.shape[a] for a in self.arrays)]
        return viewed(table, shape), self._positions(table.device), axis

    def _positions(self, device: _native.Device) -> Tensor:
        indices = {axis: _as_indices(part) for axis, part in self.arrays.items()}
        if len(indices) == 1:
            return indices.popitem()[1]
        try:
            np.broadcast_shapes(*(part.shape for part in indices.values()))
        except ValueError:
            shapes = " and ".join(str(part.shape) for part in indices.values())
            raise BadIndexError(f"the indices have shapes {shapes}; they must broadcast") from None
        total: Any = 0
        stride = 1
        for axis, part in reversed(indices.items()):
            # Looking each index up checks its range, under the number of its own axis.
            origin, size = self.origins[axis] or 0, self.shape[axis]
            offsets = (np.arange(size, dtype=np.int64) * stride).reshape([1] * origin + [size])
            table = _native.wrap(offsets, DType.int64, handle_of("cpu")).to(device)
            found = viewed(_native.take(table, part, origin, None), part.shape)
            total, stride = _native.add(total, found, None), stride * size
        return total  # type: ignore[no-any-return]


def _as_indices(part: Tensor) -> Tensor:
    if not _is_mask(part):
        return part
    if part.is_traced:
        raise Error(
            "compile: the size of x[mask] depends on the elements, which a compiled function "
            "cannot read; use where"
        )
    places = _native.argwhere(viewed(part, [math.prod(part.shape)]), None)
    return viewed(places, places.shape[:1])


def subscript(x: Tensor, parts: Sequence[Any]) -> Tensor:
    key = _Key(x.shape, parts)
    return _native.take(*key.merged(x), None) if key.arrays else key.sliced(x)


def _sizes_within(value: Tensor, shape: list[int]) -> list[int]:
    """The value's shape, with as many axes as the one that it must broadcast to."""
    sizes = [1] * len(shape) + value.shape
    extra, sizes = sizes[: len(value.shape)], sizes[len(value.shape) :]
    if math.prod(extra) != 1 or any(n not in (1, m) for n, m in zip(sizes, shape, strict=True)):
        raise Error(
            f"x[key] = value: the value has shape {value.shape}; it must broadcast to {shape}"
        )
    return sizes


def assign(x: Tensor, parts: Sequence[Any], value: Tensor) -> None:
    """`value` has the type of `x`."""
    key = _Key(x.shape, parts)
    # A view's checks do not reach the tensor that it is of, so nothing doubtful may be written.
    value.check()
    if not key.arrays:
        sizes = dict(zip(key.origins, _sizes_within(value, key.shape), strict=True))
        target = key.window(x)
        spread = viewed(value, [sizes.get(axis, 1) for axis in range(len(x.shape))])
        _native.broadcast_to(spread, target.shape, target)
    elif len(parts) == 1 and _is_mask(parts[0]) and not value.shape:
        # This need not wait to count the mask.
        mask = viewed(parts[0], (parts[0].shape + [1] * len(x.shape))[: len(x.shape)])
        _native.where(mask, value, x, x)
    else:
        _scatter(x, key, value)


def _scatter(x: Tensor, key: _Key, value: Tensor) -> None:
    table, positions, axis = key.merged(x)
    before, after, count = table.shape[:axis], table.shape[axis + 1 :], math.prod(positions.shape)
    shape = before + positions.shape + after
    values = _native.broadcast_to(viewed(value, _sizes_within(value, shape)), shape, None)
    changed = _native.scatter_along_axis(
        table,
        viewed(positions, [1] * len(before) + [count] + [1] * len(after)),
        viewed(values, [*before, count, *after]),
        axis,
        None,
    )
    changed.check()
    order, target = key.order, key.window(x)
    if order != sorted(order):
        moved = viewed(changed, [key.shape[i] for i in order])
        changed = _native.transpose(moved, [order.index(i) for i in range(len(order))], None)
    _native.reshape(changed, target.shape, target)
