"""Tensors, their operators, and their exchange with NumPy and DLPack."""

import importlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._device import PICKLE_VERSION, Device, DeviceLike, check_pickle, device_of, handle_of
from ._errors import NeedsCopyError
from ._methods import Methods
from ._native import DType, Error, ErrorCode
from ._printing import elements_of
from ._subscript import assign, is_integer, subscript

# Of the array API standard. Each later one only adds to those before it.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
NUMPY_TYPES = {dtype: np.dtype(dtype.name) for dtype in DType}
_NATIVE_TYPES = {numpy: native for native, numpy in NUMPY_TYPES.items()}
_CPU = handle_of("cpu")
_DLPACK_CPU = (1, 0)
_DLPACK_HOSTS = (1, 3, 11)  # Ordinary memory, and that pinned by CUDA or by ROCm.
_DLPACK_GPUS = {"cuda": 2, "hip": 10}
# The numbers by which DLPack names the default stream, or asks for no ordering.
_ORDERED_STREAMS = (None, -1, 0, 1)


def has_float64(device: _native.Device) -> bool:
    return device.info.kind != "webgpu"


def _scalar_beside(x: _native.Tensor, scalar: np.generic) -> Any:
    """One that would make floats into a float64 that the device lacks counts as a Python number."""
    is_wide = isinstance(scalar, np.float64) or (scalar.dtype.kind in "iu" and scalar.itemsize > 2)
    is_float = NUMPY_TYPES[x.dtype].kind not in "biu"
    return float(scalar.item()) if is_wide and is_float and not has_float64(x.device) else scalar


def _binary(
    function: Callable[..., _native.Tensor], is_test: bool = False, reflected: bool = False
) -> Callable[[Any, Any], "Tensor"]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, Tensor) and type(other) not in (bool, int, float):
            # Beside another library's array, that library does the work and gives its own kind.
            if not isinstance(other, np.generic):
                return NotImplemented
            other = _scalar_beside(self._handle, other)
        a, b = (operand(other), self._handle) if reflected else (self._handle, operand(other))
        try:
            result = function(a, b, None)
        except Error as error:
            if error.code != ErrorCode.UNSUPPORTED or not isinstance(other, np.generic):
                raise
            # Integers and a float scalar give float64, which WebGPU lacks.
            warnings.warn(f"{error}; NumPy does it on the host", RuntimeWarning, stacklevel=2)
            pair = (other, self.numpy()) if reflected else (self.numpy(), other)
            return getattr(np, function.__name__)(*pair)
        return Truth(result) if is_test and result.dtype == DType.bool else Tensor(result)

    return method


def _equality(
    function: Callable[..., _native.Tensor], of_itself: bool
) -> Callable[[Any, Any], Any]:
    compare: Callable[[Any, Any], Any] = _binary(function, is_test=True)

    def method(self: Any, other: Any) -> Any:
        try:
            result = compare(self, other)
        except Error:
            if isinstance(other, np.number):
                raise  # NumPy would go on to compare them on the host.
            return NotImplemented
        # So that `in` and `list.remove` find a tensor among others.
        if isinstance(other, Tensor) and result.size != 1:
            result._verdict = (self is other) == of_itself
        return result

    return method


def _matmul(a: Any, b: Any, out: None) -> _native.Tensor:
    a, b = (x if isinstance(x, _native.Tensor) else as_handle(x) for x in (a, b))
    return _native.matmul(a, b, None, 0, out)


