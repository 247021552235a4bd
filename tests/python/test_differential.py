"""A slice of the differential cases on each device. `python -m differential` runs any number."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from devices import OPTIONS, open_device
from differential import cases, elementwise
from differential.draws import Draws

# A software GPU takes long to compile the kernels of each case.
ON_SOFTWARE, ON_HARDWARE = 60, 3000


@pytest.mark.parametrize("name", OPTIONS)
def test_cases(name):
    device = open_device(name)
    first = 10_000 * list(OPTIONS).index(name)
    for seed in range(first, first + (ON_SOFTWARE if device.software else ON_HARDWARE)):
        assert cases.check(seed, device) is None


@pytest.mark.parametrize("lanes", [4, 16])
def test_cases_on_other_sizes_of_subgroup(lanes):
    if "llvmpipe" not in open_device("webgpu").name:
        pytest.skip("only lavapipe's subgroups can be resized")
    command = [sys.executable, "-m", "differential", "webgpu", f"{lanes}00000", "25"]
    environment = os.environ | {"LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)}
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True)


def test_a_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setitem(elementwise.ARITHMETIC, "Sub", np.add)
    cpu = open_device("cpu")
    faults = (cases.fault_of(Draws(seed), cpu) or "" for seed in range(2000))
    seed = next(seed for seed, fault in enumerate(faults) if fault.count(" = ") > 3)
    story = cases.check(seed, cpu, 2000)
    assert "Sub(" in story
    assert story.count(" = ") <= 2, story
