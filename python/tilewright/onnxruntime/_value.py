"""A tensor that stays on its device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._device import Device, handle_of
from .._generated import reshape
from .._tensor import Tensor, asarray, from_dlpack, native_type, target_handle
from ._errors import BadCall, translating
from ._memory import OrtMemoryInfo, open_device, type_of
from ._types import NAMES, NUMBERS, dtype_of


def moved(tensor: Tensor, device: Device) -> Tensor:
    """As `to`, except that CPU devices share their memory."""
    return tensor if tensor.device.id == device.id == "cpu" else tensor.to(device)


def copied(tensor: Tensor, out: Tensor | None = None) -> Tensor:
    target = None if out is None else target_handle(out)
    return Tensor(_native.transpose(tensor._handle, range(tensor.ndim), target))


def at_address(address: int, element_type: Any, shape: Sequence[int], device: Device) -> Tensor:
    dtype = native_type(dtype_of(element_type))
    return Tensor(_native.wrap_address(address, dtype, list(shape), device._handle))


def writable_array(tensor: Tensor) -> NDArray[Any]:
    array = tensor.numpy()
    return array if array.flags.writeable else array.copy()


class OrtValue:
    """A tensor on a device. On the CPU, it shares the memory of the array that it is made from."""

    def __init__(self, tensor: Tensor | None) -> None:
        self._held = tensor

    @property
    def _tensor(self) -> Tensor:
        if self._held is None:
            raise BadCall("the OrtValue is an output that no run has filled yet")
        return self._held

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        with translating(BadCall):
            return cls(
                asarray(np.asarray(numpy_obj, order="C"), open_device(device_type, device_id))
            )

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> "OrtValue":
        """Takes the array's bits as elements of another type that is as wide."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise BadCall(f"the array is {data.dtype}; its elements must be as wide as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """Its elements are unspecified."""
        device = memory_info._open() if memory_info else open_device(device_type, device_id)
        with translating(BadCall):
            return cls(
                Tensor(
                    _native.allocate(
                        native_type(dtype_of(element_type)), list(shape), device._handle
                    )
                )
            )

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        """Shares the memory of an object with `__dlpack__`, or of a capsule of CPU memory."""
        with translating(BadCall):
            if hasattr(data, "__dlpack__"):
                tensor = from_dlpack(data)
            else:
                tensor = Tensor(_native.wrap_host(data, handle_of("cpu")))
        if not tensor._handle.is_row_major:
            raise BadCall("from_dlpack: the tensor has gaps or is transposed; it must be row-major")
        return cls(tensor)

    def data_ptr(self) -> int:
        """The address of the first element. Memory on WebGPU has none, which is an error."""
        with translating(BadCall):
            return self._tensor._handle.address

    def device_name(self) -> str:
        return type_of(self._tensor.device)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return NAMES[self._tensor.dtype]

    def element_type(self) -> int:
        return NUMBERS[self._tensor.dtype]

    def tensor_size_in_bytes(self) -> int:
        return self._tensor.size * self._tensor.dtype.itemsize

    def has_value(self) -> bool:
        return self._held is not None

    def is_tensor(self) -> bool:
        return self._held is not None

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def numpy(self) -> NDArray[Any]:
        """The elements: shared if they are on the CPU, else copied from the device."""
        with translating():
            return writable_array(self._tensor)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many of the same type, from any device."""
        target = self._tensor
        with translating(BadCall):
            source = data._tensor if isinstance(data, OrtValue) else asarray(data, "cpu")
            if (source.dtype, source.size) != (target.dtype, target.size):
                raise BadCall(
                    f"update_inplace: the data is {source.dtype} of shape {source.shape}; it must "
                    f"match the value, {target.dtype} of shape {target.shape}"
                )
            copied(reshape(moved(source, target.device), target.shape), target)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    """Overwrites each of `dst` with its like in `src`."""
    if len(src) != len(dst):
        raise BadCall(f"copy_tensors: there are {len(src)} sources and {len(dst)} destinations")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
