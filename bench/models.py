"""The section on whole models. Each measurement has a process, and its failure is a cell's."""

import os
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import tilewright as tw

from . import generation, latency, loading, workloads
from .isolation import isolated
from .kernels import OURS
from .report import Figures
from .timing import Method
from .workloads import DECODER, Workload

MEASURES = ["device", "host", "node", "decoding", "load"]
_LATENCIES = {
    "device": "latency with data on the device, microseconds",
    "host": "latency with host arrays in and out, microseconds",
    "node": "latency of the JavaScript package in Node, microseconds",
}

Tables = Iterator[tuple[str, Figures]]


def _prepare(name: str, generate: bool) -> Workload | str:
    try:
        return isolated(partial(workloads.prepare, name, generate), seconds=600)
    except RuntimeError as error:
        return str(error)


class Models:
    def __init__(self, devices: list[tw.Device], method: Method, peers: bool) -> None:
        self._devices = {f"{OURS} {device.kind}": device.id for device in devices}
        self._on_cpu = devices[0].kind == "cpu"
        self._method = method
        self._peers = peers

    def _latency(self, workload: Workload, measures: list[str]) -> Tables:
        call = partial(latency.measure, workload, measures, list(self._devices.values()))
        try:
            figures = [
                Figures(
                    row.name,
                    {name: value for name, (value, _) in row.times.items()},
                    {name: spread for name, (_, spread) in row.times.items()},
                    row.absent,
                )
                for row in isolated(partial(call, self._method, self._peers))
            ]
        except RuntimeError as error:
            lost = dict.fromkeys(self._devices, f"the whole row failed: {error}")
            figures = [Figures(workload.name, absent=lost) for _ in measures]
        yield from zip(map(_LATENCIES.__getitem__, measures), figures, strict=True)

    def _decoding(self, workload: Workload) -> Tables:
        loaders = dict(generation.PEERS) if self._peers else {}
        loaders = {name: partial(generation.ours, x) for name, x in self._devices.items()} | loaders
        figures = Figures(workload.name)
        for name, load in loaders.items():
            try:
                figures.values[name] = isolated(partial(generation.tokens_a_second, load, workload))
            except RuntimeError as error:
                figures.absent[name] = str(error)
        yield "decoding, tokens a second", figures

    def _loading(self, workload: Workload) -> Tables:
        tables = {loading.TIME: Figures(workload.name)}
        peers = {"ORT WebGPU": None} if self._peers else {}
        for name, device in {**self._devices, **peers}.items():
            try:
                for title, value in loading.measure(device, workload).items():
                    tables.setdefault(title, Figures(workload.name)).values[name] = value
            except RuntimeError as error:
                tables[loading.TIME].absent[name] = str(error)
        yield from tables.items()

    def measure(self, match: str, measures: list[str] | None) -> Tables:
        """Each row as it is measured, with the title of its table."""
        measures = ["device"] if self._on_cpu else measures or MEASURES
        latencies = [measure for measure in _LATENCIES if measure in measures]
        names = [
            name
            for name in (workloads.FIVE if self._on_cpu else workloads.ALL)
            if re.search(match, name)
            and ("load" in measures or ("decoding" in measures if name == DECODER else latencies))
        ]
        began = time.monotonic()
        # All are built before any is timed, since building takes every core.
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
            prepared = list(pool.map(partial(_prepare, generate="decoding" in measures), names))
        for name, workload in zip(names, prepared, strict=True):
            print(f"[{time.monotonic() - began:.0f} s] {name}", file=sys.stderr, flush=True)
            if isinstance(workload, str):
                yield "not built", Figures(name, absent={"Building": workload})
                continue
            if name != DECODER and latencies:
                yield from self._latency(workload, latencies)
            if name == DECODER and "decoding" in measures:
                yield from self._decoding(workload)
            if "load" in measures:
                yield from self._loading(workload)
