"""Opens a device and loads a model, as a session's options say."""

import warnings
from pathlib import Path

import numpy as np

from .. import _native
from .._device import Device
from .._errors import coded
from .._model import Model
from .._native import ErrorCode
from ._environment import settings
from ._errors import ModelLoadCanceled
from ._options import SessionOptions
from ._providers import Request, get_ep_devices, request

_MAX_THREADS = 1024
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def threads_for(options: SessionOptions) -> int:
    threads = options.intra_op_num_threads if options.use_per_session_threads else settings.threads
    return min(max(int(threads or 0), 0), _MAX_THREADS)


def requests_in(options: SessionOptions) -> list[Request]:
    if options._providers or not options._chooser:
        return options._providers
    devices = get_ep_devices()
    return [
        request(d.ep_name, d.ep_options) for d in options._chooser(devices, {}, {}, len(devices))
    ]


def _contents(source: str | bytes) -> bytes:
    try:
        return source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise coded(ErrorCode.FILE, f'cannot read "{source!s}": {error.strerror}') from None


def _read(source: str | bytes, device: Device, options: SessionOptions) -> Model:
    folder = options._entries.get(_DATA_FOLDER)
    if not (folder or options._files or options._weights or settings.seed is not None):
        return Model(source, device)
    handle = _native.Model.assemble(
        np.frombuffer(_contents(source), np.uint8),
        device._handle,
        folder or (Path(source).parent if isinstance(source, str) else None),
        options._files,
        {name: value._tensor._handle for name, value in options._weights.items()},
        settings.seed,
    )
    return Model._of(handle)


def _save_copy(source: str | bytes, model: Model, options: SessionOptions) -> None:
    """Programs load the optimised model next time, and the model itself serves as well."""
    target = Path(options.optimized_model_filepath)
    is_onnx = target.suffix != ".ort" and options._entries.get("session.save_model_format") != "ORT"
    try:
        if not is_onnx or model._handle.external_files or options._weights:
            raise OSError("Tilewright can only copy an ONNX file that holds all its weights")
        target.write_bytes(_contents(source))
    except OSError as error:
        warnings.warn(f'the optimised model "{target}" is not written: {error}', stacklevel=5)


def load(source: str | bytes, device: Device, options: SessionOptions) -> Model:
    model = None if options._is_cancelled else _read(source, device, options)
    if model is None or options._is_cancelled:
        raise ModelLoadCanceled("loading the model was cancelled")
    if options.optimized_model_filepath:
        _save_copy(source, model, options)
    return model
