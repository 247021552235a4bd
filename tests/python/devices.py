"""The devices that tests run on."""

import os

import pytest

import tilewright as tw
from tilewright import _device, _native

THOROUGH = "TILEWRIGHT_THOROUGH" in os.environ
OPTIONS = {
    "cpu": {},
    "webgpu": {},
    "webgpu-baseline": {"disable": ["subgroups", "f16", "timestamps"], "limits": "baseline"},
    "webgpu-cramped": None,  # Artificial limits, which only small tensors keep within.
    "cuda": {},
    "hip": {},
}


def open_device(name):
    kind = name.split("-")[0]
    if kind in tw.missing_devices() and kind != os.environ.get("TILEWRIGHT_REQUIRE"):
        pytest.skip(f"this machine has no {kind}")
    if OPTIONS[name] is None:
        return _device.device_of(_native.cramped_webgpu())
    return tw.Device(kind, **OPTIONS[name])


def leave_to_thorough(is_slow=True):
    if is_slow and not THOROUGH:
        pytest.skip("it is among the thorough tests")
