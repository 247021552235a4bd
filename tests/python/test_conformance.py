"""The `onnx` package's node tests: each is right, or is refused as `refusals.txt` says."""

import fnmatch
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import tilewright as tw

TYPES = {*range(1, 8), *range(9, 14), TensorProto.BFLOAT16}
RANDOM = {"Bernoulli", "RandomUniformLike"}
# The device kind, a pattern of names, and words of the error.
REFUSALS = [
    line.split(maxsplit=2)
    for line in Path(__file__).with_name("refusals.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


def counts(case):
    graph = case.model.graph
    return (
        all(v.type.tensor_type.elem_type in TYPES for v in [*graph.input, *graph.output])
        and "training" not in case.name
        and not any(n.domain.endswith((".ml", ".training")) for n in graph.node)
    )


@pytest.fixture(scope="module")
def suite():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    return [case for case in cases if not {n.op_type for n in case.model.graph.node} & RANDOM]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def run(case, device):
    model = tw.Model(case.model.SerializeToString(), device)
    for inputs, outputs in case.data_sets:
        given = zip(model.inputs, map(as_array, inputs), strict=True)
        results = model.run({info.name: value for info, value in given})
        for actual, expected in zip(results.values(), map(as_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual.numpy(), expected)
                continue
            # The suite rounds after every step of a narrow float, and fused steps do not.
            tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 0)
            # Its zeros that come from cancelling terms hold rounding errors of their own.
            scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
            np.testing.assert_allclose(
                actual.numpy().astype(float),
                expected.astype(float),
                max(case.rtol, tolerance),
                max(case.atol, 1e-6 * scale, tolerance),
            )


def test_node_tests(device, suite, record_property):
    if device.software and not device.features:
        suite = suite[::16]  # A software GPU takes minutes to compile them all a second time.
    passed, faults = 0, {}
    for case in suite:
        reasons = [
            words
            for kind, pattern, words in REFUSALS
            if kind in ("all", device.kind) and fnmatch.fnmatch(case.name, pattern)
        ]
        try:
            run(case, device)
            assert not reasons, "it is listed as refused"
            passed += counts(case)
        except tw.Error as error:
            if counts(case) and not any(words in str(error) for words in reasons):
                faults[case.name] = str(error)
        except AssertionError as error:
            faults[case.name] = str(error)
    assert not faults, "\n".join(f"{name}: {fault[:400]}" for name, fault in faults.items())
    total = sum(map(counts, suite))
    record_property("passed", f"{passed} of {total}")
    assert passed >= (0.95 if len(suite) > 1000 else 0.85) * total
