"""Products of float16, which a GPU may add in short runs of it."""

import numpy as np
import pytest
from graphs import assert_close, build, floats, integers, node

import tilewright as tw

H = np.float16


def variants_of(model):
    return {dispatch.variant.split()[0] for dispatch in model.explain().dispatches}


def multiplies_in_f16(device):
    return device.kind != "cpu" and "f16" in device.features


def attention(q, k, v):
    scores = q.astype(float) @ k.astype(float).swapaxes(2, 3) / np.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights @ v / weights.sum(-1, keepdims=True)).astype(H)


@pytest.mark.parametrize("large", ["values", "scores"])
def test_attention_near_the_largest_f16_stays_right(kind, large):
    q, k, v = (floats(1, 4, 128, 64) for _ in range(3))
    if large == "values":
        q, v = q / 10, 55_000 + 1000 * v
    else:
        # As from a large bias: it adds the same to every score, and only their differences count.
        q[..., :2], k[..., :2] = 100, 300
    x = {name: array.astype(H) for name, array in zip("qkv", (q, k, v), strict=True)}
    model = tw.Model(build([node("Attention", [*x], ["y"])], x, opset=23), kind)
    assert_close(model.run(x)["y"], attention(*x.values()), 1e-2)
    assert bool(variants_of(model) & {"pairs", "matrices"}) == multiplies_in_f16(model.device)


@pytest.mark.parametrize("op", ["MatMul", "Conv", "MatMulNBits"])
def test_activations_near_60000_give_a_finite_product(kind, op):
    """The second half of K takes back most of what the first has added."""
    half = 58_000 + 100 * floats(256, 128)
    x = np.hstack([half, 20 - half]).astype(H)
    codes = np.tile(integers(9, 16, 128, 128, dtype=np.uint8), 2)
    weights = ((codes - 8.0) / 4).astype(H)
    wanted = (x.astype(float) @ weights.T).astype(H)
    constants, attributes = {"w": weights.T}, {}
    if op == "Conv":
        x, constants = x.reshape(256, 128, 2), {"w": weights.reshape(128, 128, 2)}
    elif op == "MatMulNBits":
        packed = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(128, 8, 16)
        constants = {"w": packed, "scales": np.full(128 * 8, 0.25, H)}
        attributes = {"domain": "com.microsoft", "K": 256, "N": 128, "block_size": 32}
    source = build([node(op, ["x", *constants], ["y"], **attributes)], {"x": x}, constants)
    model = tw.Model(source, kind)
    assert_close(model.run({"x": x})["y"].numpy().reshape(256, 128), wanted, 1e-2)
    assert bool(variants_of(model) & {"pairs", "matrices"}) == multiplies_in_f16(model.device)


def test_without_the_feature_every_sum_is_f32(kind):
    if kind.kind == "cpu":
        pytest.skip("the CPU has no such feature")
    a, b = (integers(-45, 46, 256, 256).astype(H) for _ in range(2))
    device = tw.Device(kind.id, disable=["f16"])
    product = tw.matmul(tw.asarray(a, device=device), tw.asarray(b, device=device))
    np.testing.assert_array_equal(product.numpy(), (a.astype(float) @ b).astype(H))


@pytest.mark.parametrize("rows", [1, 2, 13])
@pytest.mark.parametrize("columns", [100, 1030])
@pytest.mark.parametrize("are_weights", [True, False])
def test_the_cpu_widens_a_transposed_factor_as_it_goes(rows, columns, are_weights):
    x, w = floats(rows, 420).astype(H), floats(columns, 420).astype(H)
    w[3, 7], w[4], w[columns - 1, 419] = np.inf, w[4] * H(1e-5), np.nan
    feed, constants = ({"x": x}, {"w": w}) if are_weights else ({"x": x, "w": w}, {})
    source = build([node("Gemm", ["x", "w"], ["y"], transB=1)], feed, constants)
    y = tw.Model(source, "cpu").run(feed)["y"].numpy()
    wanted = (x.astype(float)[:, None] * w).sum(-1).astype(H)
    assert_close(y, wanted, 1e-3)
    np.testing.assert_allclose(y[:, 4], wanted[:, 4], 2e-3, 1e-7)
