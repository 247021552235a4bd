"""What new lengths cost, in plans, pipelines, bind groups and bytes."""

import numpy as np
import onnx
import pytest
from graphs import assert_matches_onnx_runtime, build, floats, integers, node
from test_control_flow import source_of
from test_memory import counters, held

import tilewright as tw
from tilewright import _native


def encoder(width):
    """One layer, with its shapes, positions and mask worked out as exporters write them."""
    text = f"""g (int64[b, n] ids, int64[b, n] mask) => (float[b, {width}] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[2] split = {{2, -1}}, int64[1] rest = {{-1}},
         int64[1] middle = {{1}}, int64[2] inner = {{1, 2}}, float low = {{-10000}}> {{
        size = Shape(ids) n = Gather(size, one) places = Range(zero, n, one)
        a = Gather(words, ids) p = Gather(positions, places) e = Add(a, p)
        x = LayerNormalization(e, gain) heads = Concat<axis=0>(size, split)
        t = MatMul(x, w) h = Reshape(t, heads)
        q = Transpose<perm=[0,2,1,3]>(h) k = Transpose<perm=[0,2,3,1]>(h)
        gaps = Sub(one, mask) wide = Unsqueeze(gaps, inner) f = Cast<to=1>(wide) bias = Mul(f, low)
        s = MatMul(q, k) biased = Add(s, bias) shares = Softmax(biased) m = MatMul(shares, q)
        r = Transpose<perm=[0,2,1,3]>(m) whole = Concat<axis=0>(size, rest) o = Reshape(r, whole)
        z = Add(o, x) y = ReduceMean<keepdims=0>(z, middle) }}"""
    weights = {"words": floats(50, width), "positions": floats(300, width), "gain": floats(width)}
    weights["w"] = floats(width, width) / width
    model = onnx.load_from_string(source_of(text))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model.SerializeToString()


def sentence(length, batch=1):
    return {"ids": integers(0, 50, batch, length), "mask": np.ones((batch, length), np.int64)}


def spent(device, work):
    before = counters(device)
    work()
    return {name: count - before[name] for name, count in counters(device).items()}


def run_all(source, model, feeds):
    return spent(
        model.device, lambda: [assert_matches_onnx_runtime(source, x, model) for x in feeds]
    )


def test_a_hundred_lengths_share_a_plan_and_a_few_kernels(kind):
    source = encoder(32)
    model = tw.Model(source, kind)
    first = run_all(source, model, [sentence(250)])
    assert first["plans"] == 1
    lengths = np.random.default_rng(0).permutation(np.arange(5, 250))
    early = run_all(source, model, map(sentence, lengths[:100]))
    _native.finish_background(kind._handle)
    assert early["plans"] == 0
    assert early["pipelines"] <= 30
    before = held(kind)
    late = run_all(source, model, map(sentence, lengths[100:150]))
    assert late["plans"] == late["pipelines"] == 0
    assert late["bindings"] <= 50 * 5  # For the inputs and the output, which are new at each run.
    assert held(kind) - before < 2**20


@pytest.mark.parametrize(
    ("first", "step", "rows"), [(0, 1, 64), (3, 1, 80), (0, 2, 64), (0, 1, 40)]
)
def test_position_ids_need_no_gather(kind, first, step, rows):
    text = f"""g (float[n] x) => (float[1, m, 8] y)
        <int64[1] first = {{{first}}}, int64[1] axis = {{1}}, int64[1] step = {{{step}}}> {{
        n = Shape(x) end = Add(first, n) some = Slice(ids, first, end, axis, step)
        p = Gather(table, some) y = Neg(p) }}"""
    proto = onnx.load_from_string(source_of(text))
    weights = {"ids": np.arange(64)[None], "table": floats(rows, 8)}
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    source = proto.SerializeToString()
    model = tw.Model(source, kind)
    run_all(source, model, [{"x": floats(n)} for n in (20, 33, 1, 0, min(rows, 70))])
    steps = {dispatch.primitive for dispatch in model.explain({"x": [20]}).dispatches}
    assert ("gather" in steps) == (step != 1 or rows < 64)
    if rows < 64:
        with pytest.raises(tw.Error, match="is out of range for axis 0 of size 40"):
            model.run({"x": floats(50)})["y"].numpy()


