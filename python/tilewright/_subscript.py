"""x[key], for integers, slices, None and an ellipsis, or for one array beside slices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._native import DType, Error, Tensor


def is_integer(part: Any) -> bool:
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def subscript(x: Tensor, parts: Sequence[Any]) -> Tensor:
    arrays = [p for p in parts if isinstance(p, Tensor)]
    if (
        len(arrays) > 1
        or (arrays and any(map(is_integer, parts)))
        or sum(p is ... for p in parts) > 1
    ):
        raise Error("an index may have one ellipsis, and one array if it has no integer; see take")
    whole, spans = x.shape, [_axes_named_by(part) for part in parts]
    if sum(spans) > len(whole):
        raise Error(f"the index names {sum(spans)} axes; shape {whole} has {len(whole)}")

    ranges: list[tuple[int | None, int | None, int]] = []
    shape: list[int] = []
    taken = None
    for part, span in zip(parts, spans, strict=True):
        sizes = whole[len(ranges) :][: len(whole) - sum(spans) if part is ... else span]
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
    shape += whole[len(ranges) :]
    result = _native.slice(x, ranges, None)
    if result.shape != shape:
        result = result.strided(shape, [], 0)
    return _native.take(result, *taken, None) if taken else result


def _axes_named_by(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype == DType.bool:
        return len(part.shape)
    return 0 if part is None or part is ... else 1


def _positions(indices: Tensor, sizes: list[int]) -> Tensor:
    if indices.dtype != DType.bool:
        return indices
    if indices.shape != sizes:
        raise Error(f"the mask has shape {indices.shape}; its axes have {sizes}")
    return _native.squeeze(_native.argwhere(_native.reshape(indices, [-1], None), None), [1], None)
