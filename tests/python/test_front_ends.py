"""Tilewright in the shapes of ONNX Runtime and of an `onnx.backend`."""

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import build, floats, node

import tilewright as tw
import tilewright.onnxruntime as ours
from tilewright import backend

X = floats(2, 3)
CPU = ["CPUExecutionProvider"]
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
    g (float[n, 3] x, int64[?] picks) => (float[n, ?] y, bool[n, 3] z) {
        y = Gather<axis=1>(x, picks) z = IsNaN(x) }""")
SOURCE = MODEL.SerializeToString()


def script(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = ort.InferenceSession(SOURCE, options, providers=CPU)
    feed = {"x": X.tolist(), "picks": np.array([2, 0])}
    results = session.run(None, feed) + session.run(["z", "y"], feed, ort.RunOptions())
    return (
        [(v.name, v.type, v.shape) for v in session.get_inputs() + session.get_outputs()],
        [(type(y), y.dtype, y.tolist(), y.flags.writeable) for y in results],
        session.get_providers(),
    )


def test_a_script_moves_by_changing_its_import():
    assert script(ours) == script(onnxruntime)


def test_each_device_has_its_provider(kind):
    name = {"cpu": "CPU", "webgpu": "WebGpu", "cuda": "CUDA", "hip": "ROCM"}[
        kind.kind
    ] + "ExecutionProvider"
    session = ours.InferenceSession(SOURCE, providers=[(name, {"device_id": 0}), *CPU])
    assert session.get_providers() == [name]
    assert (name in ours.get_available_providers()) != kind.software
    assert np.array_equal(session.run(["y"], {"x": X, "picks": [1]})[0], X[:, 1:2])


def test_what_cannot_be_honoured_is_said():
    with pytest.warns(UserWarning, match="using CPUExecutionProvider, in place of Tensorrt"):
        session = ours.InferenceSession(SOURCE, providers=["TensorrtExecutionProvider", *CPU])
    with pytest.raises(tw.Error, match='no output "w"; it has y, z'):
        session.run(["w"], {"x": X, "picks": [1]})
    with pytest.raises(tw.Error, match="no provider is available"):
        ours.InferenceSession(SOURCE, providers=[("CUDAExecutionProvider", {"device_id": 99})])
    with pytest.raises(tw.Error, match="arena"):
        ours.InferenceSession(SOURCE, providers=CPU, provider_options=[{"arena": 1}])
    options = ours.SessionOptions()
    with pytest.raises(AttributeError):
        options.optimized_model_filepath = "x"
    options.execution_mode = ours.ExecutionMode.ORT_PARALLEL
    with pytest.raises(tw.Error, match=r"execution_mode .* cannot be honoured"):
        ours.InferenceSession(SOURCE, options)


def test_the_backend():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:99")
    assert backend.is_compatible(MODEL)
    assert not backend.is_compatible(
        onnx.load_from_string(build([node("Magic", ["x"], ["y"])], {"x": X}))
    )
    outputs = backend.run_model(MODEL, [X, np.array([1])])
    assert np.array_equal(outputs["y"], X[:, 1:2])
    assert not outputs[1].any()
    (places,) = backend.run_node(node("ArgMax", ["x"], ["y"], axis=1, keepdims=0), [X])
    assert np.array_equal(places, X.argmax(1))
    with pytest.raises(tw.Error, match="1 inputs were given; the model takes 2"):
        backend.run_model(MODEL, X)
