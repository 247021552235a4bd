"""Errors that the package raises itself."""

import contextlib
from collections.abc import Iterator

from ._native import Error, ErrorCode


def coded(code: ErrorCode, message: str) -> Error:
    """For anything but an invalid argument, which is what a plain `Error` is."""
    error = Error(message)
    error.code = code
    return error


@contextlib.contextmanager
def reported_as(name: str) -> Iterator[None]:
    """A composite's errors take its name, in place of that of a step that nobody asked for."""
    try:
        yield
    except Error as error:
        step, _, rest = str(error).partition(": ")
        error.args = (f"{name}: {rest if step.isidentifier() else error}",)
        raise


class BadIndexError(Error, IndexError):
    """The array API standard asks for an `IndexError`."""


class NeedsCopyError(Error, ValueError):
    """It asks for a `ValueError` where `copy=False` cannot be met."""
