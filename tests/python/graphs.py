"""Small ONNX models, and ONNX Runtime as the judge of their results."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright import _native

node = helper.make_node
_RANDOM = np.random.default_rng(0)


def reseed():
    _RANDOM.bit_generator.state = np.random.PCG64(0).state


def floats(*shape):
    return _RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def integers(low, high, *shape, dtype=np.int64):
    return _RANDOM.integers(low, high, shape).astype(dtype)


def build(nodes, inputs, constants=None, outputs=("y",), opset=18, open_axes=False):
    """The outputs are declared float32, whatever they are."""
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
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    opsets += [helper.make_opsetid(d, 1) for d in {n.domain for n in nodes} - {"", "com.microsoft"}]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def manual_model():
    """The model.onnx of the manual's examples."""
    nodes = [
        node("GlobalAveragePool", ["image"], ["pooled"]),
        node("Flatten", ["pooled"], ["scores"]),
    ]
    return build(nodes, {"image": floats(1, 3, 8, 8)}, outputs=["scores"], open_axes=True)


def endless_model():
    """If `go` is true, its loop never ends."""
    return onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
    g (float[1] x, bool go) => (float[1] y) {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
            w = Abs(v) d = Identity(c) }> }""").SerializeToString()


def judge(source):
    """A session of ONNX Runtime's CPU provider."""
    if isinstance(source, bytes):
        model = onnx.load_from_string(source)
        for output in model.graph.output:
            output.ClearField("type")
        source = model.SerializeToString()
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    # Its own fusions take some near misses for the real thing.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_close(actual, wanted, tolerance=1e-5, name="", least=0):
    """Floats may differ by a share of the largest finite value, or of `least`."""
    actual, wanted = np.asarray(actual), np.asarray(wanted)
    assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), name
    if wanted.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, wanted, name)
        return
    actual, wanted = actual.astype(float), wanted.astype(float)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=least)
    np.testing.assert_allclose(actual, wanted, 0, tolerance * largest, err_msg=name)


def assert_matches_onnx_runtime(source, inputs, model, tolerance=1e-4, least=0):
    expected = judge(source).run(None, inputs)
    for (name, actual), wanted in zip(model.run(inputs).items(), expected, strict=True):
        assert_close(actual, wanted, tolerance, name, least)


def check(device, nodes, inputs, constants=None, tolerance=1e-5, **options):
    source = build(nodes, inputs, constants, **options)
    model = tw.Model(source, device)
    assert_matches_onnx_runtime(source, inputs, model, tolerance)
    return model


def check_every_variant(device, source, inputs, tolerance=1e-5, at_most=None):
    """`at_most` bounds the variants of each step on a software GPU, which is slow to compile."""
    handle = device._handle
    offered = _native.offered(handle, lambda: tw.Model(source, device).run(inputs))
    try:
        for variants in offered:
            spaced = variants[:: -(-len(variants) // (at_most or len(variants)))]
            for variant in spaced if device.software else variants:
                _native.force(handle, variant)
                assert_matches_onnx_runtime(source, inputs, tw.Model(source, device), tolerance)
    finally:
        _native.force(handle, "")


def primitives(model):
    return [dispatch.primitive for dispatch in model.explain().dispatches]


class Case:
    """One node. Its first `fed` arguments are inputs, the rest weights, and None is left out."""

    def __init__(self, op, *arguments, fed=1, outputs=1, opset=21, tolerance=1e-5, **attributes):
        domain, _, self.op = op.rpartition(".")
        names = ["" if x is None else f"a{i}" for i, x in enumerate(arguments)]
        given = [(n, np.asarray(x)) for n, x in zip(names, arguments, strict=True) if n]
        self.inputs, self.constants = dict(given[:fed]), dict(given[fed:])
        results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        self.nodes = [
            node(self.op, names, results, domain=domain and "com.microsoft", **attributes)
        ]
        self.options = {"outputs": [name for name in results if name], "opset": opset}
        self.tolerance = tolerance

    def source(self):
        return build(self.nodes, self.inputs, self.constants, **self.options)

    def check(self, device):
        return check(
            device, self.nodes, self.inputs, self.constants, self.tolerance, **self.options
        )


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.op for case in cases])


def peek(x):
    """The elements, by a kernel. A KV cache that gave out its memory would not grow in place."""
    return np.asarray(tw.reshape(x, x.shape) if isinstance(x, tw.Tensor) else x)
