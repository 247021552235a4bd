"""What the array API standard lets a client ask about a library."""

from typing import Any

import numpy as np

from . import _dtypes
from ._device import Device, DeviceLike, device_of, devices
from ._tensor import NUMPY_TYPES, has_float64, place_of

_MOST_AXES = 16


class NamespaceInfo:
    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _MOST_AXES,
        }

    def default_device(self) -> Device:
        return Device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(device_of(place_of(info)) for info in devices())

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, Any]:
        """They are the same on every device. There is no complex type."""
        return {
            "real floating": _dtypes.float32,
            "complex floating": None,
            "integral": _dtypes.int64,
            "indexing": _dtypes.int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, np.dtype[Any]]:
        """Those of the standard's types that the device has. It has float16 and bfloat16 too."""
        absent: list[np.dtype[Any]] = [_dtypes.float16, _dtypes.bfloat16]
        if not has_float64(place_of(device)):
            absent.append(_dtypes.float64)
        return {
            dtype.name: dtype
            for dtype in NUMPY_TYPES.values()
            if dtype not in absent and (kind is None or _dtypes.isdtype(dtype, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:
    """The devices, their types, and the defaults."""
    return NamespaceInfo()
