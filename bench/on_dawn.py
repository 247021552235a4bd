"""Our kernels for matrix units as a contestant. Dawn can enable those, unlike wgpu-native."""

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


class OnDawn:
    """An operation of one launch, whose inputs are `arrays`."""

    def __init__(self, operation: Callable[..., tw.Tensor], arrays: list[NDArray[Any]]) -> None:
        script = Path(__file__).with_name("dawn") / "run.js"
        self._node = subprocess.Popen(
            ["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._folder = tempfile.TemporaryDirectory()
        results: list[tw.Tensor] = []
        self.launches = _native.matrix_launches(
            tw.Device("cpu")._handle,
            lambda: results.append(operation(*arrays)),
            max(self._ask("sides")),
        )
        self._like = np.zeros(results[0].shape, results[0].dtype)
        self._paths = [f"{self._folder.name}/{i}" for i in range(len(arrays) + 1)]
        for path, array in zip(self._paths, [*arrays, self._like], strict=True):
            array.tofile(path)
        self._ask("load", self._paths)
        self._queued = 0

    def _ask(self, request: str, argument: Any = None) -> Any:
        assert self._node.stdin and self._node.stdout
        print(json.dumps([request, argument]), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline() or '{"error": "Dawn did not start"}')
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply.get("value")

    def _start(self) -> None:
        self._queued += 1

    def _wait(self) -> None:
        self._ask("run", self._queued)
        self._queued = 0

    def _result(self) -> NDArray[Any]:
        self._ask("read", f"{self._folder.name}/result")
        return np.fromfile(
            f"{self._folder.name}/result", self._like.dtype, self._like.size
        ).reshape(self._like.shape)

    def runner(self, variant: str = "") -> Runner:
        launch = self.launches[variant or next(iter(self.launches))]
        return Runner(
            self._start, self._result, self._wait, prepare=lambda: self._ask("use", launch)
        )
