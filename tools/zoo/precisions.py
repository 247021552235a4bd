"""Converts a float32 model to the other precisions that model hubs offer."""

import logging
from pathlib import Path
from typing import Any

import onnx
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quantize_dynamic,
    quantize_static,
)
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

from . import inputs

# Importing a quantiser has every library log each of its steps.
logging.disable(logging.INFO)


class _OneImage(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self._feeds = iter([{"image": inputs.floats(*inputs.IMAGE)}])

    def get_next(self) -> Any:
        return next(self._feeds, None)


def write(precision: str, source: Path, target: Path) -> None:
    if precision == "qdq":
        # With the full range of weights, ONNX Runtime saturates unless the processor has VNNI.
        options: dict[str, Any] = {"per_channel": True, "reduce_range": True}
        options["activation_type"] = QuantType.QUInt8
        quantize_static(onnx.load(source), target, _OneImage(), **options)
        return
    if precision in ("uint8", "int8"):
        kind = QuantType.QUInt8 if precision == "uint8" else QuantType.QInt8
        # The quantiser writes a file beside its source, which others may be converting too.
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(onnx.load(source), target, weight_type=kind, extra_options=options)
        return
    model = onnx.load(source)
    if precision == "bnb4":
        MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64).process()
    if precision.startswith("q4"):
        quantiser = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        quantiser.process()
        model = quantiser.model.model
    if precision.endswith("16"):
        model = convert_float_to_float16(model, keep_io_types=True)
    onnx.save(model, target)
