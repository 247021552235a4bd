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


def open_device(name):
    kind = name.split("-")[0]
    if kind in tw.missing_devices() and kind != os.environ.get("TILEWRIGHT_REQUIRE"):
        pytest.skip(f"this machine has no {kind}")
    return tw.Device(kind, **OPTIONS[name])


@pytest.fixture(params=OPTIONS)
def device(request):
    return open_device(request.param)


@pytest.fixture(params=[name for name in OPTIONS if "-" not in name])
def kind(request):
    """One device of each kind, for what optional features and limits do not change."""
    return open_device(request.param)
