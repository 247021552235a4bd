"""Tilewright as a contestant."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright as tw
from tilewright import _native

from .cases import Case
from .timing import Runner


def _operation(case: Case, inputs: list[tw.Tensor]) -> Callable[..., tw.Tensor]:
    match case.op:
        case "transpose":
            return partial(tw.transpose, inputs[0], case.axes)
        case "regions":
            return partial(tw.transpose_regions, inputs[0], case.axes, *case.regions)
        case "sum":
            return partial(tw.sum, inputs[0], case.axes)
        case "conv":
            return partial(tw.conv2d, inputs[0], inputs[1], padding=case.padding)
        case "add" if len(inputs) == 1:
            return partial(tw.add, inputs[0], 1.5)
    return partial(getattr(tw, case.op), *inputs)


class Ours:
    """A case with its tensors on a device."""

    def __init__(self, case: Case, arrays: list[NDArray[Any]], device: tw.Device) -> None:
        self._device = device
        has_out = case.op != "unique"
        if device.kind == "cpu" and has_out:
            # The peers write to memory from NumPy too.
            self._out = tw.asarray(np.empty(case.result_shape, case.result_dtype), device)
        operation = _operation(case, [tw.asarray(array, device) for array in arrays])
        if device.kind != "cpu" or not has_out:
            self._out = operation()
        self._start = partial(operation, out=self._out) if has_out else operation

    def runner(self, forced: str = "") -> Runner:
        """With the first variant whose name has the words `forced`, in its hot form."""
        force = _native.force if self._device.software else _native.force_hot
        prepare = partial(force, self._device._handle, forced)
        return Runner(self._start, self._out.numpy, self._device.synchronize, prepare=prepare)

    def variants(self) -> list[list[str]]:
        """Those of each step, with the default first."""
        return _native.offered(self._device._handle, self._start)
