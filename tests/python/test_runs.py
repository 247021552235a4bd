"""A model's metadata and defaults, runs for some outputs or into given tensors, and error codes."""

import itertools
import pickle

import numpy as np
import onnx
import pytest
from graphs import assert_close, build, endless_model, floats, judge, node
from test_control_flow import source_of

import tilewright as tw
from tilewright import _native

BRANCHES = source_of("""g (float[n, 3] x, int64[1] ids, float[3] bias) =>
    (float[n, 3] sum, float[1, 3] picked) <float[3] bias = {1, 2, 3}> {
    sum = Add(x, bias) picked = Gather(x, ids) }""")
BIAS = np.float32([1, 2, 3])


def test_metadata():
    proto = onnx.load_from_string(BRANCHES)
    assert tw.Model(BRANCHES, "cpu").metadata.version is None
    proto.producer_name, proto.producer_version, proto.domain = "mill", "2.1", "org.example"
    proto.model_version, proto.doc_string, proto.graph.doc_string = 7, "whole", "part"
    onnx.helper.set_model_props(proto, {"alphabet": "ä\nb", "raw": "@@"})
    model = tw.Model(proto.SerializeToString().replace(b"@@", b"\xff!"), "cpu")
    assert model.metadata == tw.ModelMetadata(
        "mill",
        "2.1",
        "org.example",
        7,
        "whole",
        "g",
        "part",
        {"alphabet": "ä\nb", "raw": "\ufffd!"},
    )


def test_an_input_with_a_default(kind):
    model, x = tw.Model(BRANCHES, kind), floats(2, 3)
    assert [value.name for value in model.inputs] == ["x", "ids"]
    assert model.optional_inputs == [tw.ValueInfo("bias", np.dtype("float32"), (3,))]
    for given in ({}, {"bias": -BIAS}, {}, {"bias": tw.asarray(2 * BIAS, kind)}):
        results = model.run({"x": x, "ids": [0]} | given)
        assert_close(results["sum"], x + np.asarray(given.get("bias", BIAS)))
    with pytest.raises(tw.Error, match=r'input "bias" is float32 \[2\]'):
        model.run({"x": x, "ids": [0], "bias": floats(2)})


def test_work_for_other_outputs_is_not_done(kind):
    model, x = tw.Model(BRANCHES, kind), floats(2, 3)
    results = model.run({"x": x, "ids": [9]}, outputs=["sum"])
    assert list(results) == ["sum"]
    assert_close(results["sum"], x + BIAS)
    with pytest.raises(tw.Error, match="Gather"):
        model.run({"x": x, "ids": [9]})["sum"].numpy()
    with pytest.raises(tw.Error, match='no output "z"; it has "sum", "picked"'):
        model.run({"x": x, "ids": [0]}, outputs=["z"])


def test_a_loop_that_no_wanted_output_needs_does_not_run():
    proto = onnx.load_from_string(endless_model())
    proto.graph.node.append(node("Neg", ["x"], ["z"]))
    proto.graph.output.add(name="z")
    model, x = tw.Model(proto.SerializeToString(), "cpu"), floats(1)
    results = model.run({"x": x, "go": np.array(True)}, outputs="z", is_cancelled=lambda: True)
    assert_close(results["z"], -x)


@pytest.mark.parametrize("go", [False, True])
def test_every_selection_through_control_flow(kind, go):
    source = source_of("""g (float[2] x, int64 n, bool go) =>
        (float[2] a, float[2] b, float[m, 2] c, float[2] d, float[2] e) {
        p, a, b, c = Loop(n, "", x, x, x) <body = body (int64 i, bool on, float[2] u, float[2] v,
            float[2] w) => (bool on2, float[2] u2, float[2] v2, float[2] w2, float[2] row) {
            on2 = Identity(on) v2 = Add(v, u) u2 = Sin(u) w2 = Mul(w, x) row = Neg(v) }>
        d, e = If(go) <then_branch = t () => (float[2] f, float[2] g) { f = Abs(a) g = Exp(x) },
            else_branch = o () => (float[2] h, float[2] k) { h = Cos(x) k = Sub(b, p) }> }""")
    feed = {"x": floats(2), "n": np.array(3), "go": np.array(go)}
    model, wanted = (
        tw.Model(source, kind),
        dict(zip("abcde", judge(source).run(None, feed), strict=True)),
    )
    for names in itertools.chain(itertools.combinations("abcde", 1), ["ae", "bcd"]):
        results = model.run(feed, outputs=list(names))
        assert list(results) == list(names)
        for name in names:
            assert_close(results[name], wanted[name], name=name)


@pytest.mark.parametrize("names", [["y"], ["v2"], ["k2", "y"], ["z"]])
def test_a_selection_with_kv_caches(kind, names):
    feed = {"x": floats(1, 1, 128), "k": floats(1, 2, 3, 16), "v": floats(1, 2, 3, 16)}
    feed |= {"last": np.int32([3]), "total": np.array(4, np.int32)}
    inputs = ["x", "", "", "k", "v", "last", "total"]
    heads = {"domain": "com.microsoft", "num_heads": 4, "kv_num_heads": 2}
    nodes = [
        node("GroupQueryAttention", inputs, ["y", "k2", "v2"], **heads),
        node("Neg", ["x"], ["z"]),
    ]
    source = build(nodes, feed, {}, ["y", "k2", "v2", "z"], open_axes=True)
    model, wanted = tw.Model(source, kind), judge(source).run(names, feed)
    results = model.run(feed, outputs=names)
    out = {name: np.empty_like(y) for name, y in zip(names, wanted, strict=True)}
    model.run(feed, out=out)
    for name, y in zip(names, wanted, strict=True):
        assert_close(results[name], y)
        assert_close(out[name], y)


