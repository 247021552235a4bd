"""ONNX Runtime's exceptions. Each is also a `tilewright.Error`, with its `code`."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._native import Error, ErrorCode

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Error):
    """A run was cancelled, or something failed that has no class of its own."""


class InvalidArgument(Error):
    """An input has the wrong name, type, shape or value."""


class NoSuchFile(Error):
    """The model or its data cannot be read."""


class InvalidProtobuf(Error):
    """The model is damaged."""


class InvalidGraph(Error):
    """The model is malformed."""


class NotImplemented(Error):
    """The model, or the call, needs something that Tilewright lacks."""

    code = ErrorCode.UNSUPPORTED


class RuntimeException(Error):
    """Memory has run out."""


class EPFail(Error):
    """The device is missing or lost."""

    code = ErrorCode.NO_SUCH_DEVICE


class ModelLoadCanceled(Error):
    """`SessionOptions.set_load_cancellation_flag` was set."""

    code = ErrorCode.CANCELLED


# Nothing raises the next six. They are here for programs that catch them.
class DeviceReset(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NoModel(Error): ...


class NotFound(Error): ...


class InvalidModel(InvalidProtobuf, InvalidGraph):
    """Tilewright has one code for both."""


class BadValue(Error, ValueError):
    """Where ONNX Runtime raises a `ValueError`."""


class BadCall(Error, RuntimeError):
    """Where ONNX Runtime raises a `RuntimeError`."""


_CLASSES: dict[ErrorCode, type[Error]] = {
    ErrorCode.INVALID_ARGUMENT: InvalidArgument,
    ErrorCode.INVALID_MODEL: InvalidModel,
    ErrorCode.UNSUPPORTED: NotImplemented,
    ErrorCode.FILE: NoSuchFile,
    ErrorCode.OUT_OF_MEMORY: RuntimeException,
    ErrorCode.DEVICE_LOST: EPFail,
    ErrorCode.NO_SUCH_DEVICE: EPFail,
}


def translated(error: Error, kind: type[Error] | None = None) -> Error:
    """One of Tilewright's own errors as `kind`, or else as the class for its code."""
    if type(error) is not Error:
        return error
    result = (kind or _CLASSES.get(error.code, Fail))(*error.args)
    result.code = error.code
    return result


@contextmanager
def translating(kind: type[Error] | None = None) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise translated(error, kind) from None
