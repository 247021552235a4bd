"""Times each construct that unrolls or recurses, at a usual size and at ten times the work."""

import argparse
import resource
import time
from functools import partial

import numpy as np
import onnx.parser

import tilewright as tw

from .isolation import isolated

_BODY = "b (int64 i, bool c, {0} v) => (bool d, {0} w)"
# The shape of `x` for a size, the nodes that make `y`, and the two sizes. `n` is the size.
JOBS = {
    "DFT of a prime length": ("1,{n},1", "y = DFT(x)", 2003, 20011),
    "Det of n by n": ("{n},{n}", "y = Det(x)", 100, 215),
    "Loop of n trips": (
        "2048",
        f'y = Loop(n, "", x) <body = {_BODY.format("float[2048]")} '
        "{ w = Add(v, x) d = Identity(c) }>",
        2000,
        20000,
    ),
    "Scan of n rows": (
        "{n},16",
        "y = Scan(x) <num_scan_inputs = 1, body = b (float[16] r) => (float[16] s) {s = Neg(r)}>",
        2000,
        20000,
    ),
    "Loop that appends n tensors": (
        "16",
        f'e = SequenceEmpty() s = Loop(n, "", e) <body = {_BODY.format("seq(float[16])")} '
        "{ k = Cast<to=1>(i) t = Add(x, k) w = SequenceInsert(v, t) d = Identity(c) }> "
        "y = ConcatFromSequence<axis=0>(s)",
        2000,
        20000,
    ),
    "SequenceMap over n": (
        "{n},16",
        "s = SplitToSequence(x) m = SequenceMap(s) <body = b (float[1,16] r) => (float[1,16] t) "
        "{ t = Neg(r) }> y = ConcatFromSequence<axis=0>(m)",
        2000,
        20000,
    ),
    "ScatterElements that adds n updates": (
        "{n}",
        'k = Mul(x, x) i = Cast<to=7>(k) y = ScatterElements<reduction="add">(x, i, x)',
        100_000,
        1_000_000,
    ),
}
_CAP_BYTES, _CAP_SECONDS = 8 * 2**30, 60


def _measure(name: str, size: int, device_name: str) -> tuple[float, float]:
    """Milliseconds from loading to the first result, and the MiB that this adds to the peak."""
    shape, nodes = JOBS[name][0].format(n=size), JOBS[name][1]
    source = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> '
        f"g (float[{shape}] x) => (float[] y) <int64 n = {{{size}}}> {{ {nodes} }}"
    ).SerializeToString()
    x = np.random.default_rng(0).standard_normal([*map(int, shape.split(","))], np.float32)
    device = tw.Device(device_name)
    if device.kind == "cpu":  # A GPU's driver reserves far more addresses than it uses.
        resource.setrlimit(resource.RLIMIT_AS, (_CAP_BYTES, _CAP_BYTES))
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    tw.Model(source, device).run({"x": x})["y"].numpy()
    seconds = time.perf_counter() - began
    return 1e3 * seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.growth", description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| Job | n | To the first result, ms | Host MiB added |\n|---|--:|--:|--:|")
    for name, (_, _, *sizes) in JOBS.items():
        figures = [
            isolated(partial(_measure, name, n, device), fresh=True, seconds=_CAP_SECONDS)
            for n in sizes
        ]
        cells = (
            " / ".join(f"{x:,.0f}" for x in pair) for pair in (sizes, *zip(*figures, strict=True))
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
