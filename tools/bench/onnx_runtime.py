"""ONNX Runtime as a contestant, at its best settings."""

import ctypes
import functools
import os
from pathlib import Path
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
    if case.op in ("sort", "unique", "take", "argmax"):
        raise RuntimeError("the case is not written as a model")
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


def _options(inputs: Arrays | None) -> Any:
    """With a model's open sizes fixed to those of `inputs`, so that shape arithmetic folds away."""
    options = ort.SessionOptions()
    if inputs:
        first = next(iter(inputs.values()))
        sizes = dict(zip(("batch_size", "sequence_length"), first.shape, strict=False))
        if "attention_mask" in inputs:
            sizes["total_sequence_length"] = inputs["attention_mask"].shape[1]
        for name, size in sizes.items():
            options.add_free_dimension_override_by_name(name, size)
    return options


def cpu_session(model: bytes | Path, threads: int, fixed: Arrays | None = None) -> Any:
    options = _options(fixed)
    options.intra_op_num_threads = threads
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def on_cpu(model: bytes | Path, inputs: Arrays, like: NDArray[Any], threads: int) -> Runner:
    session = cpu_session(model, threads, inputs)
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

    # Python finds a Vulkan loader in its own environment, where the plugin does not look.
    ctypes.CDLL("libvulkan.so.1")
    # In a container the plugin sees no GPU among the system's devices, though Vulkan finds it.
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    return next(device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name())


def webgpu_session(
    model: bytes | Path, capture: bool, cpu_nodes: bool = False, fixed: Arrays | None = None
) -> Any:
    options = _options(fixed)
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
    # A fallback would time the CPU provider under this one's name.
    return ort.InferenceSession(model, options, enable_fallback=False)


@functools.cache
def queue_waiter() -> Any:
    """A tiny model with its output on the host, which comes back once the queue is empty."""
    inputs = {"a": np.zeros(4, np.float32)}
    session = webgpu_session(
        _model(helper.make_node("Neg", ["a"], ["y"]), inputs, {}), capture=False
    )
    return functools.partial(session.run, None, inputs)


def upload(session: Any, array: NDArray[Any]) -> Any:
    value = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, "webgpu")
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


class Bound:
    """A session with its inputs and its first output bound to buffers on the device."""

    def __init__(self, session: Any, inputs: Arrays, like: NDArray[Any] | None) -> None:
        self.binding = session.io_binding()
        self.values = {name: upload(session, array) for name, array in inputs.items()}
        for name, value in self.values.items():
            self.binding.bind_ortvalue_input(name, value)
        if like is not None:
            self._like, self._out = like, upload(session, np.zeros_like(like, order="C"))
            self.binding.bind_ortvalue_output(session.get_outputs()[0].name, self._out)
        # The Python wrapper checks the bindings again on every call, which would slow the peer.
        self.start = functools.partial(
            session._sess.run_with_iobinding, self.binding._iobinding, None
        )

    def write(self, inputs: Arrays) -> None:
        sources = [ort.OrtValue.ortvalue_from_numpy(array) for array in inputs.values()]
        ort.copy_tensors(sources, [self.values[name] for name in inputs])

    def read(self) -> NDArray[Any]:
        result = np.empty_like(self._like, order="C")
        ort.copy_tensors([self._out], [ort.OrtValue.ortvalue_from_numpy(result)])
        return result

    def run(self, inputs: Arrays) -> NDArray[Any]:
        """From host arrays to a host array."""
        self.write(inputs)
        self.start()
        return self.read()


def captured(model: bytes | Path, inputs: Arrays, like: NDArray[Any]) -> Bound:
    """With every node on the device, and the graph captured."""
    return Bound(webgpu_session(model, capture=True, fixed=inputs), inputs, like)


def on_webgpu(model: bytes | Path, inputs: Arrays, like: NDArray[Any]) -> Runner:
    bound = captured(model, inputs, like)
    bound.start()
    return Runner(bound.start, bound.read, queue_waiter())
