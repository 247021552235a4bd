"""Compiles the primitives that the case table lacks for NVIDIA and AMD, which needs no GPU."""

import multiprocessing

import numpy as np
import pytest
from devices import leave_to_thorough
from graphs import build, floats, integers, ints, node

import tilewright as tw
from tilewright import _native

INPUTS = {
    "x": floats(1, 2, 70, 32),
    "one": floats(1, 2, 1, 32),
    "long": floats(1, 2, 4000, 32),
    "boxes": floats(1, 9, 4),
    "scores": floats(1, 1, 9),
    "places": integers(0, 9, 1, 1, 9),
}
CONSTANTS = {
    "packed": integers(0, 256, 8, 1, 16, dtype=np.uint8),
    "scales": floats(8, 1),
    "axis": np.array(2),
    "most": ints(3),
}
NODES = [
    node("Attention", ["x", "x", "x"], ["tiled"], is_causal=1),
    node("Attention", ["one", "long", "long"], ["single"]),
    node(
        "MatMulNBits",
        ["one", "packed", "scales"],
        ["product"],
        domain="com.microsoft",
        K=32,
        N=8,
        bits=4,
        block_size=32,
    ),
    node("CumSum", ["x", "axis"], ["sums"]),
    node("TopK", ["x", "most"], ["values", "indices"]),
    node("ScatterElements", ["scores", "places", "scores"], ["scattered"], axis=2, reduction="add"),
    node("NonMaxSuppression", ["boxes", "scores", "most"], ["kept"]),
]


def machine_code(source, architecture):
    return _native.machine_code(source, architecture)


@pytest.mark.parametrize(
    ("dialect", "architecture"), [("cuda", "sm_80"), ("hip", "gfx90a"), ("hip", "gfx1100")]
)
def test_kernels_compile(dialect, architecture):
    leave_to_thorough(architecture == "gfx90a")
    source = build(NODES, INPUTS, CONSTANTS, [n.output[0] for n in NODES], opset=23)
    sources = tw.Model(source, "cpu")._handle.emit(dialect, {})
    for primitive in (
        "attention.",
        "attention_single",
        "quantised",
        "scan",
        "sort",
        "scatter",
        "suppress",
    ):
        assert any(primitive in name for name in sources), list(sources)
    # conda-forge's hipRTC and lavapipe have two versions of LLVM, which clash in one process.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        built = pool.starmap(machine_code, [(code, architecture) for code in sources.values()])
    assert all(code.startswith(b"\177ELF") for code in built)
