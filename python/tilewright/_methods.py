"""The methods that a tensor shares with NumPy's arrays. Each is the function of the same name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

import tilewright as tw  # The functions need the class, so they are looked up at each call.

if TYPE_CHECKING:
    from ._calling import Axes
    from ._tensor import Tensor

_OTHER_NAMES = {"amax": "max", "amin": "min", "around": "round"}


def _method(name: str) -> Callable[..., Tensor]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(tw, name)(self, *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"As `tilewright.{name}`."
    return method


def _gathered(sizes: tuple[Any, ...]) -> Any:
    """NumPy's methods take one sequence, or its numbers one by one."""
    return sizes[0] if len(sizes) == 1 else sizes


class Methods:
    __slots__ = ()

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argsort = _method("argsort")
    clip = _method("clip")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    prod = _method("prod")
    repeat = _method("repeat")
    round = _method("round")
    std = _method("std")
    sum = _method("sum")
    take = _method("take")
    var = _method("var")

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        return tw.astype(self, dtype, copy=copy)

    def copy(self) -> Tensor:
        """The same elements in memory of their own, on the same device."""
        return tw.positive(self)

    def reshape(self, *shape: int | Sequence[int], copy: bool | None = None) -> Tensor:
        return tw.reshape(self, _gathered(shape), copy=copy)

    def flatten(self) -> Tensor:
        return tw.reshape(self, -1)

    ravel = flatten

    def squeeze(self, axis: Axes = None) -> Tensor:
        return tw.squeeze(self, axis)

    def transpose(self, *axes: Axes) -> Tensor:
        return tw.transpose(self, _gathered(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return tw.swapaxes(self, axis1, axis2)

    @property
    def mT(self) -> Tensor:
        return tw.matrix_transpose(self)

    def nonzero(self) -> tuple[Tensor, ...]:
        return tw.nonzero(self)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """NumPy's functions give NumPy's results, though `np.sum` and others look for a method."""
        if not all(issubclass(kind, Methods | np.ndarray) for kind in types):
            return NotImplemented
        if hasattr(Methods, _OTHER_NAMES.get(function.__name__, function.__name__)):

            def plain(value: Any) -> Any:
                return np.asarray(value) if isinstance(value, Methods) else value

            args, kwargs = tuple(map(plain, args)), {k: plain(v) for k, v in kwargs.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)
