"""ONNX Runtime as a contestant, at its best settings."""

import functools
import os
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from .cases import Case
from .timing import Runner

Arrays = dict[str, NDArray[Any]]


def _model(node: Any, inputs: Arrays, constants: Arrays) -> bytes:
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in inputs.items()}
    graph = helper.make_graph(
        [node],
        "case",
        [
            helper.make_tensor_value_info(name, types[name], array.shape)
            for name, array in inputs.items()
        ],
        [helper.make_tensor_value_info("y", types["a"], None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model: onnx.ModelProto = helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]
    )
    return bytes(model.SerializeToString())


def case_model(case: Case, arrays: list[NDArray[Any]]) -> tuple[bytes, Arrays]:
    """A model of one node, and its inputs. Weights are constants, which the runtime may pack."""
    if case.op == "regions":
        raise RuntimeError("ONNX has no such operator")
    inputs = dict(zip("abc", arrays, strict=False))
    constants = {
        name: inputs.pop(name) for name in list(inputs)[1:] if case.op in ("conv", "layer_norm")
    }
    attributes: dict[str, Any] = {}
    if case.op == "transpose":
        attributes["perm"] = case.axes
    elif case.op == "sum":
        constants["b"], attributes["keepdims"] = np.array(case.axes), 0
    elif case.op == "conv":
        attributes["pads"] = [case.padding] * 4
    elif case.op == "add" and len(arrays) == 1:
        constants["b"] = np.array(1.5, case.dtype)
    op = {"sum": "ReduceSum", "layer_norm": "LayerNormalization", "matmul": "MatMul"}.get(
        case.op, case.op.title()
    )
    return _model(
        helper.make_node(op, [*inputs, *constants], ["y"], **attributes), inputs, constants
    ), inputs


def on_cpu(model: bytes, inputs: Arrays, like: NDArray[Any], threads: int) -> Runner:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    out = np.empty_like(like, order="C")
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output(
        session.get_outputs()[0].name, ort.OrtValue.ortvalue_from_numpy(out)
    )
    return Runner(lambda: session.run_with_iobinding(binding), lambda: out)


@functools.cache
def _webgpu_device() -> Any:
    import onnxruntime_ep_webgpu as plugin

    # In a container the plugin sees no GPU among the system's devices, though Vulkan finds it.
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    return next(device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name())


def webgpu_session(model: bytes, capture: bool, cpu_nodes: bool = False) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.enable_mem_pattern = False
    if not cpu_nodes:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {
        "enableGraphCapture": str(int(capture)),
        "validationMode": "disabled",
        "enableInt64": "1",
        "powerPreference": "high-performance",
    }
    options.add_provider_for_devices([_webgpu_device()], settings)
    return ort.InferenceSession(model, options)


@functools.cache
def _queue_waiter() -> Any:
    """A tiny model with its output on the host, which comes back once the queue is empty."""
    inputs = {"a": np.zeros(4, np.float32)}
    session = webgpu_session(
        _model(helper.make_node("Neg", ["a"], ["y"]), inputs, {}), capture=False
    )
    return functools.partial(session.run, None, inputs)


def on_webgpu(model: bytes, inputs: Arrays, like: NDArray[Any], cpu_nodes: bool = False) -> Runner:
    """With the tensors bound on the device, and the graph captured."""
    session = webgpu_session(model, capture=True, cpu_nodes=cpu_nodes)
    binding = session.io_binding()
    for name, array in inputs.items():
        value = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, "webgpu")
        ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(array)], [value])
        binding.bind_ortvalue_input(name, value)
    out = session.create_ortvalue_from_shape_and_type(like.shape, like.dtype.type, "webgpu")
    binding.bind_ortvalue_output(session.get_outputs()[0].name, out)
    session.run_with_iobinding(binding)
    # The Python wrapper checks the bindings again on every call, which would slow the peer.
    start = functools.partial(session._sess.run_with_iobinding, binding._iobinding, None)
    return Runner(start, lambda: binding.copy_outputs_to_cpu()[0], _queue_waiter())
