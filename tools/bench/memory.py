"""The memory that is in use on the host and on NVIDIA GPUs."""

import ctypes
import functools
import os
import time
from pathlib import Path

MIB = 2**20


@functools.cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def device_bytes() -> int:
    """In use on all NVIDIA GPUs, since a container hides which process uses what."""
    nvml, handle, index, used = _nvml(), ctypes.c_void_p(), 0, 0
    total_free_used = (ctypes.c_ulonglong * 3)()
    while nvml and not nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)):
        if not nvml.nvmlDeviceGetMemoryInfo(handle, total_free_used):
            used += total_free_used[2]
        index += 1
    return used


def settled_device_bytes() -> int:
    """A driver takes a while to free the memory of a process that has ended."""
    last = -1
    while (used := device_bytes()) != last and used:
        last = used
        time.sleep(0.3)
    return used


def resident_bytes(process: int) -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def peak_resident_bytes() -> int:
    """Of this process."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
