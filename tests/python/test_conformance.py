"""The `onnx` package's node tests: each is right, or is refused as `refusals.txt` says."""

from pathlib import Path

import pytest
from conformance import as_array, assert_matches, counts, node_tests, refusals_of
from devices import THOROUGH

import tilewright as tw
from tilewright import _native, backend

# Dawn validates them, in web/test/shaders.test.js.
SHADERS = Path(__file__).parents[2] / "build/shaders/conformance.wgsl"


def run(case, device):
    model = backend.prepare(case.model, device)
    for inputs, outputs in case.data_sets:
        assert_matches(case, model.run([as_array(x) for x in inputs]), outputs)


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


@pytest.mark.at_every_limit
def test_node_tests(device):
    if device.software and not device.features:
        # A software GPU takes minutes to compile them all.
        judge(node_tests()[::16], device)
    elif device.software:
        suite = node_tests()[:: 1 if THOROUGH else 7]
        shaders = _native.shaders(device._handle, lambda: judge(suite, device))
        SHADERS.parent.mkdir(exist_ok=True)
        SHADERS.write_text("\f".join(shaders))
    else:
        judge(node_tests(), device)
