"""A slice of the differential cases on each device. `python -m differential` runs any number."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from devices import OPTIONS, THOROUGH, leave_to_thorough, open_device
from differential import cases, elementwise, judging
from differential.draws import Draws
from differential.networks import Network

import tilewright as tw
from tilewright import _native

# On a software GPU, which takes long to compile the kernels of each case, and on hardware.
COUNTS = {"operators": (25, 3000), "variations": (20, 2000), "networks": (4, 1000)}
COUNTS |= {"resized-operators": (6, 1500), "resized-networks": (1, 400)}


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("sort", COUNTS)
def test_cases(sort, name):
    device = open_device(name)
    first = 10_000 * list(OPTIONS).index(name)
    leave_to_thorough(device.software and "-" in name and "networks" in sort)
    count = COUNTS[sort][0] if device.software else COUNTS[sort][1] // (1 if THOROUGH else 3)
    for seed in range(first, first + count):
        assert cases.check(sort, seed, device) is None


@pytest.mark.parametrize("lanes", [4, 16])
def test_cases_on_other_sizes_of_subgroup(lanes):
    if "llvmpipe" not in open_device("webgpu").name:
        pytest.skip("only lavapipe's subgroups can be resized")
    leave_to_thorough(lanes > 4)
    command = [sys.executable, "-m", "differential", "operators", "webgpu", f"{lanes}00000", "10"]
    environment = os.environ | {"LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)}
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True)


def test_a_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setitem(elementwise.ARITHMETIC, "Sub", np.add)
    cpu = open_device("cpu")
    faults = (cases.fault_of(Draws(seed), cpu) or "" for seed in range(2000))
    seed = next(seed for seed, fault in enumerate(faults) if fault.count(" = ") > 3)
    story = cases.check("operators", seed, cpu, 2000)
    assert "Sub(" in story
    assert story.count(" = ") <= 2, story


PASSES = ["norms", "rotations", "maps", "epilogues", "attention", "gains", "siblings"]
PASSES += ["prologues", "packed norms", "statistics", "repeats"]


@pytest.mark.parametrize("name", PASSES)
def test_the_networks_reach_a_pass_and_are_right_with_it_alone_and_without_it(name):
    device, reached = tw.Device("cpu", threads=1), 0

    def plan(network, skipped):
        _native.skip_passes(device._handle, skipped)
        model = tw.Model(network.source(dict.fromkeys(network.outputs)), device)
        model.run(network.feed(2))
        return model.explain()

    try:
        for seed in range(2000):
            network = Network(Draws(seed))
            if any(n.op_type in ("If", "Loop") for n in network.nodes):
                continue
            if plan(network, []) == plan(network, [name]):
                continue
            assert judging.fault_of(Draws(seed), device) is None
            _native.skip_passes(device._handle, [other for other in PASSES if other != name])
            assert judging.fault_of(Draws(seed), device) is None
            if (reached := reached + 1) == 10:
                return
        pytest.fail(f"only {reached} networks reach it")
    finally:
        _native.skip_passes(device._handle, [])
