"""What a device keeps for later is bounded in bytes, and is given back."""

import numpy as np
import pytest
from graphs import assert_close, build, floats, node
from test_control_flow import source_of

import tilewright as tw
from tilewright import _native

MIB = 2**20
# The window gives each length a plan of its own, and so a constant of 4 n² bytes.
MASKED = source_of("""g (float[n] x) => (float[n, n] y) {
    n = Shape(x) sizes = Concat<axis=0>(n, n)
    ones = ConstantOfShape<value = float[1] {1}>(sizes) size = Squeeze(n) window = HannWindow(size)
    full = Max(ones, window) mask = Trilu(full) y = Mul(mask, x) }""")


def counters(device):
    return _native.counters(device._handle)


def held(device):
    return counters(device)["live_bytes"] + counters(device)["pooled_bytes"]


@pytest.fixture
def clean(kind):
    kind.release_memory()
    yield kind
    kind.set_cache_limit(None)


def test_freeing_a_model_gives_its_memory_back(clean):
    before, feed = held(clean), {"x": floats(512, 512)}
    nodes = [node("Mul", ["x", "w"], ["a"]), node("Softmax", ["a"], ["y"])]
    model = tw.Model(build(nodes, feed, {"w": floats(512, 512)}), clean)
    model.run(feed)["y"].numpy()
    assert held(clean) >= before + MIB
    assert counters(clean)["plan_bytes"] > 0
    del model
    assert held(clean) <= before
    assert counters(clean)["plan_bytes"] == 0


def test_release_memory_leaves_tensors_and_models(clean):
    model, x = tw.Model(MASKED, clean), floats(600)
    model.run({"x": floats(500)})
    kept = model.run({"x": x})["y"]
    assert counters(clean)["pooled_bytes"] >= 4 * 500**2
    clean.release_memory()
    assert counters(clean)["pooled_bytes"] == counters(clean)["plan_bytes"] == 0
    for y in (kept, model.run({"x": x})["y"]):
        assert_close(y, np.triu(np.tile(x, (600, 1))))


def test_many_shapes_stay_within_the_limit(clean):
    clean.set_cache_limit(8 * MIB)
    model, before = tw.Model(MASKED, clean), held(clean)
    for length in [*range(480, 512), 480]:
        x = floats(length)
        assert_close(model.run({"x": x})["y"], np.triu(np.tile(x, (length, 1))))
        assert 4 * length**2 <= counters(clean)["plan_bytes"] <= 4 * MIB
        assert held(clean) - before <= 8 * MIB + MIB // 2  # Buffers are up to 6% larger.


def test_plans_of_all_models_share_the_limit(clean):
    clean.set_cache_limit(8 * MIB)
    models = [tw.Model(MASKED, clean) for _ in range(3)]
    for length in (500, 501, 502):
        for model in models:
            model.run({"x": floats(length)})
    assert 3 * 4 * 500**2 <= counters(clean)["plan_bytes"] <= 4 * MIB


def test_weights_do_not_count_against_the_limit(clean):
    feed = {"x": floats(1, 1024)}
    source = build(
        [node("MatMul", ["x", "w"], ["y"])], feed, {"w": floats(1024, 1024)}, open_axes=True
    )
    model = tw.Model(source, clean)
    model.run(feed)
    assert 0 < counters(clean)["plan_bytes"] < MIB


def test_with_no_cache_the_latest_plan_is_still_kept(clean):
    clean.set_cache_limit(0)
    model, x = tw.Model(MASKED, clean), tw.asarray(floats(100), clean)
    model.run({"x": x})
    before = counters(clean)["allocations"]
    model.run({"x": x})
    assert counters(clean)["allocations"] == before + 1  # The result, and not the mask again.
    assert counters(clean)["pooled_bytes"] == counters(clean)["plan_bytes"] == 0
    with pytest.raises(tw.Error, match="bytes is -1; it must not be negative"):
        clean.set_cache_limit(-1)
