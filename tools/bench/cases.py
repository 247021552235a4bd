"""The benchmark's cases: the named ones, and a seeded sweep of random shapes."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    """One operation. `axes` is a permutation or the reduced axes; one shape for `add` adds 1.5."""

    op: str
    shapes: tuple[Shape, ...]
    axes: Shape = ()
    dtype: str = "float32"

    @property
    def name(self) -> str:
        words = [self.op, *("[" + ",".join(map(str, shape)) + "]" for shape in self.shapes)]
        if self.op == "add" and len(self.shapes) == 1:
            words.append("scalar")
        if self.op == "sum" or len(self.axes) > 2:
            words.append(("axes " if self.op == "sum" else "by ") + ",".join(map(str, self.axes)))
        return " ".join(words if self.dtype == "float32" else [*words, self.dtype])

    @property
    def padding(self) -> int:
        return self.shapes[1][2] // 2

    @property
    def regions(self) -> tuple[list[Shape], list[Shape]]:
        """Begins and sizes that take from half to all of each axis, but all of a few channels."""
        rng = random.Random(0)
        batch, *sample = self.shapes[0]
        sizes = [
            tuple(n if n <= 4 else rng.randint(n // 2, n) for n in sample) for _ in range(batch)
        ]
        return [
            tuple(rng.randint(0, n - m) for n, m in zip(sample, size, strict=True))
            for size in sizes
        ], sizes

    @property
    def result_shape(self) -> Shape:
        """For `unique`, the largest that it can be."""
        first = self.shapes[0]
        match self.op:
            case "transpose":
                return tuple(first[axis] for axis in self.axes)
            case "regions":
                return (first[0], *(first[axis + 1] for axis in self.axes))
            case "sum":
                return tuple(size for axis, size in enumerate(first) if axis not in self.axes)
            case "argmax":
                return ()
            case "take":
                return self.shapes[1]
            case "matmul":
                return (*first[:-1], self.shapes[1][-1])
            case "conv":
                return (first[0], self.shapes[1][0], *first[2:])
        return np.broadcast_shapes(*self.shapes)

    @property
    def result_dtype(self) -> str:
        return "int64" if self.op == "argmax" else self.dtype

    @property
    def bytes(self) -> int:
        """Read and written, if each element moves once."""
        if self.op == "regions":
            return 2 * sum(map(math.prod, self.regions[1])) * np.dtype(self.dtype).itemsize
        return (
            sum(map(math.prod, [*self.shapes, self.result_shape])) * np.dtype(self.dtype).itemsize
        )

    @property
    def flops(self) -> int:
        if self.op not in ("matmul", "conv"):
            return 0
        depth = self.shapes[0][-1] if self.op == "matmul" else math.prod(self.shapes[1][1:])
        return 2 * depth * math.prod(self.result_shape)


def transpose(shape: Shape, axes: Shape = (1, 0), dtype: str = "float32") -> Case:
    return Case("transpose", (shape,), axes, dtype)


def matmul(rows: int, depth: int, columns: int, dtype: str = "float32") -> Case:
    return Case("matmul", ((rows, depth), (depth, columns)), (), dtype)


_BIG = (8192, 8192)
_ROWS = (65536, 1024)
GPU_CASES = [
    transpose((1024, 1024)),
    transpose(_BIG),
    transpose((8191, 8193)),
    transpose(_BIG, dtype="float16"),
    transpose((64, 64, 112, 112), (0, 2, 3, 1)),
    transpose((64, 512, 512, 3), (0, 3, 1, 2)),
    transpose((64, 1024, 16, 64), (0, 2, 1, 3)),
    transpose((384, 384, 384), (2, 0, 1)),
    transpose((20,) * 6, (5, 4, 3, 2, 1, 0)),
    Case("regions", ((64, 1024, 1024),), (1, 0)),
    Case("regions", ((64, 720, 1280, 3),), (2, 0, 1), "uint8"),
    Case("add", (_BIG,)),
    Case("add", (_BIG, (8192,))),
    Case("add", ((64, 512, 512, 3), (3,))),
    Case("sum", (_BIG,), (0, 1)),
    Case("sum", (_BIG,), (1,)),
    Case("sum", (_BIG,), (0,)),
    Case("softmax", (_ROWS,)),
    Case("layer_norm", (_ROWS, (1024,), (1024,))),
    matmul(4096, 4096, 4096),
    matmul(4096, 4096, 4096, "float16"),
    matmul(128, 384, 1536),
    matmul(1, 8192, 8192),
    matmul(64, 65536, 64),
    matmul(25, 2048, 32),
    Case("conv", ((1, 2048, 5, 5), (32, 2048, 1, 1))),
    Case("conv", ((16, 128, 56, 56), (128, 128, 3, 3))),
]

_SQUARE = (4096, 4096)
_MILLION = (1_000_000,)
CPU_CASES = [
    transpose((1024, 1024)),
    transpose(_SQUARE),
    transpose((4095, 4097)),
    transpose(_BIG, dtype="uint8"),
    transpose(_SQUARE, dtype="float16"),
    transpose((16, 64, 112, 112), (0, 2, 3, 1)),
    transpose((16, 512, 512, 3), (0, 3, 1, 2)),
    transpose((16, 512, 512, 3), (0, 3, 1, 2), "uint8"),
    transpose((16, 1024, 16, 64), (0, 2, 1, 3)),
    transpose((256, 256, 256), (2, 0, 1)),
    transpose((16,) * 6, (5, 4, 3, 2, 1, 0)),
    Case("add", (_SQUARE,)),
    Case("add", (_SQUARE, (4096,))),
    Case("sum", (_SQUARE,), (0,)),
    Case("sum", (_SQUARE,), (1,)),
    matmul(2048, 2048, 2048),
    matmul(25, 2048, 32),
    matmul(64, 65536, 64),
    Case("sort", (_MILLION,)),
    Case("unique", (_MILLION,)),
    Case("take", (_MILLION, _MILLION)),
    Case("argmax", (_MILLION,)),
]


def _random_shape(rng: random.Random, rank: int, elements: int) -> Shape:
    """Between one and two times that many elements, shared unevenly between the axes."""
    while True:
        shares = [rng.uniform(0.15, 1) for _ in range(rank)]
        shape = tuple(max(2, math.ceil(elements ** (share / sum(shares)))) for share in shares)
        if math.prod(shape) < 2 * elements:
            return shape


def _size(rng: random.Random, low: int, high: int) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def sweep(count: int, tensor_bytes: int, seed: int = 0) -> Iterator[Case]:
    """`count` transposes, and a quarter as many of each other kind."""
    rng = random.Random(seed)
    for i in range(count):
        rank = 2 + i % 7
        dtype = ("uint8", "float16", "float32", "int64")[i % 4]
        axes = list(range(rank))
        while axes == sorted(axes):
            rng.shuffle(axes)
        yield transpose(
            _random_shape(rng, rank, tensor_bytes // np.dtype(dtype).itemsize), tuple(axes), dtype
        )
    for _ in range(count // 4):
        shape = _random_shape(rng, rng.randint(2, 5), tensor_bytes // 4)
        some = tuple(sorted(rng.sample(range(len(shape)), rng.randint(1, len(shape) - 1))))
        yield Case(
            "add", (shape, tuple(1 if axis in some else size for axis, size in enumerate(shape)))
        )
        yield Case("sum", (shape,), some)
        yield matmul(_size(rng, 16, 4096), _size(rng, 64, 4096), _size(rng, 16, 4096))
        channels, side, window = _size(rng, 8, 256), _size(rng, 7, 80), rng.choice((1, 3, 3, 5))
        yield Case(
            "conv",
            (
                (_size(rng, 1, 8), channels, side, side),
                (_size(rng, 16, 256), channels, window, window),
            ),
        )
