"""ONNX Runtime's common calls, so that a script moves by changing its import.

An option that cannot be honoured is an error, and a provider that is passed over is a warning.
"""

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._device import Device, devices
from ._model import Model, ValueInfo
from ._native import Error

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_KINDS = {
    "CUDAExecutionProvider": "cuda",
    "WebGpuExecutionProvider": "webgpu",
    "ROCMExecutionProvider": "hip",
    "CPUExecutionProvider": "cpu",
}
_PROVIDERS = {kind: provider for provider, kind in _KINDS.items()}
_TYPE_NAMES = {"float32": "float", "float64": "double"}

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    """Models are always optimised in full."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Nodes always run in sequence."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class _Logging:
    """Nothing is logged, so these have no effect."""

    logid: str = ""
    log_severity_level: int = 2
    log_verbosity_level: int = 0


@dataclass(slots=True)
class RunOptions(_Logging):
    """Setting `terminate` from another thread cancels the runs that were given these options."""

    terminate: bool = False


@dataclass(slots=True)
class SessionOptions(_Logging):
    """`intra_op_num_threads` sizes the CPU's pool."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


def get_available_providers() -> list[str]:
    """Those with a device on this machine, best first. A software GPU does not count."""
    return list(
        dict.fromkeys(_PROVIDERS[device.kind] for device in devices() if not device.software)
    )


def get_device() -> str:
    """Either "GPU" or "CPU"."""
    return "CPU" if Device().kind == "cpu" else "GPU"


def set_default_logger_severity(level: int) -> None:
    """Nothing is logged, so this has no effect."""


def _argument(value: ValueInfo) -> NodeArg:
    name = _TYPE_NAMES.get(value.dtype.name, value.dtype.name)
    return NodeArg(
        value.name, f"tensor({name})", [None if size == "" else size for size in value.shape or ()]
    )


def _open(
    providers: Sequence[Provider], settings: Sequence[Mapping[str, Any]], threads: int
) -> Device:
    if settings and len(settings) != len(providers):
        raise Error(
            f"provider_options has {len(settings)} entries; it must have one for each provider"
        )
    if not providers:
        return Device(threads=threads)
    reasons: list[str] = []
    for i, provider in enumerate(providers):
        name, options = (
            (provider, settings[i] if settings else {}) if isinstance(provider, str) else provider
        )
        try:
            if name not in _KINDS:
                raise Error("Tilewright has no such provider")
            device = Device(f"{_KINDS[name]}:{options.get('device_id', 0)}", threads=threads)
        except Error as error:
            reasons.append(f"{name}: {error}")
            continue
        if unknown := set(options) - {"device_id"}:
            raise Error(
                f"{name}: the options {sorted(unknown)} cannot be honoured; only device_id can"
            )
        if reasons:
            warnings.warn(f"using {name}, in place of {'; '.join(reasons)}", stacklevel=3)
        return device
    raise Error(f"no provider is available. {'; '.join(reasons)}")


class InferenceSession:
    """A model on the first of `providers` that this machine has, else on the best device."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        options = sess_options or SessionOptions()
        for name in ("graph_optimization_level", "execution_mode"):
            value, only = getattr(options, name), getattr(SessionOptions(), name)
            if value != only:
                raise Error(
                    f"{name} is {value!r}, which cannot be honoured; it must be {only.name}"
                )
        device = _open(providers or [], provider_options or [], options.intra_op_num_threads)
        self._model = Model(path_or_bytes, device)
        self._inputs = {value.name: value.dtype for value in self._model.inputs}

    def get_inputs(self) -> list[NodeArg]:
        """In the model's order."""
        return [_argument(value) for value in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """In the model's order."""
        return [_argument(value) for value in self._model.outputs]

    def get_providers(self) -> list[str]:
        """The one that runs every node."""
        return [_PROVIDERS[self._model.device.kind]]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. A list among the inputs takes the model's type."""
        feed = {
            name: np.asarray(x, self._inputs.get(name)) if isinstance(x, list) else x
            for name, x in input_feed.items()
        }
        outputs = self._model.run(feed, is_cancelled=lambda: run_options and run_options.terminate)
        for name in output_names or ():
            if name not in outputs:
                raise Error(f'the model has no output "{name}"; it has {", ".join(outputs)}')
        return [
            np.require(outputs[name].numpy(), requirements="W") for name in output_names or outputs
        ]
