"""ONNX Runtime's inference API, so that a program moves by changing its import.

`install()` puts this in the place of `onnxruntime`, for packages that import that themselves.
A hint about speed or memory never raises, and a provider that is passed over is a warning. An
option that would change results, and that cannot be honoured, is an error.
"""

import os as _os
import pkgutil as _pkgutil
import typing as _typing

from . import capi as capi
from ._install import install as install
from ._surface import *  # noqa: F403
from ._version import __version__ as __version__
from .capi.build_and_package_info import cuda_version as cuda_version
from .capi.build_and_package_info import package_name as package_name

version = __version__

# ONNX Runtime's tools, such as `quantization`, are plain Python, and are found where it is
# installed. Without it, `_tools` has the little of them that inference needs.
_HERE = _os.path.dirname(__file__)
__path__ = [*_pkgutil.extend_path([_HERE], "onnxruntime"), _os.path.join(_HERE, "_tools")]

if not _typing.TYPE_CHECKING:
    __all__ = [name for name in dir() if not name.startswith("_")]
    # Pickles then name this module, whichever file holds a class.
    for _name in __all__:
        if isinstance(globals()[_name], type):
            globals()[_name].__module__ = __name__
