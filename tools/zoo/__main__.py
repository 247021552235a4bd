"""Compares each model on each device with ONNX Runtime's CPU result."""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import tilewright as tw

from . import files
from .decoding import Run
from .trials import TRIALS, error, onnx_runtime

_CALIBRATION = "ort"


def _load(device: str, file: Path) -> Run:
    if device == _CALIBRATION:
        return onnx_runtime(file, optimised=True)
    return tw.Model(file, device).run


def _compare(name: str, device: str, random: bool) -> bool:
    began = time.perf_counter()
    tolerance = TRIALS[name].random_tolerance if random else TRIALS[name].tolerance
    try:
        measured = error(name, partial(_load, device), random)
        passed, detail = measured <= tolerance, f"error {measured:.1e}, allowed {tolerance:.0e}"
    except Exception as failure:
        passed, detail = False, " ".join(f"{type(failure).__name__}: {failure}".split())[:400]
    verdict, seconds = "pass" if passed else "FAIL", time.perf_counter() - began
    print(f"{name:17}{device:9} {verdict} {seconds:4.0f} s  {detail}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser("python -m zoo", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(TRIALS)}; all by default")
    add(
        "--device",
        action="append",
        help=f"may be repeated; all by default; {_CALIBRATION} is ONNX Runtime, optimised",
    )
    add("--random", action="store_true", help="use seeded random weights")
    add("--skeletons", action="store_true", help="only make the files that --random needs offline")
    options = parser.parse_args()
    if unknown := set(options.names) - set(TRIALS):
        parser.error(f"unknown model {min(unknown)}")
    if options.skeletons:
        print(*map(files.skeleton, files.DOWNLOADED), sep="\n")
        return
    devices = options.device or [device.id for device in tw.devices()]
    names = options.names or TRIALS
    passes = [_compare(name, device, options.random) for name in names for device in devices]
    sys.exit(not all(passes))


if __name__ == "__main__":
    main()
