"""Making tensors. Floats are float32 unless told otherwise, since every device has that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _generated
from ._calling import require_matrices
from ._device import DeviceLike
from ._native import Error
from ._tensor import Tensor, as_tensor, asarray
from ._written_out import full

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "full_like",
    "linspace",
    "meshgrid",
    "ones_like",
    "tril",
    "triu",
    "zeros_like",
]


def empty(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Tensor:
    """A tensor whose elements are not specified."""
    return full(shape, 0, dtype, device=device)


def full_like(
    x: Any, /, fill_value: Any, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """As `full`, with the shape of `x`, and by default its type and device."""
    x = as_tensor(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, device=device or x.device)


def zeros_like(
    x: Any, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """As `full_like`, of 0."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(
    x: Any, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """As `full_like`, of 1."""
    return full_like(x, 1, dtype=dtype, device=device)


empty_like = zeros_like


# These two are worked out on the host in 64 bits, which not every device has, and rounded once.
def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """From `start` up to but not including `stop`; or, given one number, from 0 up to that."""
    try:
        values = np.arange(0, start, step) if stop is None else np.arange(start, stop, step)
    except (ValueError, ZeroDivisionError) as error:
        raise Error(
            f"arange: the range is {start}, {stop}, {step}; it must be finite, with a step that "
            "is not 0"
        ) from error
    if dtype is None and values.dtype.kind == "f":
        dtype = np.float32
    return asarray(values, device or "auto", dtype=dtype)


def linspace(
    start: float,
    stop: float,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced numbers."""
    if num < 0:
        raise Error(f"linspace: num is {num}; it must not be negative")
    values = np.linspace(start, stop, num, endpoint, dtype=np.float32 if dtype is None else dtype)
    return asarray(values, device or "auto")


def _diagonals(rows: int, columns: int, k: int, device: DeviceLike | None) -> tuple[Tensor, Tensor]:
    """The column at which each row meets diagonal `k`, and each column's own number."""
    meetings = _generated.reshape(arange(k, rows + k, device=device), (rows, 1))
    return meetings, arange(columns, device=device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`, which counts upwards from the main one."""
    n_cols = n_rows if n_cols is None else n_cols
    if min(n_rows, n_cols) < 0:
        raise Error(f"eye: the shape is {[n_rows, n_cols]}; no size may be negative")
    is_on = _generated.equal(*_diagonals(n_rows, n_cols, k, device))
    return _generated.astype(is_on, np.float32 if dtype is None else dtype)


def tril(x: Any, /, *, k: int = 0) -> Tensor:
    """Each matrix, with zeros above diagonal `k`."""
    x = require_matrices("tril", x)
    meetings, columns = _diagonals(x.shape[-2], x.shape[-1], k, x.device)
    return _generated.where(columns <= meetings, x, False)


def triu(x: Any, /, *, k: int = 0) -> Tensor:
    """Each matrix, with zeros below diagonal `k`."""
    x = require_matrices("triu", x)
    meetings, columns = _diagonals(x.shape[-2], x.shape[-1], k, x.device)
    return _generated.where(columns >= meetings, x, False)


def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Each vector, spread over a grid of them all. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise Error(f"meshgrid: the indexing {indexing!r} is unknown; the names are xy, ij")
    vectors, axes = [as_tensor(x) for x in arrays], list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].size for axis in axes]
    return tuple(
        _generated.broadcast_to(x.reshape([x.size] + [1] * (len(axes) - 1 - axis)), shape)
        for x, axis in zip(vectors, axes, strict=True)
    )
