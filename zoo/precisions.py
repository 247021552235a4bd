"""Converts a float32 model to the other precisions that model hubs offer."""

from pathlib import Path

import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

from .llama import quantise


def _pack_weights(model: onnx.ModelProto) -> None:
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type != "MatMul" or (name := node.input[1]) not in constants:
            continue
        weights = numpy_helper.to_array(constants[name])
        codes, scales = quantise(weights.T)
        constants[name].CopyFrom(numpy_helper.from_array(codes, name))
        model.graph.initializer.append(numpy_helper.from_array(scales, f"{name}_scales"))
        sizes = {"K": weights.shape[0], "N": weights.shape[1], "bits": 4, "block_size": 32}
        inputs = [*node.input, f"{name}_scales"]
        node.CopyFrom(
            helper.make_node(
                "MatMulNBits", inputs, node.output, node.name, domain="com.microsoft", **sizes
            )
        )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def write(precision: str, source: Path, target: Path) -> None:
    if precision in ("uint8", "int8"):
        kind = QuantType.QUInt8 if precision == "uint8" else QuantType.QInt8
        # The quantiser writes a file beside its source, which others may be converting too.
        quantize_dynamic(onnx.load(source), target, weight_type=kind)
        return
    model = onnx.load(source)
    if precision == "bnb4":
        MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64).process()
    if precision.startswith("q4"):
        _pack_weights(model)
    if precision.endswith("16"):
        model = convert_float_to_float16(model, keep_io_types=True)
    onnx.save(model, target)
