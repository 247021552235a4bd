"""Small ONNX models, and ONNX Runtime as the judge of their results."""

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

import tilewright as tw

node = helper.make_node
_RANDOM = np.random.default_rng(0)


def floats(*shape):
    return _RANDOM.standard_normal(shape).astype(np.float32)


def build(nodes, inputs, constants=None, outputs=("y",), opset=18, open_axes=False):
    """The outputs are declared float32, which ONNX Runtime checks."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [f"{name}{i}" for i in range(x.ndim)] if open_axes else x.shape,
            )
            for name, x in inputs.items()
        ],
        [helper.make_tensor_value_info(name, 1, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]
    ).SerializeToString()


def assert_matches_onnx_runtime(source, inputs, model, tolerance=1e-4):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    # Its own fusions take some near misses for the real thing.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(
        None, inputs
    )
    for (name, actual), wanted in zip(model.run(inputs).items(), expected, strict=True):
        assert actual.shape == wanted.shape and actual.dtype == wanted.dtype, name
        assert np.abs(actual.numpy() - wanted).max(initial=0) <= tolerance * np.abs(wanted).max(
            initial=0
        ), name


def check(device, nodes, inputs, constants=None, **options):
    source = build(nodes, inputs, constants, **options)
    model = tw.Model(source, device)
    assert_matches_onnx_runtime(source, inputs, model, 1e-5)
    return model
