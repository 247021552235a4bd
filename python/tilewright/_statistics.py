"""Sums, spreads and differences, where the standard asks for more than the table."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _generated
from ._calling import Axes, checked_axis
from ._errors import reported_as
from ._native import Error
from ._tensor import Tensor, as_tensor, asarray
from ._written_out import pad

__all__ = ["cumulative_prod", "cumulative_sum", "diff", "prod", "std", "sum", "var"]


def _in_type(
    total: Callable[..., Tensor], x: Any, dtype: DTypeLike, out: Any, **options: Any
) -> Tensor:
    # Integers are totalled in 64 bits, which wrap to what a narrower type would have reached.
    return _generated.astype(total(asarray(x, None, dtype=dtype), **options), dtype, out=out)


def sum(
    x: Any,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Any = None,
) -> Tensor:
    """The sum along one axis, several, or all of them, of `x` as `dtype`."""
    if dtype is None:
        return _generated.sum(x, axis, keepdims=keepdims, out=out)
    return _in_type(_generated.sum, x, dtype, out, axis=axis, keepdims=keepdims)


def prod(
    x: Any,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Any = None,
) -> Tensor:
    """The product along one axis, several, or all of them, of `x` as `dtype`."""
    if dtype is None:
        return _generated.prod(x, axis, keepdims=keepdims, out=out)
    return _in_type(_generated.prod, x, dtype, out, axis=axis, keepdims=keepdims)


def _corrected(x: Any, biased: Tensor, correction: float) -> float:
    """What a mean over all the terms is multiplied by, to be one over `correction` fewer."""
    count = as_tensor(x).size // max(biased.size, 1)
    return count / (count - correction) if count > correction else math.nan


def _one_of(name: str, correction: float, ddof: float) -> float:
    if correction and ddof:
        raise Error(f"{name}: correction is {correction} and ddof is {ddof}; give only one")
    return float(correction or ddof)


def var(
    x: Any,
    axis: Axes = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    out: Any = None,
) -> Tensor:
    """The squared distances from the mean, over their number less `correction`, or `ddof`."""
    if not (fewer := _one_of("var", correction, ddof)):
        return _generated.var(x, axis, keepdims=keepdims, out=out)
    biased = _generated.var(x, axis, keepdims=keepdims)
    return _generated.multiply(biased, _corrected(x, biased, fewer), out=out)


def std(
    x: Any,
    axis: Axes = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
    out: Any = None,
) -> Tensor:
    """The root of `var`."""
    if not (fewer := _one_of("std", correction, ddof)):
        return _generated.std(x, axis, keepdims=keepdims, out=out)
    biased = _generated.std(x, axis, keepdims=keepdims)
    return _generated.multiply(biased, math.sqrt(_corrected(x, biased, fewer)), out=out)


def _running(
    name: str, x: Tensor, axis: int | None, dtype: DTypeLike | None, include_initial: bool
) -> Tensor:
    scan, initial = (_generated.cumsum, 0) if name == "cumulative_sum" else (_generated.cumprod, 1)
    if axis is None and x.ndim > 1:
        raise Error(f"{name}: the input has shape {list(x.shape)}; with several axes, name one")
    along = 0 if axis is None else checked_axis(name, axis, x)
    totals = scan(x, axis) if dtype is None else _in_type(scan, x, dtype, None, axis=axis)
    widths = [(int(i == along), 0) for i in range(totals.ndim)]
    return pad(totals, widths, constant_values=initial) if include_initial else totals


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running sums, which may start with 0."""
    return _running("cumulative_sum", as_tensor(x), axis, dtype, include_initial)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running products, which may start with 1."""
    return _running("cumulative_prod", as_tensor(x), axis, dtype, include_initial)


@reported_as("diff")
def diff(
    x: Any, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None
) -> Tensor:
    """Each element less the one before it, `n` times over, after joining the two ends on."""
    x = as_tensor(x)
    before = (slice(None),) * checked_axis("diff", axis, x)
    if n < 0:
        raise Error(f"diff: n is {n}; it must not be negative")
    parts = [part for part in (prepend, x, append) if part is not None]
    result = _generated.concatenate(parts, axis) if len(parts) > 1 or n == 0 else x
    difference = _generated.not_equal if result.dtype == np.bool else _generated.subtract
    for _ in range(n):
        result = difference(result[(*before, slice(1, None))], result[(*before, slice(-1))])
    return result
