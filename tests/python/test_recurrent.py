"""LSTM, GRU and RNN by each kernel, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import Case, build, check_every_variant, each, floats, primitives
from test_open_sizes import run_all

import tilewright as tw

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(op, units, steps=5, batch=3, ways=2, lengths=None, peepholes=False, **attributes):
    rows, states = GATES[op] * units, 1 + (op == "LSTM")
    weights = floats(ways, rows, 6) / 2, floats(ways, rows, units) / units**0.5
    return Case(
        op,
        floats(steps, batch, 6),
        *weights,
        floats(ways, 2 * rows),
        lengths and np.int32(lengths),
        *floats(states, ways, batch, units),
        *floats(int(peepholes), ways, 3 * units),
        outputs=1 + states,
        hidden_size=units,
        **{"direction": "bidirectional" if ways == 2 else "forward"} | attributes,
    )


CASES = [
    layer("LSTM", 16),
    layer("LSTM", 7, lengths=[5, 1, 3], peepholes=True, clip=1.5),
    layer("LSTM", 300, steps=3, batch=5, ways=1, direction="reverse"),
    layer("GRU", 20, linear_before_reset=1, lengths=[2, 5, 4]),
    layer("GRU", 9, activations=["Sigmoid", "Tanh", "HardSigmoid", "Softsign"]),
    layer("RNN", 33, batch=1, activations=["Relu", "Tanh"]),
]


@each(CASES)
def test_every_variant(kind, case):
    check_every_variant(kind, case.source(), case.inputs, 2e-5, at_most=3)


@pytest.mark.parametrize("op", GATES)
def test_the_steps_are_one_primitive_in_one_plan(kind, op):
    case = layer(op, 16, steps=500)
    model = tw.Model(case.source(), kind)
    assert primitives(model).count("recurrent") == 1
    assert len(primitives(model)) <= 8
    source = build(case.nodes, case.inputs, case.constants, open_axes=True, **case.options)
    feeds = [{"a0": floats(steps, 3, 6)} for steps in (50, 51, 7, 200)]
    assert run_all(source, tw.Model(source, kind), feeds)["plans"] == 1
