"""The section on whole models. Each measurement has a process, and its failure is a cell's."""

import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import tilewright as tw

from . import generation, latency, loading, workloads
from .isolation import isolated
from .kernels import OURS, PLUGIN
from .report import Figures, Sheet
from .timing import Method
from .workloads import NETWORKS, SENTENCES, Workload

MEASURES = ["device", "host", "node", "decoding", "sentences", "load"]
_SETTLING_SECONDS = 1.5
_ERROR = "the worst error, in millionths of the largest result"
# The others would take minutes there.
_ON_CPU = [*workloads.FIVE, "LSTM", "GRU", SENTENCES]
_ON_CPU += [name for name in workloads.NETWORKS if name.endswith("int8") and "8x" not in name]
_ON_CPU += workloads.DECODERS
_LATENCIES = {
    "device": "latency with data on the device, microseconds",
    "host": "latency with host arrays in and out, microseconds",
    "node": "latency of the JavaScript package in Node, microseconds",
}

Tables = Iterator[tuple[str, Figures]]


class Models:
    def __init__(self, devices: list[tw.Device], method: Method, peers: bool) -> None:
        self._devices = {f"{OURS} {device.kind}": device.id for device in devices}
        self._threads = devices[0].limits.get("threads", 0)
        is_webgpu = any(device.kind == "webgpu" for device in devices)
        self._method = replace(method, settling=_SETTLING_SECONDS) if is_webgpu else method
        self._peers = peers

    def _latency(self, workload: Workload, measures: list[str]) -> Tables:
        call = partial(latency.measure, workload, measures, list(self._devices.values()))
        try:
            rows, errors = isolated(partial(call, self._method, self._peers))
        except RuntimeError as error:
            lost = dict.fromkeys(self._devices, f"the whole row failed: {error}")
            yield from ((_LATENCIES[x], Figures(workload.name, absent=lost)) for x in measures)
            return
        for measure, row in zip(measures, rows, strict=True):
            values = {name: value for name, (value, _) in row.times.items()}
            spreads = {name: spread for name, (_, spread) in row.times.items()}
            yield _LATENCIES[measure], Figures(row.name, values, spreads, row.absent)
        yield _ERROR, Figures(workload.name, {name: 1e6 * x for name, x in errors.items()})

    def _open_sizes(self, workload: Workload) -> Tables:
        loaders: dict[str, generation.Loader] = {
            name: partial(generation.ours, device) for name, device in self._devices.items()
        }
        if self._peers:
            for name, device in self._devices.items():
                loaders[name.replace(OURS, PLUGIN)] = partial(generation.as_plugin, device)
            loaders |= generation.peers(workload, self._threads)
        sheet = Sheet(workload.name)
        for name, load in loaders.items():
            try:
                sheet.add(name, isolated(partial(generation.measure, load, workload)))
            except RuntimeError as error:
                sheet.absent[name] = str(error)
        yield from sheet.rows()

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
        measures = measures or (["device"] if self._threads else MEASURES)
        latencies = [measure for measure in _LATENCIES if measure in measures]

        def is_wanted(name: str) -> bool:
            if name == SENTENCES:
                return "sentences" in measures
            return "load" in measures or (
                bool(latencies) if name in NETWORKS else "decoding" in measures
            )

        names = _ON_CPU if self._threads else workloads.ALL
        prepared = workloads.prepare([x for x in names if re.search(match, x) and is_wanted(x)])
        began = time.monotonic()
        for name, workload in prepared.items():
            print(f"[{time.monotonic() - began:.0f} s] {name}", file=sys.stderr, flush=True)
            if isinstance(workload, str):
                yield "not built", Figures(name, absent={"Building": workload})
                continue
            if name in NETWORKS and latencies:
                yield from self._latency(workload, latencies)
            if workload.series or (workload.decoding and "decoding" in measures):
                yield from self._open_sizes(workload)
            if "load" in measures and not workload.series:
                yield from self._loading(workload)
