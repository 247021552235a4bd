"""Measures a fresh process from load to first result, with cold caches: its time and memory."""

import contextlib
import functools
import os
import tempfile
import time
from dataclasses import dataclass

import tilewright as tw

from . import onnx_runtime
from .isolation import isolated
from .memory import MIB, device_bytes, resident_bytes, settled_device_bytes
from .workloads import Workload

_NO_CACHES = {
    "__GL_SHADER_DISK_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "CUDA_CACHE_DISABLE": "1",
}
# Long enough for the watching process to take a sample.
_PAUSE = 0.03

TIME = "load to first result, milliseconds"
DEVICE_MEMORY = "peak device memory, MiB"
HOST_MEMORY = "host memory that loading adds at its peak, percent of the file"
DISPATCHES = "dispatches"
WEIGHTS = "planned weights, MiB"
PEAK = "planned peak, MiB"


@dataclass
class _Timeline:
    """Moments on the clock that all processes share, and the memory with only the device open."""

    began: float
    opened: float
    loaded: float
    answered: float
    resident: int
    plan: tw.Explanation | None


def _first_result(device: str | None, workload: Workload, cache: str) -> _Timeline:
    os.environ.update(_NO_CACHES, TILEWRIGHT_CACHE=cache)
    inputs, began = workload.inputs, time.monotonic()
    open_device = tw.Device(device) if device else onnx_runtime.queue_waiter()
    resident, opened = resident_bytes(os.getpid()), time.monotonic()
    if device:
        model = tw.Model(workload.path, open_device)
        loaded = time.monotonic()
        result = model.run(inputs)[model.outputs[0].name].numpy()
    else:
        session = onnx_runtime.webgpu_session(workload.path, False, cpu_nodes=True, fixed=inputs)
        loaded = time.monotonic()
        result = session.run([session.get_outputs()[0].name], inputs)[0]
    answered = time.monotonic()
    time.sleep(_PAUSE)
    if not workload.is_right(result):
        raise RuntimeError("the first result is wrong")
    plan = model.explain({name: x.shape for name, x in inputs.items()}) if device else None
    return _Timeline(began, opened, loaded, answered, resident, plan)


def measure(device: str | None, workload: Workload) -> dict[str, float]:
    """For Tilewright on `device`, or else for ONNX Runtime's WebGPU provider."""
    idle = settled_device_bytes()
    samples: list[tuple[float, int, int]] = []

    def watch(process: int) -> None:
        with contextlib.suppress(OSError):
            samples.append((time.monotonic(), resident_bytes(process), device_bytes()))

    with tempfile.TemporaryDirectory() as cache:
        call = functools.partial(_first_result, device, workload, cache)
        times = isolated(call, fresh=True, watch=watch)
    figures = {TIME: (times.answered - times.began) * 1e3}
    if on_device := max(used for when, _, used in samples if when < times.answered + _PAUSE):
        figures[DEVICE_MEMORY] = (on_device - idle) / MIB
    if on_host := [used for when, used, _ in samples if times.opened < when < times.loaded]:
        figures[HOST_MEMORY] = 100 * (max(on_host) - times.resident) / workload.path.stat().st_size
    if times.plan:
        figures[DISPATCHES] = len(times.plan.dispatches)
        figures[WEIGHTS] = times.plan.weight_bytes / MIB
        figures[PEAK] = times.plan.peak_bytes / MIB
    return figures
