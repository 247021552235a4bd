import os

import pytest

import tilewright as tw

OPTIONS = {
    "cpu": {},
    "webgpu": {},
    "webgpu-baseline": {"disable": ["subgroups", "f16", "timestamps"], "limits": "baseline"},
    "cuda": {},
    "hip": {},
}


@pytest.fixture(params=OPTIONS)
def device(request):
    kind = request.param.split("-")[0]
    if kind in tw.missing_devices() and kind != os.environ.get("TILEWRIGHT_REQUIRE"):
        pytest.skip(f"this machine has no {kind}")
    return tw.Device(kind, **OPTIONS[request.param])
