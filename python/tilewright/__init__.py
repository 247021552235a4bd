"""Tensor kernels and ONNX models on GPUs and CPUs, behind one API.

The operations have NumPy's names, broadcasting and type promotion. Each runs on the device of its
GPU arguments, to which other arguments are copied, or else on the CPU. It returns a new row-major
tensor; or, given `out`, writes there and returns `out`.

They include the array API standard's, and `compile` fuses a function of them into one plan.
"""

import math as _math
import sys as _sys
import typing as _typing

from . import _native
from ._compile import compile as compile
from ._contraction import *  # noqa: F403
from ._creation import *  # noqa: F403
from ._device import Device as Device
from ._device import DeviceInfo as DeviceInfo
from ._device import devices as devices
from ._device import missing_devices as missing_devices
from ._dtypes import *  # noqa: F403
from ._functions import *  # noqa: F403
from ._generated import *  # noqa: F403
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._manipulation import *  # noqa: F403
from ._model import Dispatch as Dispatch
from ._model import Explanation as Explanation
from ._model import Model as Model
from ._model import ModelMetadata as ModelMetadata
from ._model import ValueInfo as ValueInfo
from ._native import Error as Error
from ._native import ErrorCode as ErrorCode
from ._searching import *  # noqa: F403
from ._statistics import *  # noqa: F403
from ._tensor import API_VERSIONS as _API_VERSIONS
from ._tensor import Tensor as Tensor
from ._tensor import asarray as asarray
from ._tensor import from_dlpack as from_dlpack
from ._written_out import *  # noqa: F403

__version__ = _native.version
__array_api_version__ = _API_VERSIONS[-1]

e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None

# For `help`. A type checker cannot follow this, and goes by the imports.
if not _typing.TYPE_CHECKING:
    __all__ = ["__version__", *(name for name in dir() if not name.startswith("_"))]
    # `import *` leaves these built-ins as they are.
    __all__ = [name for name in __all__ if name not in ("bool", "compile", "pow")]

# A pickle of version 1 that refers to an operation names one of these modules.
for _module in ("_elementwise", "_indexing", "_operations"):
    _sys.modules[f"{__name__}.{_module}"] = _sys.modules[__name__]
