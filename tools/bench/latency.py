"""Times single runs of a model."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import tilewright as tw
from zoo import trials

from . import on_dawn, onnx_runtime, plugin, torch_models
from .kernels import OURS, PLUGIN, Row, contest
from .timing import Method, Runner
from .workloads import Workload

Entrants = dict[str, Callable[[], Runner]]


def _on_device(model: tw.Model, workload: Workload) -> Runner:
    tensors = {name: tw.asarray(array, model.device) for name, array in workload.inputs.items()}
    start, output = partial(model.run, tensors), model.outputs[0].name
    return Runner(start, lambda: start()[output].numpy(), model.device.synchronize)


def _blocking(run: Callable[[], Any]) -> Runner:
    return Runner(run, run)


def _from_host(model: tw.Model, workload: Workload) -> Runner:
    output = model.outputs[0].name
    return _blocking(lambda: model.run(workload.inputs)[output].numpy())


def _as_plugin(device: tw.Device, workload: Workload, measure: str) -> Runner:
    if measure == "device":
        return plugin.bound(workload.path, workload.inputs, workload.expected, device)
    session = plugin.session(workload.path, device)
    first = [session.get_outputs()[0].name]
    return _blocking(lambda: session.run(first, workload.inputs)[0])


def _peers(workload: Workload, measure: str, threads: int) -> Entrants:
    path, inputs, like = workload.path, workload.inputs, workload.expected
    if threads:
        return {"ORT": partial(onnx_runtime.on_cpu, path, inputs, like, threads)}
    if measure == "device":
        peers: Entrants = {"ORT WebGPU": partial(onnx_runtime.on_webgpu, path, inputs, like)}
        if workload.name in torch_models.NAMES:
            peers["PyTorch CUDA"] = partial(torch_models.runner, workload)
        return peers

    def plain() -> Runner:
        session = onnx_runtime.webgpu_session(path, capture=False, cpu_nodes=True, fixed=inputs)
        return _blocking(lambda: session.run(None, inputs)[0])

    def captured() -> Runner:
        return _blocking(partial(onnx_runtime.captured(path, inputs, like).run, inputs))

    return {"ORT WebGPU, plain": plain, "ORT WebGPU, captured": captured}


def measure(
    workload: Workload, measures: list[str], names: list[str], method: Method, peers: bool
) -> tuple[list[Row], dict[str, float]]:
    """A row for each of `measures` ("device", "host" or "node") on the devices `names`, and the
    error of each contestant."""
    devices = [tw.Device(name) for name in names]
    load = functools.cache(lambda index: tw.Model(workload.path, devices[index]))

    def ours(index: int, measure: str) -> Runner:
        return (_from_host if measure == "host" else _on_device)(load(index), workload)

    errors: dict[str, float] = {}

    def is_right(name: str, runner: Runner) -> bool:
        errors[name] = trials.relative_error(runner.result(), workload.expected)
        return errors[name] <= workload.tolerance

    rows = []
    for measure in measures:
        entrants: Entrants = {
            f"{OURS} {device.kind}": partial(ours, index, measure)
            for index, device in enumerate(devices)
        }
        if measure == "node":
            in_node = partial(
                on_dawn.model_runner, workload.path, workload.inputs, workload.expected
            )
            entrants[f"{OURS} Node"] = partial(in_node, "")
            entrants[f"{OURS} Node, unchecked"] = partial(in_node, on_dawn.UNCHECKED)
        elif peers:
            for device in devices:
                entrants[f"{PLUGIN} {device.kind}"] = partial(_as_plugin, device, workload, measure)
            entrants |= _peers(workload, measure, devices[0].limits.get("threads", 0))
        rows.append(contest(Row(workload.name, "model"), entrants, is_right, method, strict=False))
    return rows, errors