class Tensor(Methods):
    """An n-dimensional array on a device. Make one with `asarray`.

    Work on a GPU is queued, and reading the elements waits for it.
    """

    __slots__ = ("_handle", "_writable")
    # Above that of NumPy's scalars, whose operators then leave the work to ours; below its arrays'.
    __array_priority__ = -1.0

    def __init__(self, handle: _native.Tensor, writable: bool = True) -> None:
        if not isinstance(handle, _native.Tensor):
            raise Error("Tensor: make tensors with tilewright.asarray")
        self._handle = handle
        self._writable = writable

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return NUMPY_TYPES[self._handle.dtype]

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> Device:
        return device_of(self._handle.device)

    def to(self, device: DeviceLike) -> "Tensor":
        """This tensor if it is on `device` already, else a copy there."""
        target = handle_of(device)
        return (
            self
            if target.identity == self._handle.device.identity
            else Tensor(self._handle.to(target))
        )

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> "Tensor":
        """The standard's name for `to`."""
        if stream is not None:
            raise Error(f"to_device: the stream is {stream!r}; it must be None")
        return self.to(device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"the array API version {api_version!r} is unknown; the versions are "
                + ", ".join(API_VERSIONS)
            )
        return importlib.import_module("tilewright.array_api")

    def strided(
        self, shape: Sequence[int], strides: Sequence[int], byte_offset: int = 0
    ) -> "Tensor":
        """A view of some of the elements of a row-major tensor. `strides` count elements."""
        return Tensor(self._handle.strided(list(shape), list(strides), byte_offset), self._writable)

    def numpy(self) -> NDArray[Any]:
        """The elements: shared if they are on the CPU, else copied from the device."""
        host = self._on_host()
        carrier = DType.uint16 if host._handle.dtype == DType.bfloat16 else None
        array = np.asarray(_native.expose(host._handle, carrier, *_DLPACK_CPU, None)).view(
            self.dtype
        )
        array.flags.writeable = host._writable
        return array

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.size != 1:
            raise Error(f"item: the tensor has shape {list(self.shape)}; it must have one element")
        return self.numpy().item()

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self.numpy().tolist()

    def _on_host(self) -> "Tensor":
        return self if self._handle.device.info.kind == "cpu" else Tensor(self._handle.to(_CPU))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device.kind != "cpu":
            raise ValueError(f"a tensor on {self.device.id} cannot reach NumPy without a copy")
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, index = self._handle.device.info.id.partition(":")
        return (_DLPACK_GPUS[kind], int(index)) if kind in _DLPACK_GPUS else _DLPACK_CPU

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares the memory. That of WebGPU has no address, so it is copied to the host."""
        place = dl_device or self.__dlpack_device__()
        lent = self._on_host() if place == _DLPACK_CPU else self
        if lent.__dlpack_device__() != place or (copy is False and lent is not self):
            raise BufferError(
                f"a tensor on {self.device.id} cannot be shared with the DLPack device {place}"
            )
        if not lent._writable:
            return lent.numpy().__dlpack__(max_version=max_version, copy=copy)
        handle = (
            _native.transpose(lent._handle, range(self.ndim), None)
            if copy and lent is self
            else lent._handle
        )
        return _native.expose(
            handle, None, *place, None if stream in _ORDERED_STREAMS else stream
        ).__dlpack__(max_version=max_version)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (PICKLE_VERSION, self.numpy(), self.device)

    def __copy__(self) -> "Tensor":
        """Another handle to the same elements."""
        return Tensor(self._handle, self._writable)

    def __repr__(self) -> str:
        title = f"Tensor {self.dtype} {list(self.shape)} on {self.device.id}"
        if self._handle.is_traced:
            return f"<{title}, traced>"
        try:
            elements = elements_of(self)
        except Error as error:  # A debugger must be able to show any tensor.
            elements = f"unreadable, since {error}"
        return f"<{title}:" + ("\n" if "\n" in elements else " ") + f"{elements}>"

    def __str__(self) -> str:
        return repr(self) if self._handle.is_traced else elements_of(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    __add__ = _binary(_native.add)
    __radd__ = _binary(_native.add, reflected=True)
    __sub__ = _binary(_native.subtract)
    __rsub__ = _binary(_native.subtract, reflected=True)
    __mul__ = _binary(_native.multiply)
    __rmul__ = _binary(_native.multiply, reflected=True)
    __truediv__ = _binary(_native.divide)
    __rtruediv__ = _binary(_native.divide, reflected=True)
    __floordiv__ = _binary(_native.floor_divide)
    __rfloordiv__ = _binary(_native.floor_divide, reflected=True)
    __mod__ = _binary(_native.remainder)
    __rmod__ = _binary(_native.remainder, reflected=True)
    __pow__ = _binary(_native.power)
    __rpow__ = _binary(_native.power, reflected=True)
    __matmul__ = _binary(_matmul)
    __rmatmul__ = _binary(_matmul, reflected=True)
    __lshift__ = _binary(_native.left_shift)
    __rlshift__ = _binary(_native.left_shift, reflected=True)
    __rshift__ = _binary(_native.right_shift)
    __rrshift__ = _binary(_native.right_shift, reflected=True)
    __and__ = _binary(_native.bitwise_and, is_test=True)
    __rand__ = _binary(_native.bitwise_and, is_test=True, reflected=True)
    __or__ = _binary(_native.bitwise_or, is_test=True)
    __ror__ = _binary(_native.bitwise_or, is_test=True, reflected=True)
    __xor__ = _binary(_native.bitwise_xor, is_test=True)
    __rxor__ = _binary(_native.bitwise_xor, is_test=True, reflected=True)
    __lt__ = _binary(_native.less, is_test=True)
    __le__ = _binary(_native.less_equal, is_test=True)
    __gt__ = _binary(_native.greater, is_test=True)
    __ge__ = _binary(_native.greater_equal, is_test=True)
    __eq__ = _equality(_native.equal, True)
    __ne__ = _equality(_native.not_equal, False)
    __hash__ = object.__hash__

    def __neg__(self) -> "Tensor":
        return Tensor(_native.negative(self._handle, None))

    def __pos__(self) -> "Tensor":
        return self.copy()

    def __abs__(self) -> "Tensor":
        return Tensor(_native.abs(self._handle, None))

    def __invert__(self) -> "Tensor":
        result = _native.invert(self._handle, None)
        return Truth(result) if result.dtype == DType.bool else Tensor(result)

    @property
    def T(self) -> "Tensor":
        return Tensor(_native.transpose(self._handle, None, None))

    def __getitem__(self, key: Any) -> "Tensor":
        return Tensor(subscript(self._handle, _parts_of(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._writable:
            raise Error("x[key] = value: the tensor is read-only")
        dtype, parts = self._handle.dtype, _parts_of(key)
        source = operand(value)
        if any(getattr(x, "is_traced", False) for x in (self._handle, source, *parts)):
            raise Error(
                "compile: a compiled function cannot assign to x[key]; use where, concatenate or "
                "scatter_along_axis"
            )
        if not isinstance(source, _native.Tensor):
            source = _native.full([], source, dtype, _CPU)
        elif source.dtype != dtype:
            source = _native.astype(source, dtype, None)
        assign(self._handle, parts, source)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        if not self.shape:
            raise TypeError("a tensor with no axes has no rows")
        return (self[i] for i in range(self.shape[0]))

    def __float__(self) -> float:
        return float(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __complex__(self) -> complex:
        return complex(float(self))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"a tensor of {self.dtype} {list(self.shape)} is no index; it must be one integer, "
                "with no axes"
            )
        return int(self)

    def __bool__(self) -> bool:
        """With no axes it is a number. Any other is true, as objects are, unless it is a test."""
        return bool(self.shape) or bool(self.numpy())


class Truth(Tensor):
    """The result of a test. As in NumPy, `if` reads one of a single element, and refuses more."""

    __slots__ = ("_verdict",)
    _verdict: bool

    def __bool__(self) -> bool:
        return self._verdict if hasattr(self, "_verdict") else bool(self.numpy())


def _parts_of(key: Any) -> list[Any]:
    """With each array as a handle."""

    def converted(part: Any) -> Any:
        if part is None or part is ... or isinstance(part, slice) or is_integer(part):
            return part
        return as_handle(np.empty(0, np.int64) if isinstance(part, list) and not part else part)

    return [converted(part) for part in (key if isinstance(key, tuple) else (key,))]


def _restore(version: int, array: NDArray[Any], device: Device) -> Tensor:
    check_pickle(version)
    return asarray(np.require(array, requirements="W"), device)


def native_type(dtype: DTypeLike) -> DType:
    found = _NATIVE_TYPES.get(np.dtype(dtype).newbyteorder("="))
    if found is None:
        raise Error(
            f"the element type is {np.dtype(dtype)}; it must be bool, an integer or a float"
        )
    return found


def _share(array: NDArray[Any]) -> _native.Tensor:
    """A tensor over the array's memory, or over a copy if that is unaligned or byte-swapped."""
    dtype = _NATIVE_TYPES.get(array.dtype)
    if dtype is None or not array.flags.aligned:
        dtype = native_type(array.dtype)
        array = array.astype(NUMPY_TYPES[dtype])
    return _native.wrap(array.view(np.uint16) if dtype == DType.bfloat16 else array, dtype, _CPU)


