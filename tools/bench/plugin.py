"""Tilewright inside ONNX Runtime, as its plugin."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

import tilewright as tw
from tilewright import ep
from zoo.decoding import Run
from zoo.inputs import Arrays

from .timing import Runner


@functools.cache
def _offered() -> dict[str, Any]:
    ort.register_execution_provider_library("tilewright in the benchmark", ep.get_library_path())
    ours = (device for device in ort.get_ep_devices() if device.ep_name == ep.get_ep_name())
    return {device.ep_metadata["device"]: device for device in ours}


def ep_device(device: tw.DeviceInfo) -> Any:
    return _offered()[device.id]


def session(model: bytes | Path, device: tw.DeviceInfo, whole: bool = True) -> Any:
    """If it must be `whole`, a node that is left to ONNX Runtime is an error."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
    options.add_provider_for_devices([ep_device(device)], {})
    return ort.InferenceSession(model, options, enable_fallback=False)


def allocate(shape: Any, dtype: Any, device: tw.DeviceInfo) -> Any:
    memory = ep_device(device).memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    return ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype, memory_info=memory)


def upload(array: NDArray[Any], device: tw.DeviceInfo) -> Any:
    value = allocate(array.shape, array.dtype, device)
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


def plain(model: bytes | Path, device: tw.DeviceInfo) -> Run:
    """From host arrays to host arrays."""
    loaded = session(model, device)
    names = [output.name for output in loaded.get_outputs()]
    return lambda inputs: dict(zip(names, loaded.run(names, inputs), strict=True))


def bound(model: Path, inputs: Arrays, like: NDArray[Any], device: tw.DeviceInfo) -> Runner:
    """With the inputs and the first output on the device. Like a Model, it only queues its work."""
    loaded = session(model, device)
    binding = loaded.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, upload(array, device))
    binding.bind_ortvalue_output(
        loaded.get_outputs()[0].name, allocate(like.shape, like.dtype, device)
    )
    queued = ort.RunOptions()
    queued.add_run_config_entry("disable_synchronize_execution_providers", "1")
    start = functools.partial(loaded.run_with_iobinding, binding, queued)

    def result() -> Any:
        start()
        return binding.copy_outputs_to_cpu()[0]

    # A tiny model's output comes to the host once the queue is empty.
    tiny = '<ir_version: 10, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { y = Neg(x) }'
    waiter = plain(onnx.parser.parse_model(tiny).SerializeToString(), device)
    return Runner(start, result, functools.partial(waiter, {"x": np.zeros(4, np.float32)}))


def decoder(model: bytes | Path, device: tw.DeviceInfo) -> Run:
    """The logits come to the host, and the cache stays on the device."""
    loaded = session(model, device)
    caches = [output.name for output in loaded.get_outputs() if output.name.startswith("present")]

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        binding = loaded.io_binding()
        for name, value in inputs.items():
            on_host = isinstance(value, np.ndarray)
            (binding.bind_cpu_input if on_host else binding.bind_ortvalue_input)(name, value)
        binding.bind_output("logits")
        past = inputs[caches[0].replace("present", "past_key_values")]
        past = ort.OrtValue.ortvalue_from_numpy(past) if isinstance(past, np.ndarray) else past
        batch, heads, length, size = past.shape()
        shape = batch, heads, length + inputs["input_ids"].shape[1], size
        presents = {name: allocate(shape, past.element_type(), device) for name in caches}
        for name, value in presents.items():
            binding.bind_ortvalue_output(name, value)
        loaded.run_with_iobinding(binding)
        return presents | {"logits": binding.get_outputs_as_ortvaluevector()[0].numpy()}

    return run
