"""Sorting, searching and sets."""

from typing import Any, NamedTuple

import numpy as np

from . import _generated
from ._calling import Axes
from ._compile import compile
from ._dtypes import FLOATS, result_type
from ._errors import reported_as
from ._generated import concatenate, isnan, minimum, take, where
from ._native import Error
from ._tensor import Tensor, Truth, as_tensor
from ._written_out import argwhere, full, pad, unique

__all__ = [
    "argsort",
    "count_nonzero",
    "isin",
    "nonzero",
    "searchsorted",
    "sort",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


def sort(
    x: Any, axis: int | None = -1, *, descending: bool = False, stable: bool = True, out: Any = None
) -> Tensor:
    """The elements in order. NaN is the largest. It is always stable."""
    return _generated.sort(x, axis, descending=descending, out=out)


def argsort(
    x: Any, axis: int | None = -1, *, descending: bool = False, stable: bool = True, out: Any = None
) -> Tensor:
    """The indices that would sort `x`. Equal elements always keep their order."""
    return _generated.argsort(x, axis, descending=descending, out=out)


def nonzero(x: Any, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero. It waits to count them."""
    x = as_tensor(x)
    if not x.shape:
        raise Error("nonzero: the input has shape []; it must have at least one axis")
    places = argwhere(x)
    return tuple(places[:, axis] for axis in range(x.ndim))


def count_nonzero(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """How many elements are not zero, along one axis, several, or all of them."""
    return _generated.sum(_generated.astype(x, np.bool), axis, keepdims=keepdims)


@compile
def _bisect(table: Tensor, values: Tensor, is_right: bool) -> Tensor:
    """Every value takes the same steps, each half as long as the one before."""
    size = table.size
    count: Any = np.int32(0) if size < 2**30 else np.int64(0)
    for step in (1 << bit for bit in reversed(range(size.bit_length()))):
        tried = _generated.add(count, step)
        entry = take(table, minimum(tried, size) - 1)
        # NaN is the largest.
        if is_right:
            precedes = (entry <= values) | isnan(values)
        else:
            precedes = (entry < values) | (isnan(values) & ~isnan(entry))
        count = where(precedes & (tried <= size), tried, count)
    return _generated.astype(count, np.int64)


def _beside(value: Any, other: Any) -> Tensor:
    """A Python number takes the type that it would in an operation with `other`."""
    if type(value) not in (int, float):
        return as_tensor(value)
    like = other if type(other) in (int, float) else as_tensor(other)
    return full((), value, result_type(like, value), device="cpu")


@reported_as("searchsorted")
def searchsorted(x1: Any, x2: Any, /, *, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `x2` would go in the sorted vector `x1`: before its equals, or after them."""
    table, values = as_tensor(x1), _beside(x2, x1)
    if side not in ("left", "right"):
        raise Error(f"searchsorted: the side {side!r} is unknown; the names are left, right")
    if table.ndim != 1:
        raise Error(f"searchsorted: x1 has shape {list(table.shape)}; it must have one axis")
    if not table.size:
        device = table.device if values.device.kind == "cpu" else values.device
        return full(values.shape, 0, np.int64, device=device)
    return _bisect(table if sorter is None else take(table, sorter), values, side == "right")


@reported_as("isin")
def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is among those of `x2`."""
    values, table = _beside(x1, x2), sort(_beside(x2, x1), None)
    places = searchsorted(table, values)
    last = table.size - 1
    is_found = take(table, minimum(places, last)) == values if table.size else places != 0
    return Truth((~is_found if invert else is_found)._handle)


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class _Runs:
    """The runs of equal elements in a sorted vector. Each NaN is one."""

    def __init__(self, ordered: Tensor) -> None:
        self.is_first = pad(
            ordered[1:] != ordered[:-1], (min(ordered.size, 1), 0), constant_values=1
        )
        (self.starts,) = nonzero(self.is_first)
        self.values = take(ordered, self.starts)

    def counts(self) -> Tensor:
        size = self.is_first.size
        return pad(self.starts, (0, 1), constant_values=size)[1:] - self.starts

    def inverse(self, order: Tensor, shape: tuple[int, ...]) -> Tensor:
        return take(self.is_first.cumsum() - 1, argsort(order)).reshape(shape)


def unique_values(x: Any, /) -> Tensor:
    """As `unique`, but no two NaNs are the same. It and the three others wait for their size."""
    x = as_tensor(x)
    values = unique(x)
    further = int(count_nonzero(isnan(x))) - 1 if x.dtype in FLOATS else 0
    if further <= 0:
        return values
    return concatenate([values, full(further, np.nan, x.dtype, device=x.device)])


def unique_counts(x: Any, /) -> UniqueCounts:
    """`unique_values`, and how often each occurs."""
    runs = _Runs(sort(x, None))
    return UniqueCounts(runs.values, runs.counts())


def unique_inverse(x: Any, /) -> UniqueInverse:
    """`unique_values`, and each element's place among them."""
    values, _, inverse, _ = unique_all(x)
    return UniqueInverse(values, inverse)


def unique_all(x: Any, /) -> UniqueAll:
    """`unique_values`; where each first occurs; each element's place among them; their counts."""
    x, order = as_tensor(x), argsort(x, None)
    runs = _Runs(take(x, order))
    firsts = take(order, runs.starts)
    return UniqueAll(runs.values, firsts, runs.inverse(order, x.shape), runs.counts())
