"""Element types, by NumPy's names and by ONNX's names and numbers."""

from typing import Any

import numpy as np

from .._tensor import NUMPY_TYPES, native_type
from . import _errors

NUMBERS = {
    np.dtype(name): number
    for name, number in {
        "float32": 1,
        "uint8": 2,
        "int8": 3,
        "uint16": 4,
        "int16": 5,
        "int32": 6,
        "int64": 7,
        "bool": 9,
        "float16": 10,
        "float64": 11,
        "uint32": 12,
        "uint64": 13,
        "bfloat16": 16,
    }.items()
}
_OTHER_NAMES = {"float32": "float", "float64": "double"}
NAMES = {dtype: f"tensor({_OTHER_NAMES.get(dtype.name, dtype.name)})" for dtype in NUMBERS}


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type, or a number of `onnx.TensorProto`."""
    if not isinstance(element_type, int):
        return NUMPY_TYPES[native_type(element_type)]
    for dtype, number in NUMBERS.items():
        if number == element_type:
            return dtype
    raise _errors.NotImplemented(
        f"the element type is number {element_type}; it must be one of {list(NUMBERS.values())}"
    )
