"""The ways in which ONNX Runtime names a place in memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._device import Device, DeviceInfo, devices
from ._enums import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from ._errors import BadCall, translating

# For each of its device types, the kinds of ours that serve. To it and to PyTorch, ROCm is "cuda".
_KINDS = {
    "cpu": ["cpu"],
    "cuda": ["cuda", "hip"],
    "webgpu": ["webgpu"],
    "gpu": ["cuda", "webgpu", "hip"],
}
_MEMORY_NAMES = {"cpu": "Cpu", "cuda": "Cuda", "webgpu": "WebGPU_Buf", "hip": "Hip"}
VENDORS = {"cuda": OrtDeviceVendorId.NVIDIA, "hip": OrtDeviceVendorId.AMD}


def index_of(device: DeviceInfo) -> int:
    return int(device.id.partition(":")[2] or 0)


def type_of(device: DeviceInfo) -> str:
    return "cuda" if device.kind == "hip" else device.kind


def open_device(device_type: str, device_id: int) -> Device:
    kinds = _KINDS.get(device_type.lower())
    if kinds is None:
        raise BadCall(f'the device type is "{device_type}"; it must be one of {", ".join(_KINDS)}')
    if kinds == ["cpu"]:
        return Device("cpu")
    present = {device.kind for device in devices()}
    kind = next((kind for kind in kinds if kind in present), kinds[0])
    with translating(BadCall):
        return Device(f"{kind}:{device_id}")


@dataclass(frozen=True)
class OrtDevice:
    """A device type and an index. Make one with `make`."""

    _type: str
    _index: int
    _vendor: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        name = ort_device_name.lower()
        return OrtDevice(name, device_id, VENDORS.get(name, 0) if vendor_id < 0 else vendor_id)

    def device_id(self) -> int:
        return self._index

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.CPU if self._type == "cpu" else OrtMemoryInfoDeviceType.GPU

    def device_vendor_id(self) -> int:
        return self._vendor

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    """A device, by the name of its allocator: "Cpu", "Cuda", "Hip" or "WebGPU_Buf"."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        return OrtMemoryInfo(
            name, allocator_type, device_id, OrtMemType.DEFAULT, device_mem_type, vendor_id
        )

    def _open(self) -> Device:
        name = self.name.lower()
        if name.endswith("pinned") or self.device_mem_type == OrtDeviceMemoryType.HOST_ACCESSIBLE:
            return Device("cpu")
        kind = next((kind for kind in _MEMORY_NAMES if name.startswith(kind)), name)
        return open_device("cuda" if kind == "hip" else kind, self.device_id)


def memory_of(device: DeviceInfo) -> OrtMemoryInfo:
    return OrtMemoryInfo(
        _MEMORY_NAMES[device.kind],
        OrtAllocatorType.ORT_ARENA_ALLOCATOR,
        index_of(device),
        OrtMemType.DEFAULT,
        device_vendor_id=VENDORS.get(device.kind, 0),
    )


class OrtArenaCfg:
    """Hints for an allocator, in order or as a dict. They have no effect."""

    def __init__(
        self,
        max_mem: int | Mapping[str, int] = 0,
        arena_extend_strategy: int = -1,
        initial_chunk_size_bytes: int = -1,
        max_dead_bytes_per_chunk: int = -1,
    ) -> None:
        self.max_mem = 0 if isinstance(max_mem, Mapping) else max_mem
        self.arena_extend_strategy = arena_extend_strategy
        self.initial_chunk_size_bytes = initial_chunk_size_bytes
        self.max_dead_bytes_per_chunk = max_dead_bytes_per_chunk
        self.initial_growth_chunk_size_bytes = self.max_power_of_two_extend_bytes = -1
        if isinstance(max_mem, Mapping):
            vars(self).update(max_mem)
