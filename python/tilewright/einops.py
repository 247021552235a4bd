"""Importing this lets `einops.rearrange` and the rest of einops take tensors.

`einops.array_api` takes them without it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from einops._backends import AbstractBackend

import tilewright as tw


class TilewrightBackend(AbstractBackend):
    """einops finds it among the subclasses. What it leaves out, a tensor's own methods do."""

    framework_name = "tilewright"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, tw.Tensor)

    def from_numpy(self, x: Any) -> tw.Tensor:
        return tw.asarray(x)

    def to_numpy(self, x: tw.Tensor) -> Any:
        return x.numpy()

    def arange(self, start: int, stop: int) -> tw.Tensor:
        return tw.arange(start, stop)

    def stack_on_zeroth_dimension(self, tensors: Sequence[tw.Tensor]) -> tw.Tensor:
        return tw.stack(tensors)

    def add_axes(self, x: tw.Tensor, n_axes: int, pos2len: Mapping[int, int]) -> tw.Tensor:
        x = tw.expand_dims(x, list(pos2len))
        return tw.broadcast_to(x, [pos2len.get(axis, size) for axis, size in enumerate(x.shape)])

    def concat(self, tensors: Sequence[tw.Tensor], axis: int) -> tw.Tensor:
        return tw.concatenate(tensors, axis)

    def is_float_type(self, x: tw.Tensor) -> bool:
        return tw.isdtype(x.dtype, "real floating")

    def einsum(self, pattern: str, *x: tw.Tensor) -> tw.Tensor:
        return tw.einsum(pattern, *x)
