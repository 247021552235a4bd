"""Measures a fresh process from load to first result, with cold caches: its time and memory."""

import contextlib
import ctypes
import functools
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import tilewright as tw

from . import onnx_runtime
from .cases import MIB
from .isolation import isolated
from .workloads import Workload, is_right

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


@functools.cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def _device_bytes() -> int:
    """In use on all NVIDIA GPUs, since a container hides which process uses what."""
    nvml, handle, index, used = _nvml(), ctypes.c_void_p(), 0, 0
    total_free_used = (ctypes.c_ulonglong * 3)()
    while nvml and not nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)):
        if not nvml.nvmlDeviceGetMemoryInfo(handle, total_free_used):
            used += total_free_used[2]
        index += 1
    return used


def _settled_device_bytes() -> int:
    """A driver takes a while to free the memory of a process that has ended."""
    last = -1
    while (used := _device_bytes()) != last and used:
        last = used
        time.sleep(0.3)
    return used


def _resident_bytes(process: int) -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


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
    resident, opened = _resident_bytes(os.getpid()), time.monotonic()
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
    if not is_right(result, workload.expected):
        raise RuntimeError("the first result is wrong")
    plan = model.explain({name: x.shape for name, x in inputs.items()}) if device else None
    return _Timeline(began, opened, loaded, answered, resident, plan)


def measure(device: str | None, workload: Workload) -> dict[str, float]:
    """For Tilewright on `device`, or else for ONNX Runtime's WebGPU provider."""
    idle = _settled_device_bytes()
    samples: list[tuple[float, int, int]] = []

    def watch(process: int) -> None:
        with contextlib.suppress(OSError):
            samples.append((time.monotonic(), _resident_bytes(process), _device_bytes()))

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