def _borrow(source: Any, device: _native.Device, **options: Any) -> Tensor:
    try:
        capsule = source.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # DLPack's way to tell a producer from before its version 1.
        capsule = source.__dlpack__(**options)
    is_writable = not _native.is_read_only(capsule)
    return Tensor(_native.wrap(capsule, None, device), is_writable)


def from_dlpack(
    source: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor that shares the memory of any object with `__dlpack__`, such as a PyTorch tensor.

    `device` and `copy` are as for `asarray`.
    """
    if device is not None or copy:
        return asarray(from_dlpack(source), device, copy=copy)
    if isinstance(source, Tensor):
        return source
    if isinstance(source, np.ndarray):
        return Tensor(_share(source), source.flags.writeable)
    code, index = source.__dlpack_device__()
    if code in _DLPACK_HOSTS:
        return _borrow(source, _CPU)
    for kind, known in _DLPACK_GPUS.items():
        if code == known:
            home = handle_of(f"{kind}:{index}")
            return _borrow(source, home, stream=home.stream)
    raise Error(f"from_dlpack: the DLPack device type is {code}; it must be the CPU, CUDA or ROCm")


def as_tensor(source: Any, hint: DTypeLike | None = None) -> Tensor:
    """Wherever it is. `hint` is the type for Python's numbers."""
    if hasattr(source, "__dlpack__"):
        return from_dlpack(source)
    try:
        return from_dlpack(np.asarray(source, hint))
    except (ValueError, OverflowError) as error:
        raise Error(f"a {type(source).__name__} cannot become a tensor: {error}") from error


def as_handle(source: Any) -> _native.Tensor:
    return source._handle if isinstance(source, Tensor) else as_tensor(source)._handle


def operand(value: Any) -> _native.Tensor | int | float:
    # As in NumPy, a Python number counts for its kind, and a NumPy scalar for its type.
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    return as_handle(value)


def target_handle(out: Any) -> _native.Tensor:
    """The tensor through which an operation writes to `out` itself."""
    if isinstance(out, Tensor) and out._writable:
        return out._handle
    if isinstance(out, np.ndarray) and not (out.flags.aligned and out.dtype.isnative):
        raise Error("out must be aligned, and in the machine's byte order")
    if not hasattr(out, "__dlpack__"):
        raise Error(f"out is a {type(out).__name__}; it must be a tensor or an array")
    tensor = from_dlpack(out)
    if not tensor._writable:
        raise Error("out is read-only")
    return tensor._handle


def place_of(device: DeviceLike | None) -> _native.Device:
    return handle_of("auto" if device is None else device)


def asarray(
    source: Any,
    device: DeviceLike | None = "auto",
    *,
    dtype: DTypeLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`source` as a tensor on `device`. Memory that is already there is shared, not copied.

    It may be a tensor, a NumPy array, anything with `__dlpack__`, or nested lists. With
    `device=None` it stays where it is. `copy=True` always copies, and `copy=False` never does.
    """
    wanted = None if dtype is None else native_type(dtype)
    given = as_tensor(source, None if wanted is None else NUMPY_TYPES[wanted])
    target = given._handle.device if device is None else handle_of(device)
    converts = wanted is not None and wanted != given._handle.dtype
    moves = target.identity != given._handle.device.identity
    if copy is False and (converts or moves or not _is_shared(source, given)):
        raise NeedsCopyError(
            f"asarray: copy is False, but this {type(source).__name__} needs one to be "
            f"{(wanted or given._handle.dtype).name} on {target.info.id}"
        )
    handle = given._handle
    # The host converts if it is either side, since it has every type.
    if moves and target.info.kind == "cpu":
        handle = handle.to(target)
    if converts or (copy and not moves):
        handle = _native.astype(handle, wanted or handle.dtype, None)
    if handle.device.identity != target.identity:
        handle = handle.to(target)
    return given if handle is given._handle else Tensor(handle)


def _is_shared(source: Any, tensor: Tensor) -> bool:
    if hasattr(source, "__dlpack__") and not isinstance(source, np.ndarray):
        return True
    return not tensor.size or np.may_share_memory(np.asarray(source), tensor.numpy())
