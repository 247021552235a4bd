"""Branches, loops, functions, sequences and sizes that depend on data, against ONNX Runtime."""

import numpy as np
import onnx.parser
import pytest
from graphs import assert_matches_onnx_runtime, floats, primitives

import tilewright as tw
from tilewright import _native

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def source_of(text):
    return onnx.parser.parse_model(HEADER + text).SerializeToString()


def check(device, text, *feeds):
    """Each feed runs twice, the second time from stages that have been kept."""
    model = tw.Model(source_of(text), device)
    for feed in feeds * 2:
        assert_matches_onnx_runtime(source_of(text), feed, model, 1e-5)
    return model


def test_a_branch_on_data_waits_once(kind):
    text = """g (float[n] x) => (float[m] y) <float zero = {0}> {
        s = ReduceSum<keepdims=0>(x) c = Greater(s, zero) t = Tanh(x)
        y = If(c) <then_branch = a () => (float[m] p) { p = Concat<axis=0>(t, x) },
                   else_branch = b () => (float[m] q) { q = Mul(t, s) }> }"""
    model = check(kind, text, {"x": floats(5) + 3}, {"x": floats(5) - 3}, {"x": floats(2) + 3})
    assert primitives(model)[-1] == "wait"
    assert model.explain().dispatches[-1].nodes == ['If "y"']


def test_a_loop_runs_until_its_data_says_so(kind):
    text = """g (float[3] x, float limit, bool go) => (float[3] y, float[n, 3] all) {
        step = Abs(x)
        y, all = Loop("", go, x) <body = b (int64 i, bool c, float[3] v) =>
            (bool d, float[3] w, float[3] o) {
            w = Add(v, step) m = ReduceMax<keepdims=0>(w)
            d = Less(m, limit) f = Cast<to=1>(i) o = Mul(v, f) }> }"""
    x = np.float32([1, -2, 0.5])
    feeds = [
        {"x": x, "limit": np.array(n, np.float32), "go": np.array(go)}
        for n, go in [(9, True), (3, True), (9, False)]
    ]
    check(kind, text, *feeds)


def test_a_long_counted_loop_with_a_branch_inside():
    text = """g (float[2] x, int64 n) => (float[2] y) <int64 two = {2}, int64 zero = {0}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c) r = Mod(i, two) even = Equal(r, zero)
            w = If(even) <then_branch = t () => (float[2] p) { p = Add(v, x) },
                          else_branch = e () => (float[2] q) { q = Tanh(v) }> }> }"""
    check("cpu", text, {"x": floats(2), "n": np.array(3001)}, {"x": floats(2), "n": np.array(4)})


def test_a_scan_along_other_axes_and_backwards(kind):
    text = """g (float[2] s, float[2, n] x, float[n, 2] z) => (float[2] t, float[2, n] y) {
        t, y = Scan(s, x, z) <num_scan_inputs=2, scan_input_axes=[-1, 0],
            scan_input_directions=[1, 0], scan_output_axes=[1], scan_output_directions=[1],
            body = b (float[2] u, float[2] a, float[2] c) => (float[2] v, float[2] o)
                { v = Add(u, a) o = Mul(v, c) }> }"""
    check(kind, text, {"s": floats(2), "x": floats(2, 5), "z": floats(5, 2)})


def test_sequences_inside_a_model(kind):
    text = """g (float[5, 2] x) => (float[n, 2] y, int64 count)
        <int64 two = {2}, int64 first = {0}, int64 last = {-1}> {
        a = SplitToSequence(x, two) b = SequenceErase(a, first)
        e = SequenceAt(a, last) c = SequenceInsert(b, e, first)
        d = SequenceMap(c, e) <body = m (float[n, 2] p, float[1, 2] q) => (float[n, 2] r)
            { r = Mul(p, q) }>
        y = ConcatFromSequence<axis=0>(d) count = SequenceLength(d) }"""
    check(kind, text, {"x": floats(5, 2)})


def test_functions_take_attributes_and_call_each_other(kind):
    text = f"""g (float[4] x) => (float[4] y)
            {{ a = local.outer<slope=0.5>(x) y = local.inner(a) }}
        {FUNCTION} outer <slope> (v) => (w)
            {{ u = Sin(v) w = local.inner<alpha: float = @slope>(u) }}
        {FUNCTION} inner <alpha: float = 3.0> (v) => (w)
            {{ w = LeakyRelu<alpha: float = @alpha>(v) }}"""
    x = np.float32([-1, 2, -3, 4])
    inner = np.where(np.sin(x) < 0, np.sin(x) * 0.5 * 3, np.sin(x))
    assert np.allclose(tw.Model(source_of(text), kind).run({"x": x})["y"], inner)


def test_a_function_that_calls_itself_is_refused():
    text = f"""g (float[4] x) => (float[4] y) {{ y = local.f(x) }}
        {FUNCTION} f (v) => (w) {{ w = local.f(v) }}"""
    with pytest.raises(tw.Error, match="nest more than 128 deep"):
        tw.Model(source_of(text), "cpu")


def test_a_refusal_inside_a_branch_is_listed_at_load():
    text = """g (bool c) => (bool y) { y = If(c) <then_branch = a () => (bool p) { p = Not(c) },
        else_branch = b () => (bool q) { q = Frobnicate(c) }> }"""
    with pytest.raises(tw.Error, match='Frobnicate "q"'):
        tw.Model(source_of(text), "cpu")


def test_a_repeated_shape_creates_nothing(kind):
    text = """g (float[n, 8] x, float[8, 8] w) => (float[n, 8] y) {
        a = MatMul(x, w) b = Softmax(a) c = MatMul(b, w) y = Add(c, a) }"""
    model, feed = tw.Model(source_of(text), kind), {"x": floats(5, 8), "w": floats(8, 8)}
    counts = []
    for _ in range(6):
        model.run(feed)["y"].numpy()
        counts.append(_native.counters(kind._handle) | {"waits": None})
    assert counts[1] == counts[-1]


def test_a_loop_gives_its_count_and_condition_the_ranks_that_its_body_declares(kind):
    text = """g (int64[1] n, bool[1] go) => (int64[k, 1] y, int64[k, 2] z)
        <int64[3] table = {10, 20, 30}> {
        y, z = Loop(n, go) <body = b (int64[1] i, bool[1] c) =>
            (bool[1] d, int64[1] o, int64[2] p) {
            d = Identity(c) o = Gather(table, i) p = Concat<axis=0>(i, o) }> }"""
    check(kind, text, {"n": np.int64([3]), "go": np.array([True])})
    text = """g (float[1] x, bool go) => (float[1] y, float[k] z) <float[1] limit = {8}> {
        y, z = Loop("", go, x) <body = b (int64 i, bool c, float[1] a) =>
            (bool[1] d, float[1] e, float o) {
                e = Add(a, a) d = Less(e, limit) o = Cast<to=1>(c) }> }"""
    y, z = (
        tw.Model(source_of(text), kind).run({"x": np.float32([1]), "go": np.array(True)}).values()
    )
    assert (y.numpy().tolist(), z.numpy().tolist()) == ([8], [1, 1, 1])
