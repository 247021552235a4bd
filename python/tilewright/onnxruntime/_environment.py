"""Settings of the whole process. Most are about logs, telemetry or allocators, and do nothing."""

import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .. import _native
from .._device import devices, missing_devices
from ._memory import OrtArenaCfg, OrtMemoryInfo
from ._version import __version__

__all__ = [
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_build_info",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]


@dataclass
class _Settings:
    seed: int | None = None
    threads: int = 0


settings = _Settings()


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeat. Their numbers are not ONNX Runtime's."""
    settings.seed = int(seed) % 2**32


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Sizes the CPU's pool for sessions that turn `use_per_session_threads` off."""
    settings.threads = intra_op_num_threads


def get_version_string() -> str:
    """The release of ONNX Runtime whose API this is."""
    return __version__


def get_build_info() -> str:
    return f"Tilewright {_native.version}, with the API of ONNX Runtime {__version__}"


def print_debug_info() -> None:
    """Prints the versions and the devices."""
    print(f"{get_build_info()}\nPython {sys.version}")
    for device in devices():
        print(f"{device.id}: {device.name}")
    for kind, reason in missing_devices().items():
        print(f"no {kind}: {reason}")


def has_collective_ops() -> bool:
    return False


def register_execution_provider_library(registration_name: str, library_path: str) -> None:
    """Warns. `get_ep_devices` goes on listing Tilewright's own providers."""
    warnings.warn(
        f"{registration_name} is not loaded, since Tilewright has only its own providers",
        stacklevel=2,
    )


def unregister_execution_provider_library(registration_name: str) -> None:
    """None is ever loaded, so this has no effect."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """A device loads what it needs when it is opened, so this has no effect."""


def create_and_register_allocator(info: OrtMemoryInfo, config: OrtArenaCfg | None) -> None:
    """Sessions on one device always share its pool, so this has no effect."""


def create_and_register_allocator_v2(
    provider: str, info: OrtMemoryInfo, options: Mapping[str, str], config: OrtArenaCfg | None
) -> None:
    """Sessions on one device always share its pool, so this has no effect."""


def set_default_logger_severity(level: int) -> None:
    """Nothing is logged, so this has no effect."""


def set_default_logger_verbosity(level: int) -> None:
    """Nothing is logged, so this has no effect."""


def set_default_logger_callback(callback: Callable[..., object] | None, severity: int = 2) -> None:
    """Nothing is logged, so this has no effect."""


def enable_telemetry_events() -> None:
    """There is no telemetry, so this has no effect."""


def disable_telemetry_events() -> None:
    """There is no telemetry, so this has no effect."""
