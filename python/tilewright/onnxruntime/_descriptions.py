"""What a session says about its model."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._model import Model, ValueInfo
from ._options import SessionOptions
from ._types import NAMES

_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    """What the model's file says about itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(model: Model) -> ModelMetadata:
    own = model.metadata
    return ModelMetadata(
        own.producer_name,
        own.graph_name,
        own.domain,
        own.description,
        own.graph_description,
        _NO_VERSION if own.version is None else own.version,
        own.properties,
    )


def described(value: ValueInfo, denotations: Mapping[int, str], options: SessionOptions) -> NodeArg:
    """With the sizes that the options have fixed."""
    shape: list[int | str | None] = []
    for axis, size in enumerate(value.shape or ()):
        if isinstance(size, str):
            denoted = options._sizes_by_denotation.get(denotations.get(axis, "").lower())
            shape.append(
                options._sizes_by_name.get(size, size or None) if denoted is None else denoted
            )
        else:
            shape.append(size)
    return NodeArg(value.name, NAMES[value.dtype], shape)
