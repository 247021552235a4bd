"""Execution providers, each of which is one of Tilewright's kinds of device."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _native
from .._device import Device, DeviceInfo, devices
from .._native import Error
from ._enums import OrtDeviceMemoryType, OrtDeviceVendorId, OrtHardwareDeviceType
from ._errors import BadValue, EPFail
from ._memory import VENDORS, OrtMemoryInfo, index_of, memory_of

CPU = "CPUExecutionProvider"
_KINDS = {
    "CUDAExecutionProvider": "cuda",
    "WebGpuExecutionProvider": "webgpu",
    "ROCMExecutionProvider": "hip",
    CPU: "cpu",
}
NAMES = {kind: provider for provider, kind in _KINDS.items()}

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]
Request: TypeAlias = tuple[str, dict[str, str]]


def get_all_providers() -> list[str]:
    """Those that Tilewright has, with or without a device here."""
    return list(_KINDS)


def get_available_providers() -> list[str]:
    """Those with a device on this machine, best first. A software GPU does not count."""
    return list(dict.fromkeys(NAMES[device.kind] for device in devices() if not device.software))


def get_device() -> str:
    """Either "GPU" or "CPU"."""
    return "CPU" if get_available_providers() == [CPU] else "GPU"


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor: str
    vendor_id: int
    device_id: int
    metadata: dict[str, str]


class OrtEpDevice:
    """A provider with one of its devices, for `SessionOptions.add_provider_for_devices`."""

    def __init__(self, info: DeviceInfo) -> None:
        vendor = VENDORS.get(info.kind, OrtDeviceVendorId.NONE)
        self._info = info
        self.ep_name = NAMES[info.kind]
        self.ep_vendor = "Tilewright"
        self.ep_metadata = {"version": _native.version}
        self.ep_options = {} if info.kind == "cpu" else {"device_id": str(index_of(info))}
        self.device = OrtHardwareDevice(
            OrtHardwareDeviceType.CPU if info.kind == "cpu" else OrtHardwareDeviceType.GPU,
            vendor.name if vendor else "",
            vendor,
            index_of(info),
            {"Description": info.name},
        )

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo:
        is_own = memory_type == OrtDeviceMemoryType.DEFAULT
        return memory_of(self._info if is_own else Device("cpu"))


def get_ep_devices() -> list[OrtEpDevice]:
    """Every device, best first. A software GPU does not count."""
    return [OrtEpDevice(device) for device in devices() if not device.software]


def request(name: str, options: Mapping[str, Any] | None) -> Request:
    return name, {str(key): str(value) for key, value in (options or {}).items()}


def requests_of(
    providers: Sequence[Provider] | None, options: Sequence[Mapping[str, Any]] | None
) -> list[Request]:
    if not providers:
        return []
    if isinstance(providers, str):
        providers = [providers]
    if options and len(options) != len(providers):
        raise BadValue(
            f"provider_options has {len(options)} entries; it must have one for each provider"
        )
    requests = []
    for i, provider in enumerate(providers):
        if isinstance(provider, str):
            requests.append(request(provider, options[i] if options else None))
        elif isinstance(provider, tuple | list) and len(provider) == 2:
            requests.append(request(*provider))
        else:
            raise BadValue(f"a provider is {provider!r}; it must be a name, or a name and a dict")
    return requests


def open_first(
    requests: Sequence[Request], threads: int, may_fall_back: bool
) -> tuple[Device, dict[str, str]]:
    """The first that this machine has, else the CPU, with its options.

    Of those, all but the device's index are hints.
    """
    if not requests:
        return Device(threads=threads), {}
    reasons: list[str] = []
    for name, options in [*requests, (CPU, {})] if may_fall_back else requests:
        if name not in _KINDS:
            reasons.append(f"{name}: Tilewright has no such provider")
            continue
        index = "0" if name == CPU else options.get("device_id", options.get("deviceId", "0"))
        try:
            device = Device(f"{_KINDS[name]}:{index}", threads=threads)
        except Error as error:
            reasons.append(f"{name}: {error}")
            continue
        if reasons:
            warnings.warn(f"using {name}, in place of {'; '.join(reasons)}", stacklevel=4)
        return device, options
    raise EPFail(f"no provider is available. {'; '.join(reasons)}")
