"""The WGSL for matrix units, on Dawn."""

import numpy as np
import pytest
from graphs import floats

import tilewright as tw
from bench.on_dawn import OnDawn


@pytest.mark.parametrize(("rows", "depth", "columns"), [(136, 200, 144), (67, 131, 70)])
def test_each_variant_matches_numpy(rows, depth, columns):
    if "webgpu" in tw.missing_devices():
        pytest.skip("this machine has no webgpu")
    a, b = floats(rows, depth).astype(np.float16), floats(depth, columns).astype(np.float16)
    dawn = OnDawn(tw.matmul, [a, b])
    assert dawn.launches
    for variant in dawn.launches:
        runner = dawn.runner(variant)
        runner.prepare()
        runner.seconds(1)
        np.testing.assert_allclose(
            runner.result(), a.astype(np.float64) @ b, rtol=1e-3, atol=1e-3, err_msg=variant
        )
