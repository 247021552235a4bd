"""Taking the place of `onnxruntime`, for imports and for those who ask whether it is installed."""

import os
import sys
import warnings
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from ._version import __version__

_PACKAGE = "tilewright.onnxruntime"


def install() -> None:
    """Makes `import onnxruntime`, and its submodules, give this package in this process.

    Call it before importing anything that uses ONNX Runtime.
    """
    ours = sys.modules[_PACKAGE]
    if sys.modules.get("onnxruntime") not in (None, ours):
        warnings.warn(
            "onnxruntime has been imported already, and the modules that did so keep it",
            stacklevel=2,
        )
        for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
            del sys.modules[name]
    sys.modules["onnxruntime"] = ours


class _Distribution(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {__version__}\n"

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path


class _Finder(metadata.DistributionFinder):
    """Answers `importlib.metadata.version("onnxruntime")`, while we stand in for it."""

    def find_spec(self, *arguments: object, **options: object) -> None:
        return None

    def find_distributions(
        self, context: metadata.DistributionFinder.Context | None = None
    ) -> Iterable[metadata.Distribution]:
        is_ours = sys.modules.get("onnxruntime") is sys.modules[_PACKAGE]
        return [_Distribution()] if is_ours and context and context.name == "onnxruntime" else []


# Here and not in `install`, since assigning to `sys.modules` must work too.
sys.meta_path.append(_Finder())
