"""The namespace of the Python array API standard, which `x.__array_namespace__()` gives.

It is `tilewright` itself, but for two functions whose defaults there are not the standard's.
"""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import numpy as _np
from numpy.typing import DTypeLike as _DTypeLike

import tilewright as _tw

from ._device import DeviceLike as _DeviceLike
from ._tensor import as_tensor as _as_tensor


def _default_type(source: _Any) -> _np.dtype[_Any]:
    found = _as_tensor(source).dtype
    return _tw.float32 if found == _tw.float64 else found


def asarray(
    obj: _Any,
    /,
    *,
    dtype: _DTypeLike | None = None,
    device: _DeviceLike | None = None,
    copy: bool | None = None,
) -> _tw.Tensor:
    """As `tilewright.asarray`, but an array stays where it is, and Python's floats are float32."""
    if hasattr(obj, "__dlpack__"):
        return _tw.asarray(obj, device, dtype=dtype, copy=copy)
    if dtype is None and isinstance(obj, float | list | tuple) and not isinstance(obj, _np.generic):
        dtype = _default_type(obj)
    return _tw.asarray(obj, device or "auto", dtype=dtype, copy=copy)


def full(
    shape: int | _Sequence[int],
    fill_value: _Any,
    *,
    dtype: _DTypeLike | None = None,
    device: _DeviceLike | None = None,
) -> _tw.Tensor:
    """As `tilewright.full`, but an integer gives int64, and a bool gives bool."""
    dtype = _default_type(fill_value) if dtype is None else dtype
    return _tw.full(shape, fill_value, dtype, device=device)


def __getattr__(name: str) -> _Any:
    if name in __dir__():
        globals()[name] = getattr(_tw, name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [name for name in dir(_tw) if not name.startswith("_") or name.startswith("__array_")]
