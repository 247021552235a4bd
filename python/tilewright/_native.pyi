import enum
import os
from collections.abc import Callable
from typing import Any

version: str

class Error(Exception): ...

class DType(enum.Enum):
    bool = ...
    uint8 = ...
    int8 = ...
    uint16 = ...
    int16 = ...
    uint32 = ...
    int32 = ...
    uint64 = ...
    int64 = ...
    float16 = ...
    bfloat16 = ...
    float32 = ...
    float64 = ...

class Activation(enum.Enum):
    none = ...
    relu = ...
    sigmoid = ...
    tanh = ...
    gelu = ...

class DeviceInfo:
    id: str
    kind: str
    name: str
    software: bool
    features: list[str]
    limits: dict[str, int]

class Device:
    info: DeviceInfo
    identity: int
    stream: int
    def __init__(self, name: str, disable: list[str], limits: str, threads: int, /) -> None: ...
    def synchronize(self) -> None: ...

class Tensor:
    dtype: DType
    shape: list[int]
    device: Device
    def strided(self, shape: list[int], strides: list[int], byte_offset: int, /) -> Tensor: ...
    def to(self, device: Device, /) -> Tensor: ...

class ValueInfo:
    name: str
    dtype: DType
    shape: list[int | str] | None

class Dispatch:
    primitive: str
    variant: str
    shape: list[int]
    nodes: list[str]

class Explanation:
    dispatches: list[Dispatch]
    weight_bytes: int
    peak_bytes: int

class Model:
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    device: Device
    @staticmethod
    def from_path(path: str | os.PathLike[str], device: Device, /) -> Model: ...
    @staticmethod
    def from_bytes(contents: Any, device: Device, /) -> Model: ...
    def run(self, inputs: dict[str, Tensor], /) -> dict[str, Tensor]: ...
    def explain(self, shapes: dict[str, list[int]], /) -> Explanation: ...

def devices() -> list[DeviceInfo]: ...
def missing_devices() -> dict[str, str]: ...
def force(device: Device, words: str, /) -> None: ...
def offered(device: Device, call: Callable[[], object], /) -> list[list[str]]: ...
def matrix_launches(device: Device, call: Callable[[], object], side: int, /) -> dict[str, Any]: ...
def wrap(array: Any, dtype: DType | None, device: Device, /) -> Tensor: ...
def expose(
    tensor: Tensor, dtype: DType | None, kind: int, index: int, stream: int | None, /
) -> Any: ...

# Each takes the arguments of its public namesake in order, and then `out`.
add: Callable[..., Tensor]
subtract: Callable[..., Tensor]
multiply: Callable[..., Tensor]
divide: Callable[..., Tensor]
power: Callable[..., Tensor]
maximum: Callable[..., Tensor]
minimum: Callable[..., Tensor]
negative: Callable[..., Tensor]
abs: Callable[..., Tensor]
sqrt: Callable[..., Tensor]
exp: Callable[..., Tensor]
log: Callable[..., Tensor]
tanh: Callable[..., Tensor]
sum: Callable[..., Tensor]
mean: Callable[..., Tensor]
max: Callable[..., Tensor]
min: Callable[..., Tensor]
transpose: Callable[..., Tensor]
transpose_regions: Callable[..., Tensor]
astype: Callable[..., Tensor]
softmax: Callable[..., Tensor]
layer_norm: Callable[..., Tensor]
matmul: Callable[..., Tensor]
conv2d: Callable[..., Tensor]
