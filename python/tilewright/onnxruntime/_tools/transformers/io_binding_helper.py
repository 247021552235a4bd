"""Converts between the element types of sessions, NumPy, PyTorch and ONNX."""

from typing import Any

import numpy as np
import torch

from tilewright.onnxruntime import InferenceSession
from tilewright.onnxruntime._errors import BadValue
from tilewright.onnxruntime._types import NAMES, NUMBERS


def _dtype(ort_type: str) -> np.dtype[Any]:
    for dtype, name in NAMES.items():
        if name == ort_type:
            return dtype
    raise BadValue(f"the type is {ort_type}; it must be one of {', '.join(NAMES.values())}")


def _types(session: InferenceSession) -> dict[str, str]:
    return {value.name: value.type for value in session.get_inputs() + session.get_outputs()}


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _types(ort_session)[name]

    get_output_type = get_input_type

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _dtype(ort_type).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(torch, _dtype(ort_type).name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return NUMBERS[_dtype(ort_type)]

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return getattr(torch, np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return np.dtype(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {name: _dtype(kind).type for name, kind in _types(ort_session).items()}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {
            name: getattr(torch, _dtype(kind).name) for name, kind in _types(ort_session).items()
        }

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {name: NUMBERS[_dtype(kind)] for name, kind in _types(ort_session).items()}
