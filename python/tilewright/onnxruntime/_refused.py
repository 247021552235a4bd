"""Classes for what Tilewright lacks. They can be imported and named, and using one is an error."""

from typing import Any, NoReturn

from . import _errors

__all__ = ["AdapterFormat", "LoraAdapter", "ModelCompiler", "SparseTensor"]


def _refusal(message: str) -> Any:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise _errors.NotImplemented(message)

    return staticmethod(refuse)


class SparseTensor:
    """Inputs and outputs are dense."""

    __new__ = sparse_coo_from_numpy = sparse_csr_from_numpy = _refusal(
        "SparseTensor is not supported; inputs must be dense"
    )


class LoraAdapter:
    """An adapter's parameters are inputs that have defaults, which a run may be given."""

    __new__ = _refusal("LoraAdapter is not supported; give its parameters to the run as inputs")


class AdapterFormat:
    """The file of a `LoraAdapter`."""

    __new__ = read_adapter = _refusal("AdapterFormat is not supported")


class ModelCompiler:
    """Tilewright has no compiled form of a model."""

    __new__ = _refusal("ModelCompiler is not supported; load the ONNX file itself")
