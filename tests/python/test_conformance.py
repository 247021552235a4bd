"""The `onnx` package's node tests: each is right, or is refused as `refusals.txt` says."""

import os
from pathlib import Path

import numpy as np
from conformance import as_array, counts, node_tests, refusals_of

import tilewright as tw
from tilewright import _native, backend

# Dawn validates them, in web/test/shaders.test.js.
SHADERS = Path(__file__).parents[2] / "build/shaders/conformance.wgsl"


def run(case, device):
    model = backend.prepare(case.model, device)
    for inputs, outputs in case.data_sets:
        results = model.run([as_array(x) for x in inputs])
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


def judge(suite, device):
    passed, faults = 0, {}
    for case in suite:
        reasons = refusals_of(case, device.kind)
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
    assert passed >= (0.9 if len(suite) == len(node_tests()) else 0.8) * sum(map(counts, suite))


def test_node_tests(device):
    if device.software and not device.features:
        # A software GPU takes minutes to compile them all.
        judge(node_tests()[::16], device)
    elif device.software:
        suite = node_tests()[:: 1 if "TILEWRIGHT_THOROUGH" in os.environ else 3]
        shaders = _native.shaders(device._handle, lambda: judge(suite, device))
        SHADERS.parent.mkdir(exist_ok=True)
        SHADERS.write_text("\f".join(shaders))
    else:
        judge(node_tests(), device)
