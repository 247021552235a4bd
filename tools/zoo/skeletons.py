"""Replaces a graph's large weights by their mean and spread, and those by random weights."""

import json
import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Smaller tensors are shapes, scales, biases and windows, which must keep their values.
_LARGEST_KEPT = 4096
# Trained weights partly cancel. Random ones of the same spread make activations explode.
_GAIN = 0.5


def strip(source: Path, target: Path) -> None:
    model = onnx.load(source)
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > _LARGEST_KEPT:
            values = numpy_helper.to_array(tensor)
            moments = json.dumps([values.mean(dtype=float), values.std(dtype=float)])
            tensor.CopyFrom(
                onnx.TensorProto(
                    name=tensor.name,
                    dims=tensor.dims,
                    data_type=tensor.data_type,
                    doc_string=moments,
                )
            )
    onnx.save(model, target)


def refill(source: Path, target: Path) -> None:
    model = onnx.load(source)
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > _LARGEST_KEPT:
            mean, spread = json.loads(tensor.doc_string)
            values = rng.standard_normal(tuple(tensor.dims), np.float32) * spread * _GAIN + mean
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            if dtype.kind in "iu":
                values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            tensor.raw_data = values.astype(dtype).tobytes()
    onnx.save(model, target)
