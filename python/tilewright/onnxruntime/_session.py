"""A model on the device of one provider."""

import copy
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._errors import coded
from .._model import Model, ValueInfo
from .._native import Error, ErrorCode
from .._tensor import Tensor
from ._binding import IOBinding
from ._descriptions import ModelMetadata, NodeArg, described, metadata_of
from ._errors import BadCall, BadValue, translated, translating
from ._loading import load, requests_in, threads_for
from ._memory import OrtMemoryInfo, index_of, memory_of
from ._options import RunOptions, SessionOptions
from ._profile import Profile
from ._providers import NAMES, OrtEpDevice, Provider, open_first, requests_of
from ._value import OrtValue, writable_array

# Each run uses every thread of its device already. A few at once overlap their waits.
_ASYNC_RUNS = 4
_PLAIN_TYPES = (list, tuple, bool, int, float)


class InferenceSession:
    """A model on the first of `providers` that this machine has, else on the CPU.

    With no providers, it takes the best device.
    """

    # Packages read the attributes that are named as ONNX Runtime's are, such as `_model_path`.
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        elif isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._model_bytes = bytes(path_or_bytes)
        elif hasattr(path_or_bytes, "read"):
            self._model_bytes = bytes(path_or_bytes.read())
        else:
            raise TypeError(
                f"the model is a {type(path_or_bytes).__name__}; it must be a path or bytes"
            )
        self._sess_options = copy.copy(sess_options) if sess_options else SessionOptions()
        self._enable_fallback = bool(int(kwargs.get("enable_fallback", True)))
        options = self._sess_options
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._load(providers, provider_options, sess_options or options)
        if self._profile:
            self._profile.record("session_initialization", self._profile.start_ns)

    def _load(
        self,
        providers: Sequence[Provider] | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
        options: SessionOptions,
    ) -> None:
        requests = requests_of(providers, provider_options) or requests_in(options)
        is_strict = options._entries.get("session.disable_cpu_ep_fallback") == "1"
        device, hints = open_first(
            requests, threads_for(options), self._enable_fallback and not is_strict
        )
        source = (self._model_bytes or b"") if self._model_path is None else self._model_path
        with translating():
            self._adopt(load(source, device, options), hints)

    def _adopt(self, model: Model, hints: dict[str, str]) -> None:
        denotations = model._handle.denotations

        def describe(values: list[ValueInfo]) -> list[NodeArg]:
            return [described(v, denotations.get(v.name, {}), self._sess_options) for v in values]

        device, inputs = model.device, model.inputs
        self._model, self._device = model, device
        self._inputs_meta = describe(inputs)
        self._outputs_meta = describe(model.outputs)
        self._overridable_initializers = describe(model.optional_inputs)
        self._model_meta = metadata_of(model)
        self._providers = [NAMES[device.kind]]
        hints = {} if device.kind == "cpu" else {**hints, "device_id": str(index_of(device))}
        self._provider_options = {self._providers[0]: hints}
        self._has_own_stream = hints.get("user_compute_stream", "0") != "0"
        self._types = {value.name: value.dtype for value in inputs + model.optional_inputs}
        self._required = {value.name for value in inputs}
        self._fixed_sizes = [
            (value.name, axis, size)
            for value, shown in zip(inputs, self._inputs_meta, strict=True)
            for axis, size in enumerate(shown.shape)
            if isinstance(size, int) and value.shape and size != value.shape[axis]
        ]

    def get_inputs(self) -> list[NodeArg]:
        """In the model's order."""
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        """In the model's order."""
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The one that runs every node."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [memory_of(self._device)] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [memory_of(self._device)] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice(self._device)] * len(self._inputs_meta)

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again, on the first of these."""
        self._load(providers, provider_options, self._sess_options)

    def enable_fallback(self) -> None:
        """Lets `set_providers` take the CPU where none of its providers is available."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        """Makes that an error. A run never moves to another device in either case."""
        self._enable_fallback = False

    def _as_input(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            tensor = value._tensor
            return tensor if tensor.device.kind == "cpu" else tensor.to(self._device)
        return np.asarray(value, self._types.get(name)) if type(value) in _PLAIN_TYPES else value

    def _require_inputs(self, feed: Mapping[str, Any]) -> None:
        if missing := self._required.difference(feed):
            raise BadValue(
                f"the required inputs {sorted(missing)} are missing; the feed has {list(feed)}"
            )

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        out: Mapping[str, Tensor] | None = None,
    ) -> dict[str, Tensor]:
        start = time.time_ns()
        inputs = {name: self._as_input(name, x) for name, x in feed.items() if x is not None}
        for name, axis, size in self._fixed_sizes:
            shape = inputs[name].shape if name in inputs else ()
            if axis < len(shape) and shape[axis] != size:
                raise Error(
                    f'input "{name}" has shape {list(shape)}; the options fix axis {axis} at {size}'
                )
        if options and options.terminate:
            raise coded(ErrorCode.CANCELLED, "the run was cancelled")
        if self._has_own_stream:
            self._device._handle.finish_all_streams()
        is_cancelled = (lambda: options.terminate) if options else None
        results = self._model.run(inputs, outputs=names, out=out, is_cancelled=is_cancelled)
        if self._profile:
            self._device.synchronize()
            self._profile.record("model_run", start)
        return results

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. A list among the inputs takes the model's type."""
        self._require_inputs(input_feed)
        names = list(output_names or self._model._output_names)
        try:
            results = self._run(names, input_feed, run_options)
            return [writable_array(results[name]) for name in names]
        except Error as error:
            raise translated(error) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with the outputs on the CPU. `io_binding` leaves them on the device."""
        arrays = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue.ortvalue_from_numpy(array) for array in arrays]

    @cached_property
    def _workers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(_ASYNC_RUNS)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(outputs, user_data, message)`.

        The message is empty unless the run has failed.
        """
        self._require_inputs(input_feed)

        def finish(future: Future[list[NDArray[Any]]]) -> None:
            error = future.exception()
            callback([] if error else future.result(), user_data, str(error) if error else "")

        future = self._workers.submit(self.run, output_names, dict(input_feed), run_options)
        future.add_done_callback(finish)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise BadValue("the IOBinding belongs to another session")
        with translating(BadCall):
            iobinding._run(run_options)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def end_profiling(self) -> str:
        """Writes the profile, if one is being kept, and gives its path."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """None of ONNX Runtime's kind. `tilewright tune` keeps its own."""
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        """A hint, which has no effect."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Hints, which have no effect."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """A plan runs on whatever is bound, so this has no effect."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_workers", "_device")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of an earlier release has only the model.
        model = state["_model"]
        is_bytes = isinstance(model._source, bytes)
        self._model_bytes = model._source if is_bytes else None
        self._model_path = None if is_bytes or not model._source else str(model._source.path)
        self._sess_options, self._enable_fallback, self._profile = SessionOptions(), True, None
        vars(self).update(state)
        self._adopt(model, state.get("_provider_options", {}).get(NAMES[model.device.kind], {}))
