"""Jobs that a recursive, exponential or quadratic method would not finish."""

import numpy as np
import pytest
from devices import leave_to_thorough
from graphs import Case, assert_close, check, floats, integers, node
from test_control_flow import source_of

import tilewright as tw


def test_a_long_loop_over_constants(kind):
    source = source_of("""g (float[2048] x) => (float[2048] y) <int64 n = {10000},
        int64[1] size = {2048}> {
        start = ConstantOfShape<value = float[1] {3}>(size) dense = Abs(start)
        half = Constant<value = float {0.5}>() step = Mul(dense, half)
        end = Loop(n, "", dense) <body = b (int64 i, bool c, float[2048] a) =>
            (bool d, float[2048] next) { next = Add(a, step) d = Identity(c) }>
        y = Add(x, end) }""")
    x = np.arange(2048, dtype=np.float32)
    assert_close(tw.Model(source, kind).run({"x": x})["y"], x + 15003, 0)


def test_a_constant_that_is_read_twice_at_every_step(kind):
    nodes = [node("Add", ["x", "c100"], ["y"])]
    for i in range(100):
        nodes += [
            node("Tanh", [f"c{i}"], [f"t{i}"]),
            node("Add", [f"c{i}", f"t{i}"], [f"c{i + 1}"]),
        ]
    check(kind, nodes, {"x": floats(2048)}, {"c0": floats(2048)})


def test_a_scatter_of_many_constants(kind):
    arguments = floats(500), integers(0, 500, 20000), floats(20000)
    Case("ScatterElements", *arguments, reduction="add").check(kind)


@pytest.mark.parametrize(("length", "parts"), [(521, 1), (2 * 1009, 2), (100003, 1)])
@pytest.mark.parametrize("inverse", [0, 1])
def test_a_transform_with_a_large_prime_factor(kind, length, parts, inverse):
    leave_to_thorough(kind.software and length > 10_000)
    x = floats(2, length, parts)
    case = Case("DFT", x, inverse=inverse)
    spectrum = (np.fft.ifft if inverse else np.fft.fft)(x @ [1, 1j][:parts])
    wanted = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    model = tw.Model(case.source(), kind)
    assert_close(model.run(case.inputs)["y0"], wanted)
    assert model.explain().peak_bytes < 500 * length + 2**21


@pytest.mark.parametrize("condition", ["Identity(c)", "Greater(top, low)"])
def test_a_loop_that_appends_to_a_sequence(condition):
    source = source_of(f"""g (float[2] x, int64 n) => (float[m, 2] y) <float low = {{-9}}> {{
        first = SequenceConstruct(x)
        all, last = Loop(n, "", first, x) <body =
            b (int64 i, bool c, seq(float[2]) s, float[2] v) =>
            (bool d, seq(float[2]) t, float[2] w) {{
            w = Add(v, x) t = SequenceInsert(s, w) top = ReduceMax<keepdims=0>(w)
            d = {condition} }}>
        y = ConcatFromSequence<axis=0, new_axis=1>(all) }}""")
    x = np.float32([1, 2])
    y = tw.Model(source, "cpu").run({"x": x, "n": np.int64(20000)})["y"]
    assert_close(y, np.arange(1, 20002, dtype=np.float32)[:, None] * x, 0)


def test_a_map_over_a_long_sequence():
    source = source_of("""g (float[n, 2] x) => (float[n, 2] y) {
        rows = SplitToSequence(x)
        mapped = SequenceMap(rows) <body = b (float[1, 2] row) => (float[1, 2] r) { r = Neg(row) }>
        y = ConcatFromSequence<axis=0>(mapped) }""")
    x = floats(20000, 2)
    assert_close(tw.Model(source, "cpu").run({"x": x})["y"], -x, 0)


def test_many_idle_buffers_are_trimmed():
    x = tw.asarray(floats(4096), tw.Device("cpu", threads=3))
    kept = [-x for _ in range(40000)]
    kept.clear()
    assert_close(-x[:7], -x.numpy()[:7], 0)
