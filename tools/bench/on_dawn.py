"""Contestants in Node on Dawn: our kernels for matrix units, and the JavaScript package."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright as tw
from tilewright import _native

from .timing import Runner

_WEB = Path(__file__).parents[2] / "web"
# As under wgpu-native. A page cannot turn these checks off.
UNCHECKED = "disable_robustness,disable_workgroup_init"


class _Node:
    """A script in web/bench, which answers "run" and "read"."""

    def __init__(self, script: str, toggles: str) -> None:
        self._node = subprocess.Popen(
            ["node", _WEB / "bench" / script, toggles],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._folder = tempfile.TemporaryDirectory()
        self._queued = 0

    def ask(self, request: str, argument: Any = None) -> Any:
        assert self._node.stdin and self._node.stdout
        print(json.dumps([request, argument]), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline() or '{"error": "Dawn did not start"}')
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply.get("value")

    def store(self, number: int, array: NDArray[Any]) -> str:
        array.tofile(path := f"{self._folder.name}/{number}")
        return path

    def _start(self) -> None:
        self._queued += 1

    def _wait(self) -> None:
        self.ask("run", self._queued)
        self._queued = 0

    def runner(self, like: NDArray[Any], prepare: Callable[[], object] = lambda: None) -> Runner:
        def result() -> NDArray[Any]:
            self.ask("read", path := f"{self._folder.name}/result")
            return np.fromfile(path, like.dtype, like.size).reshape(like.shape)

        return Runner(self._start, result, self._wait, prepare=prepare)


class OnDawn:
    """An operation of one launch, whose inputs are `arrays`. wgpu-native has no matrix units."""

    def __init__(
        self,
        operation: Callable[..., tw.Tensor],
        arrays: list[NDArray[Any]],
        choose: Callable[[list[list[int]]], list[int]] = lambda shapes: shapes[0],
    ) -> None:
        self._node = _Node(
            "matrices.js", f"allow_unsafe_apis,vulkan_enable_f16_on_nvidia,{UNCHECKED}"
        )
        results: list[tw.Tensor] = []
        self.launches = _native.matrix_launches(
            tw.Device("cpu")._handle,
            lambda: results.append(operation(*arrays)),
            choose(self._node.ask("shapes")),
        )
        self._like = np.zeros(results[0].shape, results[0].dtype)
        self._node.ask(
            "load", [self._node.store(*pair) for pair in enumerate([*arrays, self._like])]
        )

    def runner(self, variant: str = "") -> Runner:
        launch = self.launches[variant or next(iter(self.launches))]
        return self._node.runner(self._like, lambda: self._node.ask("use", launch))


def model_runner(
    path: Path, inputs: dict[str, NDArray[Any]], like: NDArray[Any], toggles: str
) -> Runner:
    """With the data on the device. The package must have been built."""
    node = _Node("model.js", toggles)
    files = [
        {"name": name, "file": node.store(i, x), "dtype": x.dtype.name, "shape": x.shape}
        for i, (name, x) in enumerate(inputs.items())
    ]
    node.ask("load", {"path": str(path), "files": files})
    return node.runner(like)
