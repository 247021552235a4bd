"""PyTorch, NumPy and memcpy as contestants. PyTorch also makes the data and the answers."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .cases import Case
from .timing import Runner

HAS_CUDA: bool = torch.cuda.is_available()
_FASTEST = "cuda" if HAS_CUDA else "cpu"
_SEARCHES = ("sort", "unique", "take", "argmax")
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
torch.set_grad_enabled(False)


def random_inputs(case: Case) -> list[NDArray[Any]]:
    torch.manual_seed(0)
    arrays = []
    for shape in case.shapes:
        values = torch.rand(shape, device=_FASTEST)
        values = values * 2 - 1 if case.dtype.startswith("float") else values * 255
        arrays.append(np.empty(shape, case.dtype))
        torch.from_numpy(arrays[-1]).copy_(values.to(getattr(torch, case.dtype)))
    if case.op == "take":
        arrays[1] = torch.randint(arrays[0].size, case.shapes[1]).numpy()
    return arrays


def _torch_operation(case: Case, inputs: list[Any]) -> Callable[[], Any]:
    x = inputs[0]
    out = torch.zeros(case.result_shape, dtype=x.dtype, device=x.device)

    def regions() -> Any:
        for i, (begin, size) in enumerate(zip(*case.regions, strict=True)):
            region = x[i][tuple(slice(b, b + n) for b, n in zip(begin, size, strict=True))].permute(
                case.axes
            )
            out[i][tuple(map(slice, region.shape))].copy_(region)
        return out

    operations: dict[str, Callable[[], Any]] = {
        "regions": regions,
        "transpose": lambda: out.copy_(x.permute(case.axes)),
        "add": lambda: torch.add(x, inputs[1] if len(inputs) > 1 else 1.5, out=out),
        "sum": lambda: torch.sum(x, case.axes, out=out),
        "softmax": lambda: torch.softmax(x, -1),
        "layer_norm": lambda: torch.nn.functional.layer_norm(x, x.shape[-1:], *inputs[1:]),
        "matmul": lambda: torch.matmul(x, inputs[1], out=out),
        "conv": lambda: torch.nn.functional.conv2d(x, inputs[1], padding=case.padding),
        "sort": lambda: torch.sort(x).values,
        "unique": lambda: torch.unique(x),
        "take": lambda: torch.take(x, inputs[1], out=out),
        "argmax": lambda: torch.argmax(x),
    }
    return operations[case.op]


class Expected:
    """A case's result from PyTorch, with sums in float64."""

    def __init__(self, case: Case, arrays: list[NDArray[Any]]) -> None:
        inputs = [torch.from_numpy(array).to(_FASTEST) for array in arrays]
        self._is_exact = case.op in ("transpose", "regions", "add", *_SEARCHES)
        self._value = _torch_operation(
            case, inputs if self._is_exact else [x.double() for x in inputs]
        )()
        # Some peers add f16 in f16.
        self._tolerance = 3e-2 if case.dtype == "float16" else 1e-4
        # A sum of random terms may be far smaller than the partial sums that were rounded.
        self._least_scale = (
            (arrays[0].size / self._value.numel()) ** 0.5 * 10 if case.op == "sum" else 0
        )

    def matches(self, result: NDArray[Any]) -> bool:
        actual = torch.from_numpy(result).to(_FASTEST)
        if self._is_exact:
            return bool(torch.equal(actual, self._value))
        return bool(
            (actual - self._value).abs().max()
            <= self._tolerance * max(self._value.abs().max(), self._least_scale)
        )


def torch_runner(operation: Callable[[], Any], on_cuda: bool, repeats: int = 8) -> Runner:
    """On CUDA, several runs are replayed from one graph."""
    for _ in range(3 if on_cuda else 1):
        result = operation()
    if not on_cuda:
        return Runner(operation, result.numpy)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            result = operation()
    # The graph does not keep its tensors alive, and the operation does.
    return Runner(
        graph.replay, lambda: (operation, result.cpu().numpy())[1], torch.cuda.synchronize, repeats
    )


def pytorch(case: Case, arrays: list[NDArray[Any]], on_cuda: bool) -> Runner:
    if on_cuda and not HAS_CUDA:
        raise RuntimeError("PyTorch has no CUDA device")
    return torch_runner(
        _torch_operation(
            case, [torch.from_numpy(array).to("cuda" if on_cuda else "cpu") for array in arrays]
        ),
        on_cuda,
    )


def numpy(case: Case, arrays: list[NDArray[Any]]) -> Runner:
    if case.op in _SEARCHES:
        # These have no `out`, or are slower with one.
        search = partial(getattr(np, case.op), *arrays)
        return Runner(search, lambda: np.asarray(search()))
    out = np.empty(case.result_shape, case.dtype)
    operations: dict[str, Callable[[], object]] = {
        "transpose": lambda: np.copyto(out, arrays[0].transpose(case.axes)),
        "add": lambda: np.add(arrays[0], arrays[1] if len(arrays) > 1 else 1.5, out=out),
        "sum": lambda: np.sum(arrays[0], case.axes, out=out),
        "matmul": lambda: np.matmul(arrays[0], arrays[1], out=out),
    }
    if case.op not in operations:
        raise RuntimeError(f"NumPy has no {case.op}")
    return Runner(operations[case.op], lambda: out)


def memcpy(size: int, threads: int) -> Runner:
    """Copies `size` bytes. Each thread has a core and an equal part, and copies it repeatedly."""
    repeats = 4
    source, target = np.ones(size, np.uint8), np.empty(size, np.uint8)
    pool = ThreadPoolExecutor(threads)

    def copy_part(core: int, to: NDArray[Any], part: NDArray[Any]) -> None:
        os.sched_setaffinity(0, {core})
        for _ in range(repeats):
            np.copyto(to, part)

    work = os.sched_getaffinity(0), np.array_split(target, threads), np.array_split(source, threads)
    return Runner(lambda: list(pool.map(copy_part, *work)), lambda: target, repeats=repeats)
