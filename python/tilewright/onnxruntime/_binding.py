"""Inputs and outputs that are bound to memory ahead of a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .._device import Device
from .._tensor import Tensor, asarray
from ._errors import BadCall, BadValue, translating
from ._memory import open_device
from ._options import RunOptions
from ._value import OrtValue, at_address, copied, moved

if TYPE_CHECKING:
    from ._session import InferenceSession

# An integer input this small may decide a shape, and on the host it can be read with no wait.
_MASK_ELEMENTS = 2**17


class IOBinding:
    """A run with this gives the bound outputs, in the order in which they were first bound."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # Where each output goes: into a value, or to new memory on a device.
        self._places: dict[str, OrtValue | Device] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """A session on the CPU reads the array at each run. One on a GPU copies it now."""
        with translating(BadCall):
            tensor = asarray(self._session._as_input(name, arr_on_cpu), "cpu")
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds row-major memory at an address, which the caller keeps alive."""
        with translating(BadCall):
            tensor = at_address(
                buffer_ptr, element_type, shape, open_device(device_type, device_id)
            )
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """A value that is not on the session's device is copied now."""
        if name not in self._session._types:
            raise BadCall(
                f'the model has no input "{name}"; it has {", ".join(self._session._types)}'
            )
        tensor, device = ortvalue._tensor, self._session._model.device
        if tensor.device.id != device.id:
            is_mask = tensor.dtype.kind in "bi" and tensor.size <= _MASK_ELEMENTS
            with translating(BadCall):
                stays = is_mask and tensor.device.kind == "cpu"
                ortvalue = OrtValue(copied(tensor) if stays else tensor.to(device))
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds row-major memory at an address. With none, each run makes a value on the device."""
        device = open_device(device_type, device_id)
        if buffer_ptr is None:
            self._places[name], self._outputs[name] = device, OrtValue(None)
            return
        if element_type is None or shape is None:
            raise BadValue(f'output "{name}" has a buffer_ptr, so it needs element_type and shape')
        with translating(BadCall):
            tensor = at_address(buffer_ptr, element_type, shape, device)
        self.bind_ortvalue_output(name, OrtValue(tensor))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [
            value.numpy().copy() if value.device_name() == "cpu" else value.numpy()
            for value in self._outputs.values()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for whatever other libraries have queued on the session's device."""
        with translating(BadCall):
            self._session._model.device._handle.finish_all_streams()

    def synchronize_outputs(self) -> None:
        """Waits for the runs so far."""
        with translating(BadCall):
            self._session._model.device.synchronize()

    def _run(self, options: RunOptions | None) -> None:
        if not self._places:
            raise BadCall("no output is bound; a run needs at least one")
        device = self._session._model.device
        direct = {
            name: place._tensor
            for name, place in self._places.items()
            if isinstance(place, OrtValue) and place._tensor.device.id in ("cpu", device.id)
        }
        feed = {name: value._tensor for name, value in self._inputs.items()}
        results = self._session._run(list(self._places), feed, options, direct)
        for name, place in self._places.items():
            if isinstance(place, Device):
                self._outputs[name] = OrtValue(moved(results[name], place))
            elif name not in direct:
                place.update_inplace(OrtValue(results[name]))
        key = "disable_synchronize_execution_providers"
        if device._handle.stream and not (options and options._entries.get(key) == "1"):
            _finish(device, list(results.values()))


def _finish(device: Device, results: list[Tensor]) -> None:
    """Another library may read these next, so they must be complete, and any fault be raised."""
    device.synchronize()
    for tensor in results:
        tensor._handle.check()
