"""The element types by name, and the questions that can be asked of them."""

import builtins
import functools
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._native import Error
from ._tensor import NUMPY_TYPES, Tensor, as_handle, native_type

__all__ = [
    "bfloat16",
    "bool",
    "can_cast",
    "finfo",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

bool = np.dtype(np.bool)
uint8 = np.dtype(np.uint8)
uint16 = np.dtype(np.uint16)
uint32 = np.dtype(np.uint32)
uint64 = np.dtype(np.uint64)
int8 = np.dtype(np.int8)
int16 = np.dtype(np.int16)
int32 = np.dtype(np.int32)
int64 = np.dtype(np.int64)
float16 = np.dtype(np.float16)
bfloat16 = np.dtype(ml_dtypes.bfloat16)
float32 = np.dtype(np.float32)
float64 = np.dtype(np.float64)

_SIGNED = (int8, int16, int32, int64)
_UNSIGNED = (uint8, uint16, uint32, uint64)
FLOATS = (float16, bfloat16, float32, float64)
_KINDS: dict[str, tuple[np.dtype[Any], ...]] = {
    "bool": (bool,),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED + _UNSIGNED,
    "real floating": FLOATS,
    "complex floating": (),
    "numeric": _SIGNED + _UNSIGNED + FLOATS,
}


def _type_of(source: Any) -> np.dtype[Any]:
    is_array = isinstance(source, Tensor | np.ndarray | np.generic)
    return NUMPY_TYPES[native_type(source.dtype if is_array else source)]


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether `dtype` is this type, is of a kind such as "integral", or is any of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, part) for part in kind)
    if not isinstance(kind, str):
        return _type_of(dtype) == _type_of(kind)
    if kind not in _KINDS:
        raise Error(f"isdtype: the kind {kind!r} is unknown; the names are {', '.join(_KINDS)}")
    return _type_of(dtype) in _KINDS[kind]


@functools.cache
def _promoted(dtype: np.dtype[Any], other: np.dtype[Any] | type) -> np.dtype[Any]:
    """Asks an operation, so that the rules are in one place."""
    second = other(0) if isinstance(other, type) else as_handle(np.empty(0, other))
    return NUMPY_TYPES[_native.maximum(as_handle(np.empty(0, dtype)), second, None).dtype]


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The type that operations promote these to. A Python number counts only for its kind."""
    if not arrays_and_dtypes:
        raise Error("result_type: there is no argument; at least one is needed")
    result: np.dtype[Any] = bool
    for value in sorted(arrays_and_dtypes, key=lambda x: type(x) in (int, float)):
        if type(value) is not builtins.bool:
            other: Any = type(value) if type(value) in (int, float) else _type_of(value)
            result = _promoted(result, other)
    return result


def can_cast(from_: Any, to: DTypeLike, /) -> builtins.bool:
    """Whether promotion leads from the one type to the other."""
    return result_type(_type_of(from_), to) == _type_of(to)


@dataclass(frozen=True)
class FloatLimits:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class IntegerLimits:
    bits: int
    max: int
    min: int
    dtype: np.dtype[Any]


def finfo(type: Any, /) -> FloatLimits:
    """The limits of a floating-point type, or of a tensor's, as Python numbers."""
    dtype = _type_of(type)
    if dtype not in FLOATS:
        raise Error(f"finfo: the type is {dtype}; it must be a floating-point type")
    known = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    eps, most, normal = map(float, (known.eps, known.max, known.smallest_normal))
    return FloatLimits(known.bits, eps, most, -most, normal, dtype)


def iinfo(type: Any, /) -> IntegerLimits:
    """The limits of an integer type, or of a tensor's."""
    dtype = _type_of(type)
    if dtype not in _KINDS["integral"]:
        raise Error(f"iinfo: the type is {dtype}; it must be an integer type")
    known = np.iinfo(dtype)
    return IntegerLimits(known.bits, known.max, known.min, dtype)
