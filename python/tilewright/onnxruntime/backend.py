"""ONNX Runtime's form of `onnx.backend`, which also takes a path, bytes or a session."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from tilewright.backend import _by_name, is_compatible, supports_device
from tilewright.onnxruntime import InferenceSession, RunOptions, SessionOptions
from tilewright.onnxruntime._providers import NAMES

__all__ = ["is_compatible", "prepare", "run", "supports_device"]


def _with(options: Any, settings: Mapping[str, Any]) -> Any:
    for name, value in settings.items():
        if hasattr(options, name):
            setattr(options, name, value)
    return options


class OnnxRuntimeBackendRep:
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> list[NDArray[Any]]:
        """The inputs are a list, a dict or one array. The keywords set `RunOptions`."""
        feed = _by_name([value.name for value in self._session.get_inputs()], inputs)
        return self._session.run(None, feed, _with(RunOptions(), kwargs))


def prepare(model: Any, device: str | None = None, **kwargs: Any) -> OnnxRuntimeBackendRep:
    """`device` is such as "CPU" or "CUDA:1". The keywords set `SessionOptions`."""
    if isinstance(model, OnnxRuntimeBackendRep):
        return model
    if not isinstance(model, InferenceSession):
        kind, _, index = (device or "").lower().partition(":")
        providers = [(NAMES[kind], {"device_id": index or 0})] if kind in NAMES else None
        source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
        model = InferenceSession(source, _with(SessionOptions(), kwargs), providers)
    return OnnxRuntimeBackendRep(model)


def run(model: Any, inputs: Any, device: str | None = None, **kwargs: Any) -> list[NDArray[Any]]:
    return prepare(model, device, **kwargs).run(inputs, **kwargs)
