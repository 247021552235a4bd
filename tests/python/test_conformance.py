"""The `onnx` package's node tests: each is refused, or gives the right result."""

import warnings

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import tilewright as tw


@pytest.fixture(scope="module")
def suite():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def test_node_tests(device, suite):
    passed, faults = 0, {}
    for case in suite:
        try:
            model = tw.Model(case.model.SerializeToString(), device)
        except tw.Error as error:
            assert "the model cannot run" in str(error), case.name
            continue
        # The longest ones spell out an operator, and a software GPU takes long to compile them.
        if device.software and case.name.endswith(("_expanded", "_ver18")):
            continue
        inputs, outputs = case.data_sets[0]
        try:
            results = model.run(
                {
                    info.name: as_array(value)
                    for info, value in zip(model.inputs, inputs, strict=True)
                }
            )
            for actual, expected in zip(results.values(), map(as_array, outputs), strict=True):
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                # The suite rounds after every step of a narrow float, and fused steps do not.
                tolerance = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 0)
                np.testing.assert_allclose(
                    actual.numpy().astype(float),
                    expected.astype(float),
                    max(case.rtol, tolerance),
                    max(case.atol, 1e-6, tolerance),
                )
            passed += 1
        except (tw.Error, AssertionError) as error:
            # An integer to a float's power needs float64, which shows only at the first run.
            if not ("pow_types_int" in case.name and "has no float64" in str(error)):
                faults[case.name] = str(error)[:300]
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
    assert passed > 300
