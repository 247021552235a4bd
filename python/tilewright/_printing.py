"""A tensor's elements as text, in NumPy's format and under its print options."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ._tensor import Tensor


def elements_of(x: Tensor) -> str:
    options = np.get_printoptions()
    edge = options["edgeitems"]
    if x.size <= options["threshold"] or x.device.kind == "cpu":
        return str(x.numpy())
    # Only the corners that are shown leave the device, with a filler where the dots go.
    for axis, size in enumerate(x.shape):
        if size > 2 * edge:
            x = x.take([*range(edge), 0, *range(size - edge, size)], axis)
    return np.array2string(x.numpy(), threshold=0)