def test_selections_share_the_weights(kind):
    nodes = [node("MatMul", ["x", "w"], ["y"]), node("Neg", ["x"], ["z"])]
    feed = {"x": floats(4, 512)}
    model = tw.Model(build(nodes, feed, {"w": floats(512, 512)}, ["y", "z"]), kind)
    model.run(feed)
    before = _native.counters(kind._handle)["live_bytes"]
    model.run(feed, outputs=["y"])
    assert _native.counters(kind._handle)["live_bytes"] - before < 512 * 512


def test_a_run_into_given_tensors_allocates_no_result(kind):
    model, x = tw.Model(BRANCHES, kind), floats(2**16, 3)
    feed, target = {"x": tw.asarray(x, kind), "ids": [0]}, tw.asarray(np.zeros_like(x), kind)
    kind.release_memory()
    results = model.run(feed, out={"sum": target})
    assert list(results) == ["sum", "picked"]
    assert _native.counters(kind._handle)["pooled_bytes"] < x.nbytes
    assert_close(target, x + BIAS)


def test_outputs_go_to_any_array(kind):
    model, x = tw.Model(BRANCHES, kind), floats(4, 3)
    whole = np.zeros((9, 6), np.float32)
    for target in (np.empty_like(x), np.empty((3, 4), np.float32).T, whole[1::2, ::-2]):
        assert list(model.run({"x": x, "ids": [1]}, outputs=["sum"], out={"sum": target})) == [
            "sum"
        ]
        assert_close(target, x + BIAS)
    assert not whole[::2].any()


def test_outputs_may_share_memory_with_inputs_and_each_other(kind):
    model, x = tw.Model(BRANCHES, kind), floats(4, 3)
    held = tw.asarray(x.copy(), kind)
    results = model.run({"x": held, "ids": [2]}, out={"sum": held})
    assert_close(held, x + BIAS)
    assert_close(results["picked"], x[2:3])
    both = tw.asarray(np.zeros((5, 3), np.float32), kind)
    out = {"sum": both.strided([4, 3], [3, 1]), "picked": both.strided([1, 3], [3, 1], 48)}
    model.run({"x": x, "ids": [2]}, out=out)
    assert_close(both, np.concatenate([x + BIAS, x[2:3]]))


def test_a_bad_out_is_refused(kind):
    model, feed = tw.Model(BRANCHES, kind), {"x": floats(2, 3), "ids": [0]}
    for out, words in [
        ({"sum": floats(3, 2)}, r'out "sum" is float32 of shape \[3, 2\]; it must match'),
        ({"sum": np.zeros((2, 3), np.int32)}, 'out "sum" is int32'),
        ({"sum": tw.asarray(floats(3), kind).strided([2, 3], [0, 1])}, "must not share memory"),
        ({"sum": np.broadcast_to(BIAS, (2, 3))}, "read-only"),
        ({"z": floats(2, 3)}, 'no output "z"'),
    ]:
        with pytest.raises(tw.Error, match=words):
            model.run(feed, out=out)
    target = tw.asarray(floats(1, 3), kind)
    with pytest.raises(tw.Error, match="Gather"):
        model.run(feed | {"ids": [9]}, out={"picked": target})
        target.numpy()


def test_error_codes(kind, tmp_path):
    external = onnx.load_from_string(build([node("Neg", ["w"], ["y"])], {}, {"w": floats(999)}))
    onnx.save(external, tmp_path / "m.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    x, codes = {"x": floats(1)}, tw.ErrorCode
    endless = tw.Model(endless_model(), "cpu")
    for code, call in [
        (codes.INVALID_ARGUMENT, lambda: tw.Model(BRANCHES, kind).run(x)),
        (codes.INVALID_ARGUMENT, lambda: tw.Tensor(None)),
        (codes.INVALID_MODEL, lambda: tw.Model(BRANCHES[:-9], kind)),
        (codes.INVALID_MODEL, lambda: tw.Model(build([node("Neg", ["q"], ["y"])], x), kind)),
        (codes.UNSUPPORTED, lambda: tw.Model(build([node("Magic", ["x"], ["y"])], x), kind)),
        (codes.FILE, lambda: tw.Model(tmp_path / "missing.onnx", kind)),
        (codes.FILE, lambda: tw.Model(tmp_path / "m.onnx", kind)),
        (codes.OUT_OF_MEMORY, lambda: -tw.asarray(x["x"], kind).strided([2**45], [0])),
        (codes.NO_SUCH_DEVICE, lambda: tw.Device("webgpu:99")),
        (codes.CANCELLED, lambda: endless.run(x | {"go": True}, is_cancelled=lambda: True)),
    ]:
        with pytest.raises(tw.Error) as raised:
            call()
        assert raised.value.code is code, raised.value
        assert pickle.loads(pickle.dumps(raised.value)).code is code
