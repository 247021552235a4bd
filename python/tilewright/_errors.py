"""Errors that the package raises itself."""

from ._native import Error, ErrorCode


def coded(code: ErrorCode, message: str) -> Error:
    """For anything but an invalid argument, which is what a plain `Error` is."""
    error = Error(message)
    error.code = code
    return error
