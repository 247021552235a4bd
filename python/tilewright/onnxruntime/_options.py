"""The options of a session and of a run."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _errors
from ._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from ._errors import BadCall, BadValue
from ._providers import CPU, OrtEpDevice, Request, request
from ._value import OrtValue

Chooser = Callable[[list[OrtEpDevice], dict[str, str], dict[str, str], int], Sequence[OrtEpDevice]]


@dataclass(slots=True)
class _Options:
    """Nothing is logged, so the settings for that have no effect."""

    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise BadCall(f'{type(self).__name__} has no configuration entry "{key}"')
        return self._entries[key]

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        type(self).__init__(self)  # A pickle of an earlier release has fewer fields.
        for name, value in state[1].items():
            setattr(self, name, value)


@dataclass(slots=True)
class RunOptions(_Options):
    """Setting `terminate` from another thread cancels the runs that were given these options."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False  # A run never does more than that.

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise _errors.NotImplemented("add_active_adapter: LoRA adapters are not supported")


@dataclass(slots=True)
class SessionOptions(_Options):
    """`intra_op_num_threads` sizes the CPU's pool. Other hints about speed or memory do nothing.

    `optimized_model_filepath` gets a copy of the model, and `enable_profiling` times whole runs.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str | os.PathLike[str] = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _weights: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, NDArray[np.uint8]] = field(default_factory=dict, init=False, repr=False)
    _providers: list[Request] = field(default_factory=list, init=False, repr=False)
    _chooser: Chooser | None = field(default=None, init=False, repr=False)
    _is_cancelled: bool = field(default=False, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the open sizes of this name. An input of another size is then an error."""
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the open sizes with this denotation, such as "DATA_BATCH"."""
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's weight of this name, which has the same type and shape."""
        self._weights[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Replaces weights, whose external files then need not exist."""
        if len(names) != len(values):
            raise BadValue(
                f"there are {len(names)} names and {len(values)} values; they must match"
            )
        self._weights.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of external data files, by the names that the model has for them."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[os.fspath(name)] = np.frombuffer(buffer, np.uint8, length)

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        """For a session that is given no `providers`."""
        self._providers.append(request(name, options))

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, Any]
    ) -> None:
        for device in devices:
            self.add_provider(device.ep_name, {**device.ep_options, **options})

    def has_providers(self) -> bool:
        return bool(self._providers) or self._chooser is not None

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        self._chooser = _cpu if policy <= OrtExecutionProviderDevicePolicy.PREFER_CPU else _best

    def set_provider_selection_policy_delegate(self, chooser: Chooser) -> None:
        """It picks from `get_ep_devices()` before the model is read, and so sees no metadata."""
        self._chooser = chooser

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._is_cancelled = value

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise _errors.NotImplemented(f'"{path}" cannot be used: custom operators are not supported')


def _cpu(devices: list[OrtEpDevice], *_: object) -> list[OrtEpDevice]:
    return [device for device in devices if device.ep_name == CPU]


def _best(devices: list[OrtEpDevice], *_: object) -> list[OrtEpDevice]:
    return devices
