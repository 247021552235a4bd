"""No operator takes a type in which nothing outside has judged it."""

import numpy as np
import pytest
from differential.sketch import FLOATS
from differential.variations import EVERY_TYPE, known_cases, outcome, with_type
from graphs import Case, assert_close, floats
from test_control_flow import source_of

import tilewright as tw
from tilewright import _native

OPERATORS = [(domain, op) for domain, _, op, _ in _native.operators()]
# They draw every pair of types in differential/elementwise.py.
CASTS = {"Cast", "CastLike"}
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli"}
RANDOM |= {"Multinomial"}
BY_NUMPY = {"SparseAttention"}  # In test_decoder_operators.py.
MOVING = """g ({0}[2, 3] x, bool go) => ({0}[n, 3] y) <int64 zero = {{0}}, int64 two = {{2}}> {{
    rows = SplitToSequence(x) last = SequenceAt(rows, zero) rest = SequenceErase(rows, zero)
    more = SequenceInsert(rest, last) none = SequenceEmpty() count = SequenceLength(none)
    same = SequenceMap(more) <body = m ({0}[1, 3] r) => ({0}[1, 3] s) {{ s = Identity(r) }}>
    turned = ConcatFromSequence<axis=0>(same)
    maybe = Optional(turned) it = OptionalGetElement(maybe)
    chosen = If(go) <then_branch = t () => ({0}[2, 3] a) {{ a = Identity(it) }},
                     else_branch = e () => ({0}[2, 3] b) {{ b = Identity(x) }}>
    flipped = Scan(chosen) <num_scan_inputs = 1, scan_input_directions = [1],
        body = c ({0}[3] u) => ({0}[3] v) {{ v = Identity(u) }}>
    y = Loop(two, go, flipped) <body =
        l (int64 i, bool c, {0}[k, 3] p) => (bool d, {0}[j, 3] q) {{
        d = Identity(c) pair = SequenceConstruct(p, it)
        q = ConcatFromSequence<axis=0>(pair) }}> }}"""


@pytest.mark.parametrize("key", OPERATORS, ids=[".".join(key).strip(".") for key in OPERATORS])
def test_each_type_that_it_takes_is_judged_right(key):
    cases, cpu = known_cases()[key], tw.Device("cpu")
    is_judged_apart = key[1] in CASTS | RANDOM | BY_NUMPY or f" {key[1]}" in MOVING
    assert cases or is_judged_apart, "it has no known case"
    for dtype in [] if key[1] in CASTS else EVERY_TYPE:
        outcomes = {}
        for case in cases[:: -(-len(cases) // 6) or 1]:
            for variable in case.groups():
                if varied := with_type(case, variable, dtype):
                    outcomes.setdefault(variable, set()).add(found := outcome(varied, cpu))
                    assert found != "wrong", str(varied)
        for variable, found in outcomes.items():
            assert "right" in found or "unjudged" not in found, f"{variable} is {dtype}"


@pytest.mark.parametrize("dtype", EVERY_TYPE, ids=str)
def test_sequences_and_control_flow_move_every_type(dtype):
    x = (floats(2, 3) * 3).astype(int).astype(dtype)
    name = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    y = tw.Model(source_of(MOVING.format(name)), "cpu").run({"x": x, "go": np.array(True)})["y"]
    assert_close(y, x[[0, 1, 1, 0, 1, 0]], 0)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_random_numbers_have_their_moments_in_every_float(dtype):
    like = np.full(40000, 0.25, dtype)
    made = {
        "shape": [40000],
        "dtype": {"float32": 1, "float16": 10, "float64": 11}.get(dtype.name, 16),
    }
    for case, mean, variance in [
        (Case("RandomNormal", mean=1.0, scale=2.0, **made), 1, 4),
        (Case("RandomNormalLike", like), 0, 1),
        (Case("RandomUniform", low=-1.0, high=2.0, **made), 0.5, 0.75),
        (Case("RandomUniformLike", like), 0.5, 1 / 12),
        (Case("Bernoulli", like), 0.25, 0.1875),
        (
            Case("Multinomial", np.log([[0.25, 0.75]]).astype(dtype), sample_size=40000),
            0.75,
            0.1875,
        ),
    ]:
        y = tw.Model(case.source(), "cpu").run(case.inputs)["y0"].numpy().astype(float)
        np.testing.assert_allclose(
            [y.mean(), y.var()], [mean, variance], 0.05, 0.04, err_msg=case.op
        )