def test_other_lengths_are_compiled_after_the_first_run(kind):
    source = encoder(48)
    model = tw.Model(source, kind)
    run_all(source, model, [sentence(7)])
    _native.finish_background(kind._handle)
    later = run_all(source, model, map(sentence, [12, 23, 40, 77, 130, 255]))
    assert later["plans"] == later["pipelines"] == 0


def test_a_prepared_model_plans_and_compiles_nothing(kind):
    source = encoder(16)
    model = tw.Model(source, kind)
    model.prepare({"ids": (1, 1)}, {"ids": (3, 40)})
    shapes = [(1, 1), (40, 3), (17, 1), (1, 2), (22, 2), (3, 3), (39, 1)]
    later = run_all(source, model, [sentence(*shape) for shape in shapes])
    assert later["plans"] == later["pipelines"] == 0


def test_a_bad_range_is_refused():
    model = tw.Model(encoder(16), "cpu")
    with pytest.raises(tw.Error, match=r'"ids" goes from \[1, 9\] to \[1, 8\].*no size may fall'):
        model.prepare({"ids": (1, 9)}, {"ids": (1, 8)})
    with pytest.raises(tw.Error, match="words"):
        model.prepare({"words": (1, 9)})


def test_a_size_that_breaks_a_rule_is_refused_by_a_used_plan(kind):
    feed = {"a": floats(6), "b": floats(6)}
    model = tw.Model(build([node("Add", ["a", "b"], ["y"])], feed, open_axes=True), kind)
    model.run(feed)
    with pytest.raises(tw.Error, match=r"Add.*\[6\].*\[7\]"):
        model.run({"a": floats(6), "b": floats(7)})


def test_pictures_of_any_size_share_a_plan():
    feed = {"x": floats(1, 3, 20, 30)}
    nodes = [
        node("Conv", ["x", "w"], ["a"], strides=[2, 2], pads=[1] * 4),
        node("Resize", ["a", "", "scales"], ["b"], mode="linear"),
        node("MaxPool", ["b"], ["y"], kernel_shape=[2, 2]),
    ]
    constants = {"w": floats(8, 3, 3, 3), "scales": np.float32([1, 1, 2, 2])}
    source = build(nodes, feed, constants, open_axes=True)
    feeds = [{"x": floats(1, 3, 20 + i, 30 + 3 * i)} for i in range(20)]
    assert run_all(source, tw.Model(source, "cpu"), feeds)["plans"] == 1


LOOPS = {
    "Scan": """g (float[n, 4] x, float[4] first) => (float[4] y, float[n, 4] all) {
        y, all = Scan(first, x) <num_scan_inputs = 1, body = b (float[4] h, float[4] v) =>
            (float[4] next, float[4] out) { s = Add(h, v) next = Tanh(s) out = Neg(next) }> }""",
    "Loop": """g (float[n, 4] x, float[4] first) => (float[4] y, float[n, 4] all) {
        sizes = Shape<end=1>(x) n = Squeeze(sizes)
        y, all = Loop(n, "", first) <body = b (int64 i, bool c, float[4] h) =>
            (bool d, float[4] next, float[4] out) {
                d = Identity(c) v = Gather(x, i) s = Add(h, v) next = Tanh(s)
                out = Neg(next) }> }""",
}


@pytest.mark.parametrize("op", LOOPS)
def test_a_loop_plans_its_body_once(kind, op):
    source = source_of(LOOPS[op])
    model = tw.Model(source, kind)
    feeds = [{"x": floats(n, 4), "first": floats(4)} for n in (40, 9, 41, 70, 25, 3, 100)]
    assert run_all(source, model, feeds[:2])["plans"] <= 12
    assert run_all(source, model, feeds[2:])["plans"] == 0
