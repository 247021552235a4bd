"""Tensor kernels and ONNX models on GPUs and CPUs, behind one API."""

from ._device import Device, DeviceInfo, devices, missing_devices
from ._model import Dispatch, Explanation, Model, ValueInfo
from ._native import Error
from ._native import version as __version__
from ._operations import (
    abs, add, astype, conv2d, divide, exp, layer_norm, log, matmul, max, maximum, mean, min, minimum,
    multiply, negative, power, softmax, sqrt, subtract, sum, tanh, transpose, transpose_regions,
)
from ._tensor import Tensor, asarray, from_dlpack

__all__ = [
    "Device", "DeviceInfo", "Dispatch", "Error", "Explanation", "Model", "Tensor", "ValueInfo", "__version__",
    "abs", "add", "asarray", "astype", "conv2d", "devices", "divide", "exp", "from_dlpack", "layer_norm", "log", "matmul",
    "max", "maximum", "mean", "min", "minimum", "missing_devices", "multiply", "negative", "power", "softmax", "sqrt",
    "subtract", "sum", "tanh", "transpose", "transpose_regions",
]
