"""Converts Python's arguments to those of the native operations."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._native import Error
from ._tensor import Tensor, Truth, as_handle, as_tensor, target_handle

Axes: TypeAlias = int | Sequence[int] | None
_INTEGERS = (int, np.integer)


def call(function: Callable[..., _native.Tensor], out: Any, *arguments: Any) -> Tensor:
    if out is None:
        return Tensor(function(*arguments, None))
    function(*arguments, target_handle(out))
    return out  # type: ignore[no-any-return]


def optional(value: Any) -> _native.Tensor | None:
    return None if value is None else as_handle(value)


def listed(axes: Axes) -> Sequence[int] | None:
    return (axes,) if isinstance(axes, _INTEGERS) else axes


def checked_axis(name: str, axis: int, x: Tensor) -> int:
    """Counted from the front."""
    if not -x.ndim <= axis < x.ndim:
        raise Error(f"{name}: axis {axis} is out of range for shape {list(x.shape)}")
    return int(axis) % x.ndim


def checked_axes(name: str, axes: int | Sequence[int], x: Tensor) -> list[int]:
    found = [checked_axis(name, axis, x) for axis in listed(axes) or ()]
    if len(set(found)) < len(found):
        raise Error(f"{name}: the axes are {axes}; none may repeat")
    return found


def require_matrices(name: str, source: Any) -> Tensor:
    x = as_tensor(source)
    if x.ndim < 2:
        raise Error(f"{name}: the input has shape {list(x.shape)}; it must have at least 2 axes")
    return x


def choice(role: str, name: str, names: Sequence[str]) -> int:
    """The place of `name` in a C++ enumeration."""
    if name not in names:
        raise Error(f"the {role} {name!r} is unknown; the names are {', '.join(names)}")
    return names.index(name)


def test(function: Callable[..., _native.Tensor], out: Any, *arguments: Any) -> Tensor:
    result = call(function, out, *arguments)
    return Truth(result._handle) if out is None and result.dtype == bool else result
