"""The `onnx` package's node tests, and those of them that `refusals.txt` lists."""

import fnmatch
import functools
import warnings
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

TYPES = {*range(1, 8), *range(9, 14), TensorProto.BFLOAT16}
RANDOM = {"Bernoulli", "RandomUniformLike"}
# See test_agreement.py, on the overhang of ceil mode.
MISTAKEN = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The device kind, a pattern of names, and words of the error.
REFUSALS = [
    line.split(maxsplit=2)
    for line in Path(__file__).with_name("refusals.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


@functools.cache
def node_tests():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    return [
        case
        for case in cases
        if case.name != MISTAKEN and not {n.op_type for n in case.model.graph.node} & RANDOM
    ]


def counts(case):
    graph = case.model.graph
    return (
        all(v.type.tensor_type.elem_type in TYPES for v in [*graph.input, *graph.output])
        and "training" not in case.name
        and not any(n.domain.endswith((".ml", ".training")) for n in graph.node)
    )


def refusals_of(case, device_kind):
    kinds = [device_kind] if "_expanded" in case.name else [device_kind, "all"]
    return [
        words
        for kind, pattern, words in REFUSALS
        if kind in kinds and fnmatch.fnmatch(case.name, pattern)
    ]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def assert_matches(case, results, outputs):
    for actual, expected in zip(results, map(as_array, outputs), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
            continue
        # The suite rounds after every step of a narrow float, and fused steps do not.
        tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 0)
        # Its zeros that come from cancelling terms hold rounding errors of their own.
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
        np.testing.assert_allclose(
            actual.astype(float),
            expected.astype(float),
            max(case.rtol, tolerance),
            max(case.atol, 1e-6 * scale, tolerance),
        )
