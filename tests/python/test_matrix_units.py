"""The WGSL for matrix units, on Dawn."""

import os

import numpy as np
import pytest
from graphs import floats

import tilewright as tw
from bench.on_dawn import OnDawn


@pytest.mark.parametrize(("rows", "depth", "columns"), [(136, 200, 144), (67, 131, 70)])
def test_each_variant_matches_numpy(rows, depth, columns):
    a, b = floats(rows, depth).astype(np.float16), floats(depth, columns).astype(np.float16)
    try:
        dawn = OnDawn(tw.matmul, [a, b])
    except (RuntimeError, BrokenPipeError) as error:
        if os.environ.get("TILEWRIGHT_REQUIRE") == "webgpu":
            raise
        pytest.skip(f"Dawn has no adapter with matrix units: {error}")
    assert dawn.launches
    # A software GPU takes minutes to compile the longest.
    variants = sorted(dawn.launches, key=lambda variant: len(dawn.launches[variant][0]))
    for variant in variants if "TILEWRIGHT_THOROUGH" in os.environ else variants[:1]:
        runner = dawn.runner(variant)
        runner.prepare()
        runner.seconds(1)
        np.testing.assert_allclose(
            runner.result(), a.astype(np.float64) @ b, rtol=1e-3, atol=1e-3, err_msg=variant
        )
