"""Tilewright as an `onnx.backend`. This module needs the `onnx` package.

A device is ONNX's "CPU" or "CUDA:1", any name that Tilewright knows, or a `Device`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ._device import Device, DeviceLike
from ._model import Model
from ._native import Error

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _named(device: DeviceLike) -> DeviceLike:
    return device.lower() if isinstance(device, str) else device


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(
            f"{len(values)} inputs were given; the model takes {len(names)}: {', '.join(names)}"
        )
    return dict(zip(names, values, strict=True))


class BackendRep(base.BackendRep):  # type: ignore[misc]
    """A model that is ready to run."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """NumPy arrays, by place or by name. The inputs are a list, a dict or one array."""
        outputs = self._model.run(_by_name([value.name for value in self._model.inputs], inputs))
        arrays = [tensor.numpy() for tensor in outputs.values()]
        return base.namedtupledict("Outputs", list(outputs))(*arrays)  # type: ignore[no-any-return]


class Backend(base.Backend):  # type: ignore[misc]
    """The functions of this module, as the class that ONNX describes."""

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: DeviceLike = "CPU", **kwargs: Any
    ) -> BackendRep:
        """Loads the model, or lists every node that the device cannot run."""
        return BackendRep(Model(model.SerializeToString(), _named(device)))

    @classmethod
    def is_compatible(
        cls, model: onnx.ModelProto, device: DeviceLike = "CPU", **kwargs: Any
    ) -> bool:
        """Whether the model loads on the device."""
        try:
            cls.prepare(model, device)
        except Error:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: DeviceLike = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, of the operator set `opset_version` or else the newest."""
        feed = {
            name: np.asarray(x)
            for name, x in _by_name([name for name in node.input if name], inputs).items()
        }
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        # An output has the type that the node gives it, whatever is declared.
        outputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            for name in node.output
            if name
        ]
        versions = {node.domain: 1, "": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid(*pair) for pair in versions.items()],
        )
        return cls.prepare(model, device).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether this machine has the device."""
        try:
            Device(device.lower())
        except Error:
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
