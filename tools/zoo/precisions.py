"""Converts a float32 model to the other precisions that model hubs offer."""

import logging
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

# Importing a quantiser has every library log each of its steps.
logging.disable(logging.INFO)


def write(precision: str, source: Path, target: Path) -> None:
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
