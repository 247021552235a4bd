"""The modules in which ONNX Runtime defines its classes, and from which programs import some.

They, like every public submodule, are loaded a second time under the name `onnxruntime`. So they
only pass names on, and import them by their full names.
"""

from tilewright.onnxruntime.capi import _pybind_state as _pybind_state
from tilewright.onnxruntime.capi import build_and_package_info as build_and_package_info
from tilewright.onnxruntime.capi import (
    onnxruntime_inference_collection as onnxruntime_inference_collection,
)
from tilewright.onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_pybind11_state
