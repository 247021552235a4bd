"""Finding and opening devices."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _native
from ._errors import coded

# Of pickled devices, tensors and models. The functions that restore them keep their names.
# Version 2 records the size and the time of each file of a model's external data.
PICKLE_VERSION = 2


@dataclass(frozen=True)
class DeviceInfo:
    """What a device is, and what it offers. It is accepted wherever a device name is."""

    id: str
    kind: str
    name: str
    software: bool
    features: list[str]
    limits: dict[str, int]


def _fields(info: _native.DeviceInfo) -> tuple[str, str, str, bool, list[str], dict[str, int]]:
    return info.id, info.kind, info.name, info.software, info.features, info.limits


class Device(DeviceInfo):
    """An open device. The same name with the same options gives the same device.

    `name` is "auto", "cpu", or a GPU kind with an optional index, such as "webgpu:1". "auto" takes
    a hardware GPU, else the CPU. `disable` leaves off optional GPU features, `limits="baseline"`
    keeps to WebGPU's default limits and "compatibility" to those of its compatibility mode, and
    `threads` sizes the CPU's pool (0 for every core).
    """

    def __init__(
        self,
        name: str = "auto",
        *,
        disable: Iterable[str] = (),
        limits: str = "adapter",
        threads: int = 0,
    ) -> None:
        self._adopt(
            _native.Device(
                name, [disable] if isinstance(disable, str) else list(disable), limits, threads
            )
        )

    def _adopt(self, handle: _native.Device) -> None:
        super().__init__(*_fields(handle.info))
        self._handle = handle

    def synchronize(self) -> None:
        """Waits for all the work given to the device so far."""
        self._handle.synchronize()

    def release_memory(self) -> None:
        """Gives back the memory that the device keeps only to repeat work faster.

        That is its idle buffers, and its plans other than each model's latest.
        """
        self._handle.release_memory()

    def set_cache_limit(self, limit: int | None) -> None:
        """Bounds that memory in bytes, with half for the plans and half for the buffers.

        With `None`, plans take 128 MiB, and the buffers follow the size of the work.
        """
        self._handle.set_cache_limit(limit)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._handle.identity == other._handle.identity

    def __hash__(self) -> int:
        return self._handle.identity

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (PICKLE_VERSION, self.id, *self._handle.options)

    def __repr__(self) -> str:
        return f"<Device {self.id}: {self.name}>"


DeviceLike: TypeAlias = str | DeviceInfo


def check_pickle(version: int) -> None:
    if version > PICKLE_VERSION:
        raise coded(
            _native.ErrorCode.UNSUPPORTED,
            f"the pickle has version {version}; this release reads up to {PICKLE_VERSION}",
        )


def _reopen(version: int, name: str, disable: list[str], limits: str, threads: int) -> Device:
    check_pickle(version)
    return Device(name, disable=disable, limits=limits, threads=threads)


def device_of(handle: _native.Device) -> Device:
    device = Device.__new__(Device)
    device._adopt(handle)
    return device


def handle_of(device: DeviceLike) -> _native.Device:
    if isinstance(device, Device):
        return device._handle
    return _native.Device(device.id if isinstance(device, DeviceInfo) else device, [], "adapter", 0)


def devices() -> list[DeviceInfo]:
    """Every device that can be opened."""
    return [DeviceInfo(*_fields(info)) for info in _native.devices()]


def missing_devices() -> dict[str, str]:
    """For each kind of GPU with no device here, the reason."""
    return _native.missing_devices()
