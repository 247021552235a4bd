"""The benchmark's command line."""

import argparse
import dataclasses
import gc
import importlib.metadata
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import tilewright as tw

from . import browser, cases, models, report
from .cases import Case
from .kernels import Kernels, Row
from .memory import MIB
from .timing import Method

SECTIONS = ("cases", "techniques", "sweep", "variants", "models", "browser")
# Each technique, a case that it serves, and the variant or the feature that does without it.
TECHNIQUES = [
    ("workgroup tile", cases.transpose((8192, 8192)), {"forced": "direct"}),
    ("vectors", Case("add", ((8192, 8192),)), {"forced": "vector=1"}),
    ("subgroups", Case("softmax", ((65536, 1024),)), {"disable": "subgroups"}),
    ("subgroups", Case("layer_norm", ((262144, 128), (128,), (128,))), {"disable": "subgroups"}),
    ("split K", Case("conv", ((1, 2048, 5, 5), (32, 2048, 1, 1))), {"forced": "unsplit"}),
    ("split K", cases.matmul(64, 65536, 64), {"forced": "unsplit"}),
]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./tw bench", description="Times Tilewright beside its peers, after checking every result."
    )
    add = parser.add_argument
    add(
        "sections",
        nargs="*",
        metavar="SECTION",
        help="of cases, techniques and sweep (the default), variants, models and browser",
    )
    add(
        "--device",
        action="append",
        help="auto by default; repeat it to time one GPU through several APIs",
    )
    add("--match", default="", metavar="REGEX", help="only the rows whose names match")
    add(
        "--measure",
        action="append",
        choices=models.MEASURES,
        help="what to measure of the models; may be repeated; "
        "by default all on a GPU, and device on the CPU",
    )
    add("--sweep", type=int, default=28, metavar="N", help="the number of random transposes")
    add("--seed", type=int, default=0, help="of the sweep")
    add("--seconds", type=float, default=0.1, help="the length of a batch")
    add("--rounds", type=int, default=5, help="the batches of each contestant")
    add("--contestant", default="", metavar="REGEX", help="in the browser, only those that match")
    add("--software", action="store_true", help="let the browser take its software adapter")
    add("--no-peers", action="store_true")
    add(
        "--output",
        type=Path,
        default=Path("build/bench"),
        metavar="DIR",
        help="for results.json, results.md and chart.svg",
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {min(unknown)}")
    return options


def versions() -> dict[str, str]:
    """Those that an import finds, where several are installed."""
    wanted = {"numpy", "torch", "onnxruntime", "onnxruntime-ep-webgpu"}
    installed = {d.name.replace("_", "-") for d in importlib.metadata.distributions()}
    return {name: importlib.metadata.version(name) for name in sorted(wanted & installed)}


def plan(options: argparse.Namespace, kernels: Kernels) -> list[tuple[str, str, Callable[[], Row]]]:
    """The section, the name and the measurement of each row."""
    on_cpu = kernels.devices[0].kind == "cpu"
    named = cases.CPU_CASES if on_cpu else cases.GPU_CASES
    peers = ["NumPy", "PyTorch", "ORT"] if on_cpu else ["ORT WebGPU", "PyTorch CUDA"]
    if options.no_peers:
        peers = []
    sweep = cases.sweep(options.sweep, (32 if on_cpu else 128) * MIB, options.seed)
    work: list[tuple[str, str, Callable[[], Row]]] = []
    work += [("cases", case.name, partial(kernels.against_peers, case, peers)) for case in named]
    work += [
        ("techniques", case.name, partial(kernels.technique, case, name, **how))
        for name, case, how in TECHNIQUES
        if not on_cpu
    ]
    work += [("sweep", case.name, partial(kernels.against_peers, case, peers)) for case in sweep]
    work += [
        ("variants", case.name, partial(kernels.every_variant, case, device))
        for case in named
        for device in kernels.devices
    ]
    sections = options.sections or ["cases", "techniques", "sweep"]
    return [item for item in work if item[0] in sections and re.search(options.match, item[1])]


def measure_ceilings(results: report.Results, kernels: Kernels) -> None:
    if kernels.devices[0].kind != "cpu":
        copy = kernels.copy_ceiling()
        results.copy_gb_per_s = copy.bytes / min(time for time, _ in copy.times.values()) / 1e3
    product = kernels.arithmetic_ceiling()
    results.gflop_per_s = product.flops / min(time for time, _ in product.times.values()) / 1e3


def save(results: report.Results, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(dataclasses.asdict(results), indent=1))
    (folder / "results.md").write_text(report.markdown(results), encoding="utf-8")


def main() -> None:
    options = parse()
    devices = [tw.Device(name) for name in options.device or ["auto"]]
    threads = devices[0].limits.get("threads")
    if threads:
        torch.set_num_threads(threads)
    # Idle threads of a peer spin for a while, and would take cores from the next contestant.
    kernels = Kernels(
        devices,
        Method(options.seconds, options.rounds, 0.15 if threads and not options.no_peers else 0),
    )
    results = report.Results(
        devices[0].name + (f", {threads} threads" if threads else ""), versions()
    )
    options.output.mkdir(parents=True, exist_ok=True)
    work = plan(options, kernels)
    if work:
        measure_ceilings(results, kernels)
    for number, (section, name, measure) in enumerate(work, 1):
        print(f"[{number}/{len(work)}] {name}", file=sys.stderr, flush=True)
        # Freeing the last case's tensors would otherwise fall inside a timed batch.
        gc.collect()
        row = measure()
        for contestant in row.times:
            if results.is_impossible(row, contestant):
                sys.exit(f"{contestant} is far above a ceiling on {name}, so its timing is broken")
        results.sections.setdefault(section, []).append(row)
        save(results, options.output)
    if "models" in options.sections:
        section_of_models = models.Models(devices, kernels.method, not options.no_peers)
        for title, figures in section_of_models.measure(options.match, options.measure):
            results.models.setdefault(title, []).append(figures)
            save(results, options.output)
    if "browser" in options.sections:
        in_browser = browser.Browser(
            kernels.method, not options.no_peers, options.contestant, options.software
        )
        results.hardware += f"; {in_browser.hardware}"
        results.versions |= browser.versions()
        for title, figures in in_browser.measure(options.match):
            results.models.setdefault(title, []).append(figures)
            save(results, options.output)

    print(report.markdown(results))
    if "cases" in results.sections:
        from . import chart

        chart.draw(results.sections["cases"], results.hardware, options.output / "chart.svg")


main()
