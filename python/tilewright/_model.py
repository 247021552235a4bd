"""Loading and running ONNX models."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import _native
from ._device import PICKLE_VERSION, Device, DeviceLike, check_pickle, device_of, handle_of
from ._errors import coded
from ._native import ErrorCode
from ._tensor import NUMPY_TYPES, Tensor, as_handle, target_handle


@dataclass(frozen=True)
class ValueInfo:
    """What a model declares about an input or an output. A name in `shape` is an open size."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself. `properties` are ONNX's `metadata_props`."""

    producer_name: str
    producer_version: str
    domain: str
    version: int | None
    description: str
    graph_name: str
    graph_description: str
    properties: dict[str, str]


@dataclass(frozen=True)
class Dispatch:
    """One kernel launch, and the ONNX nodes that it covers."""

    primitive: str
    variant: str
    shape: tuple[int, ...]
    nodes: list[str]


@dataclass(frozen=True)
class Explanation:
    """What a run does. The peak counts weights, inputs, outputs and working memory."""

    dispatches: list[Dispatch]
    weight_bytes: int
    peak_bytes: int


def _described(values: list[_native.ValueInfo]) -> list[ValueInfo]:
    return [
        ValueInfo(v.name, NUMPY_TYPES[v.dtype], None if v.shape is None else tuple(v.shape))
        for v in values
    ]


_Fields = tuple[str, int, int]


@dataclass(frozen=True)
class _File:
    """A model's file, as it was when it was loaded."""

    path: Path
    size: int
    time: int

    @staticmethod
    def at(path: Path) -> "_File":
        status = path.stat()
        return _File(path, status.st_size, status.st_mtime_ns)

    def unchanged(self) -> Path:
        if not self.path.exists() or _File.at(self.path) != self:
            raise coded(
                ErrorCode.FILE,
                f'a pickled model needs "{self.path}", which has changed or is missing',
            )
        return self.path

    def fields(self) -> _Fields:
        return str(self.unchanged()), self.size, self.time


class Model:
    """An ONNX model, from a path, bytes or an open file, loaded on a device.

    Loading fails with a list of every node that the device cannot run. Several threads may run one
    model at once. A pickle holds the model's bytes, or its path if it has external data, and one
    loaded on "auto" takes the best device wherever it is restored.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO,
        device: DeviceLike = "auto",
    ) -> None:
        if isinstance(source, str | os.PathLike):
            self._handle = _native.Model.from_path(source, handle_of(device))
            path = Path(source).absolute()
            self._source: _File | bytes | None = _File.at(path)
            self._data = [_File.at(path.parent / name) for name in self._handle.external_files]
        else:
            self._source = source.read() if hasattr(source, "read") else bytes(source)
            if not isinstance(self._source, bytes):
                raise _native.Error('a model\'s file must be opened for bytes, with the mode "rb"')
            self._data = []
            self._handle = _native.Model.from_bytes(
                np.frombuffer(self._source, np.uint8), handle_of(device)
            )
        self._is_automatic = isinstance(device, str) and device == "auto"
        self._read_names()

    @classmethod
    def _of(cls, handle: _native.Model) -> "Model":
        """For one that is more than its file, and so cannot be pickled."""
        model = cls.__new__(cls)
        model._handle, model._source = handle, None
        model._read_names()
        return model

    def _read_names(self) -> None:
        try:
            names = [v.name for v in self.inputs + self.optional_inputs + self.outputs]
        except UnicodeDecodeError as error:
            raise coded(
                ErrorCode.INVALID_MODEL, f"the name {error.object!r} in the model must be UTF-8"
            ) from None
        self._output_names = names[-len(self._handle.outputs) :]

    @property
    def device(self) -> Device:
        return device_of(self._handle.device)

    @property
    def inputs(self) -> list[ValueInfo]:
        return _described(self._handle.inputs)

    @property
    def optional_inputs(self) -> list[ValueInfo]:
        """Those with a default, which a run may give or leave out. `inputs` has the others."""
        return _described(self._handle.optional_inputs)

    @property
    def outputs(self) -> list[ValueInfo]:
        return _described(self._handle.outputs)

    @property
    def metadata(self) -> ModelMetadata:
        return ModelMetadata(*self._handle.metadata)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Iterable[str] | None = None,
        out: Mapping[str, Any] | None = None,
        is_cancelled: Callable[[], object] | None = None,
    ) -> dict[str, Tensor]:
        """The outputs in the model's order, still on the device. Later runs do not change them.

        If `outputs` names any, the run gives only those and the ones in `out`, and does not do the
        work that only the others need. `out` has tensors or arrays to write outputs to, on the
        model's device or the CPU, each with its result's type and shape.

        A long run calls `is_cancelled` now and then, such as the `is_set` of a `threading.Event`,
        and raises `Error` once it is true.
        """
        results = self._handle.run(
            {name: as_handle(value) for name, value in inputs.items()},
            [outputs] if isinstance(outputs, str) else list(outputs or ()),
            {name: target_handle(value) for name, value in out.items()} if out else {},
            is_cancelled,
        )
        return {name: Tensor(results[name]) for name in self._output_names if name in results}

    def prepare(
        self,
        smallest: Mapping[str, Sequence[int]] | None = None,
        largest: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        """Uploads the weights, and plans and compiles for inputs between these shapes.

        Each is completed as for `explain`. Without `largest`, it prepares for `smallest` alone.
        """
        least, most = (
            {name: list(shape) for name, shape in (shapes or smallest or {}).items()}
            for shapes in (smallest, largest)
        )
        self._handle.prepare(least, most)

    def explain(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Explanation:
        """The plan for these input shapes. An open size that no shape gives is taken as 1."""
        plan = self._handle.explain({name: list(shape) for name, shape in (shapes or {}).items()})
        dispatches = [
            Dispatch(d.primitive, d.variant, tuple(d.shape), d.nodes) for d in plan.dispatches
        ]
        return Explanation(dispatches, plan.weight_bytes, plan.peak_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source
        if source is None:
            raise _native.Error("a model that was given weights or a seed cannot be pickled")
        if isinstance(source, _File) and not self._data:
            source = source.unchanged().read_bytes()
        plain = source if isinstance(source, bytes) else source.fields()
        device = "auto" if self._is_automatic else self.device
        return _restore, (PICKLE_VERSION, plain, device, [file.fields() for file in self._data])

    def __copy__(self) -> "Model":
        return self


def _restore(
    version: int, source: bytes | _Fields, device: DeviceLike, data: Sequence[_Fields] = ()
) -> Model:
    check_pickle(version)
    for path, size, time in data:
        _File(Path(path), size, time).unchanged()
    if isinstance(source, bytes):
        return Model(source, device)
    return Model(_File(Path(source[0]), *source[1:]).unchanged(), device)
