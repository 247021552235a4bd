"""Tilewright as a plugin execution provider for ONNX Runtime 1.24 or later."""

import sys
from pathlib import Path

from . import Error, _native

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """The file to give to `onnxruntime.register_execution_provider_library`."""
    name = {"win32": "tilewright_ep.dll", "darwin": "libtilewright_ep.dylib"}
    path = Path(_native.__file__).with_name(name.get(sys.platform, "libtilewright_ep.so"))
    if not path.is_file():
        raise Error(f"{path} is missing; Tilewright must be built with TILEWRIGHT_EP on")
    return str(path)


def get_ep_name() -> str:
    """The `ep_name` of Tilewright's devices among `onnxruntime.get_ep_devices()`."""
    return "TilewrightExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all the providers in the library, which is that one."""
    return [get_ep_name()]
