"""Checks and times the kernel cases: beside the peers, and variant against variant."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

import tilewright as tw

from . import frameworks, onnx_runtime
from .cases import Case, matmul, transpose
from .isolation import reason
from .memory import MIB
from .on_dawn import OnDawn
from .ours import Ours
from .timing import Method, Runner

OURS = "Tilewright"
# It is ranked as a peer, so that our lead over it is what going through ONNX Runtime costs.
PLUGIN = "Our ORT plugin"
DAWN = "Our WGSL on Dawn"


@dataclass
class Row:
    """The microseconds and the spread of each contestant, and why any is absent."""

    name: str
    op: str
    bytes: int = 0
    flops: int = 0
    times: dict[str, tuple[float, float]] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    variant: str = ""


def contest(
    row: Row,
    entrants: dict[str, Callable[[], Runner]],
    is_right: Callable[[str, Runner], bool],
    method: Method,
    strict: bool = True,
) -> Row:
    """A peer that fails or is wrong is absent. If `strict`, our own fault ends the benchmark."""
    runners = {}
    for name, enter in entrants.items():
        try:
            runner = enter()
            runner.prepare()
            runner.seconds(1)
            if name != "memcpy" and not is_right(name, runner):
                raise RuntimeError(f"{name} gives a wrong result for {row.name}")
            runners[name] = runner
        except Exception as error:
            if strict and name.startswith(OURS):
                raise
            row.absent[name] = reason(error)
    row.times = method.time(runners)
    return row


class Kernels:
    def __init__(self, devices: list[tw.Device], method: Method) -> None:
        """Several devices are one GPU through different APIs."""
        self.devices = devices
        self.method = method

    def _contest(
        self, case: Case, entrants: Callable[[list[np.ndarray]], dict[str, Callable[[], Runner]]]
    ) -> Row:
        arrays = frameworks.random_inputs(case)
        expected = frameworks.Expected(case, arrays)
        return contest(
            Row(case.name, case.op, case.bytes, case.flops),
            entrants(arrays),
            lambda _, runner: expected.matches(runner.result()),
            self.method,
        )

    def against_peers(self, case: Case, peers: Iterable[str]) -> Row:
        variants: list[str] = []
        threads = self.devices[0].limits.get("threads", 0)

        def entrants(arrays: list[np.ndarray]) -> dict[str, Callable[[], Runner]]:
            like = np.empty(case.result_shape, case.dtype)
            known: dict[str, Callable[[], Runner]] = {
                "ORT WebGPU": lambda: onnx_runtime.on_webgpu(
                    *onnx_runtime.case_model(case, arrays), like
                ),
                "PyTorch CUDA": lambda: frameworks.pytorch(case, arrays, on_cuda=True),
                "NumPy": lambda: frameworks.numpy(case, arrays),
                "PyTorch": lambda: frameworks.pytorch(case, arrays, on_cuda=False),
                "ORT": lambda: onnx_runtime.on_cpu(
                    *onnx_runtime.case_model(case, arrays), like, threads
                ),
            }
            chosen: dict[str, Callable[[], Runner]] = {}
            for device in self.devices:
                ours = Ours(case, arrays, device)
                variants.append(" + ".join(step[0] for step in ours.variants()))
                chosen[f"{OURS} {device.kind}"] = ours.runner
            if (
                case.op == "matmul"
                and case.dtype == "float16"
                and "webgpu" in (device.kind for device in self.devices)
            ):
                chosen[DAWN] = lambda: OnDawn(tw.matmul, arrays).runner()
            if threads and case.op == "transpose":
                chosen["memcpy"] = lambda: frameworks.memcpy(case.bytes // 2, threads)
            return chosen | {peer: known[peer] for peer in peers}

        row = self._contest(case, entrants)
        row.variant = variants[0]
        return row

    def copy_ceiling(self) -> Row:
        """A plain copy on a GPU, by each API."""
        return self.against_peers(transpose((64 * MIB,), (0,)), ["PyTorch CUDA"])

    def arithmetic_ceiling(self) -> Row:
        """A large float32 product, by us and by the vendor's library."""
        if self.devices[0].kind == "cpu":
            return self.against_peers(matmul(2048, 2048, 2048), ["NumPy"])
        return self.against_peers(matmul(4096, 4096, 4096), ["PyTorch CUDA"])

    def every_variant(self, case: Case, device: tw.Device) -> Row:
        def entrants(arrays: list[np.ndarray]) -> dict[str, Callable[[], Runner]]:
            ours = Ours(case, arrays, device)
            names = max(ours.variants(), key=len, default=[""])
            return {f"{OURS} {name}": lambda name=name: ours.runner(name) for name in names}  # type: ignore[misc]

        return self._contest(case, entrants)

    def technique(self, case: Case, technique: str, forced: str = "", disable: str = "") -> Row:
        """The default, and the same with a variant forced or a feature off."""
        device = self.devices[0]

        def entrants(arrays: list[np.ndarray]) -> dict[str, Callable[[], Runner]]:
            ours = Ours(case, arrays, device)
            other = Ours(case, arrays, tw.Device(device.id, disable=[disable])) if disable else ours
            if forced and not any(
                f"{forced} " in f"{name} " for step in ours.variants() for name in step
            ):
                raise RuntimeError(f"{case.name} has no variant with {forced!r}")
            return {f"{OURS} with": ours.runner, f"{OURS} without": lambda: other.runner(forced)}

        row = self._contest(case, entrants)
        row.variant = technique
        return row
