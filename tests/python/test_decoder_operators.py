"""Attention over a KV cache, and the layers with a state, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from exports import reference_for
from graphs import (
    Case,
    assert_close,
    build,
    check_every_variant,
    each,
    floats,
    integers,
    judge,
    node,
    peek,
)
from ml_dtypes import bfloat16

import tilewright as tw
from tilewright import _native

F, I32, I8, U8 = np.float32, np.int32, np.int8, np.uint8
TABLES = {7: floats(600, 8), 8: floats(600, 8)}
HEADS = {"num_heads": 4, "kv_num_heads": 2}


def grouped(length, caches, lasts, more=None, new_keys=None, outputs=3, **attributes):
    """`more` has further inputs by their places."""
    batch = len(lasts)
    if isinstance(caches, int):
        caches = floats(2, batch, 2, caches, 16)
    given = [floats(batch, length, 64), *floats(2, batch, length if new_keys is None else 0, 32)]
    arguments = dict(enumerate([*given, *caches, I32(lasts), I32(max(lasts) + 1)])) | (more or {})
    listed = [arguments.get(i) for i in range(max(arguments) + 1)]
    return Case("ms.GroupQueryAttention", *listed, fed=7, outputs=outputs, **HEADS, **attributes)


def quantised(length, bits, scales, kind):
    caches = integers(0, 256, 2, 1, 2, 5, 2 * bits, dtype=U8)
    return grouped(
        length,
        caches.view(I8) if bits == 8 else caches,
        [4 + length],
        {12: scales, 13: scales / 2},
        k_quant_type=kind,
        v_quant_type=kind,
        kv_cache_bit_width=bits,
        scale=0.05,
    )


def shared_buffer(length, indirection=None):
    arguments = *floats(3, 4, length, 32), floats(96), None, None, *floats(2, 4, 2, 9, 16)
    return Case(
        "ms.MultiHeadAttention",
        *arguments,
        I32([5]),
        indirection,
        fed=8,
        outputs=3,
        num_heads=2,
        unidirectional=1,
    )


def linear(steps, heads, features, decay=1, beta=None, state=True, dtype=F, **attributes):
    (queries, keys, values), (d, e) = heads, features
    window = (attributes["state_window"],) if "state_window" in attributes else ()
    arguments = [
        floats(2, steps, queries * d),
        floats(2, steps, keys * d) / F(d**0.5),
        floats(2, steps, values * e),
        floats(*window, 2, values, d, e) if state else None,
        -np.abs(floats(2, steps, values * decay)) if decay else None,
        None if beta == 0 else np.abs(floats(2, steps, beta or values)) / 3,
    ]
    return Case(
        "ms.LinearAttention",
        *[x if x is None else x.astype(dtype) for x in arguments],
        fed=4,
        outputs=2,
        q_num_heads=queries,
        kv_num_heads=values,
        **attributes,
    )


def multimodal(x, **attributes):
    return Case(
        "ms.MRotaryEmbedding", x, integers(0, 600, 3, 2, 5), *TABLES.values(), fed=2, **attributes
    )


SLIDING = {"sliding_window_cache": 1, "local_window_size": 6}
WINDOWS = [
    grouped(70, 230, [299], {11: floats(4)}, local_window_size=37),
    grouped(1, 700, [700], {11: floats(4) * 9}, local_window_size=300),
]
RECURRENCES = [linear(9, (2, 2, 4), (128, 36)), linear(3, (4, 2, 2), (5, 3), decay=5, beta=1)]
CASES = [
    *WINDOWS,
    *RECURRENCES,
    grouped(40, 0, [39], {10: floats(1, 4, 40, 40)}, local_window_size=3, smooth_softmax=1),
    grouped(1, 6, [20, 7], TABLES, do_rotary=1, **SLIDING),
    grouped(9, 6, [11], {**TABLES, 10: floats(1, 1, 9, 12)}, do_rotary=1, **SLIDING),
    grouped(1, 7, [6], TABLES, new_keys=0, do_rotary=1),
    grouped(3, 7, [6], new_keys=0, local_window_size=2),
    grouped(2, 3, [4], outputs=4, qk_output=1, softcap=2.0),
    grouped(2, 3, [4], outputs=4, qk_output=2),
    quantised(1, 8, F([0.03125]), "PER_TENSOR"),
    quantised(3, 8, F(2.0 ** integers(-6, -3, 1, 2, 1, 16)), "PER_CHANNEL"),
    quantised(2, 4, F([0.5]), "PER_TENSOR"),
    shared_buffer(1, integers(0, 2, 2, 2, 9, dtype=I32)),
    shared_buffer(3),
    Case(
        "ms.MultiHeadAttention",
        *floats(3, 2, 3, 32),
        None,
        I32([2, 1, 0, 3, 6, 0, 3, 6]),
        fed=3,
        num_heads=2,
    ),
    linear(1, (2, 2, 2), (16, 16), decay=0, update_rule="delta", state=False),
    linear(4, (1, 1, 1), (8, 70), beta=0, update_rule="gated", scale=0.5),
    linear(2, (3, 3, 3), (4, 4), decay=0, beta=0, update_rule="linear"),
    Case(
        "ms.CausalConvWithState",
        floats(2, 6, 5),
        floats(6, 1, 4),
        floats(6),
        floats(2, 6, 3),
        outputs=2,
        activation="silu",
    ),
    Case(
        "ms.CausalConvWithState",
        floats(2, 1, 2, 3),
        floats(6, 1, 3),
        None,
        floats(2, 4, 2, 3),
        outputs=2,
        channels_last=1,
        dilation=2,
    ),
    Case("ms.LinearAttentionGate", floats(2, 3, 4) * 20, *floats(2, 4), floats(2, 3, 4), outputs=2),
    Case("ms.GatedRMSNorm", floats(2, 3, 32), floats(8), floats(2, 3, 32)),
    Case(
        "ms.GatedRMSNorm", floats(3, 8), floats(8), floats(3, 8), activation="sigmoid", epsilon=0.5
    ),
    Case("ms.GatedAdd", *floats(2, 2, 3, 8), floats(2, 3, 1), fed=3),
    multimodal(floats(2, 5, 32), mrope_section=[2, 3, 3], num_heads=2),
    multimodal(
        floats(2, 3, 5, 24),
        mrope_section=[5, 2, 1],
        mrope_layout=1,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=3,
    ),
]


def results_of(case, device):
    return [y.numpy() for y in tw.Model(case.source(), device).run(case.inputs).values()]


@each(CASES)
def test_operator(kind, case):
    case.check(kind)


@each(WINDOWS + RECURRENCES)
def test_every_variant(device, case):
    check_every_variant(device, case.source(), case.inputs, case.tolerance, at_most=2)


def test_norms_of_queries_and_keys(kind):
    case = grouped(
        3, 4, [6], {**TABLES, 14: floats(16), 15: floats(16)}, do_rotary=1, k_norm_epsilon=0.5
    )
    wanted = reference_for(onnx.load_from_string(case.source())).run(None, case.inputs)
    for actual, expected in zip(results_of(case, kind), wanted, strict=True):
        assert_close(actual, expected)


def test_scores_of_multi_head_attention(kind):
    arguments = *floats(3, 2, 3, 32), None, None, floats(1, 2, 3, 3)
    case = Case(
        "ms.MultiHeadAttention",
        *arguments,
        fed=3,
        outputs=["y", "", "", "qk"],
        num_heads=2,
        unidirectional=1,
    )
    wanted = ort.InferenceSession(case.source()).run(None, case.inputs)
    for actual, expected in zip(results_of(case, kind), wanted, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("capacity", [6, 9])
def test_a_sliding_cache_over_many_steps(kind, capacity):
    """Its rows past those that it holds are unspecified."""
    ours = theirs = np.zeros((2, 1, 2, capacity, 16), F)
    total = 0
    for length in [2, 1, 1, 4, 1, 1, 1, 11, 1, 1, 1, 1, 3]:
        total += length
        case = grouped(length, theirs, [total - 1], **SLIDING)
        y, *theirs = judge(case.source()).run(None, case.inputs)
        case.inputs |= dict(zip(["a3", "a4"], ours, strict=True))
        actual, *ours = results_of(case, kind)
        assert_close(actual, y)
        stride = capacity - 5
        held = total - stride * -(-max(total - capacity, 0) // stride)
        assert_close(np.array(ours)[..., :held, :], np.array(theirs)[..., :held, :])


@pytest.mark.parametrize("attributes", [{}, SLIDING])
def test_padded_chunks(kind, attributes):
    counts, lasts = [2, 4, 0], [4, 9, 5]
    case = grouped(
        4, 6 if attributes else 12, lasts, {**TABLES, 16: I32(counts)}, do_rotary=1, **attributes
    )
    actual, wanted = results_of(case, kind), judge(case.source()).run(None, case.inputs)
    for i, (count, last) in enumerate(zip(counts, lasts, strict=True)):
        assert_close(actual[0][i, :count], wanted[0][i, :count])
        assert_close(actual[1][i, :, : last + 1], wanted[1][i, :, : last + 1])


def test_a_borrowed_cache_still_grows_in_place(kind):
    def feed(cache, length):
        total = cache[0].shape[2] + length
        tensors = {
            "q": floats(1, length, 64),
            "kv": floats(1, length, 32),
            "k": cache[0],
            "v": cache[1],
        }
        return tensors | {"last": I32([total - 1]), "total": np.array(total, I32)}

    def attention(inputs, outputs):
        return node(
            "GroupQueryAttention",
            [*inputs, "last", "total"],
            outputs,
            domain="com.microsoft",
            **HEADS,
        )

    nodes = [
        attention(["q", "kv", "kv", "k", "v"], ["a", "k2", "v2"]),
        attention(["a", "none", "none", "k2", "v2"], ["y", "k3", "v3"]),
    ]
    cache = [np.zeros((1, 2, 0, 16), F)] * 2
    source = build(
        nodes, feed(cache, 1), {"none": np.zeros((1, 0, 32), F)}, ["y", "k2", "v2"], open_axes=True
    )
    model, reference, kept = tw.Model(source, kind), judge(source), []
    for length in [200, *[1] * 8]:
        if len(kept) == 4:
            before = _native.counters(kind._handle)["live_bytes"]
        inputs = feed(cache, length)
        y, *cache = model.run(inputs).values()
        kept.append(cache)
        assert_close(y, reference.run(None, {n: peek(x) for n, x in inputs.items()})[0])
    assert _native.counters(kind._handle)["live_bytes"] - before < np.asarray(cache[0]).nbytes


@pytest.mark.parametrize("steps", [2, 5])
def test_a_window_of_states(kind, steps):
    """Slot j holds what a run over the steps up to it would leave."""
    recurrence = linear(steps, (2, 2, 2), (4, 4), state_window=3)
    arguments = floats(2, 6, steps), floats(6, 1, 4), None, floats(3, 2, 6, 3)
    convolution = Case("ms.CausalConvWithState", *arguments, outputs=2, state_window=3)
    for case, axis in [(recurrence, 1), (convolution, 2)]:
        states = results_of(case, kind)[1]
        arrays = case.inputs | case.constants
        given = {a.name: a.i for a in case.nodes[0].attribute if a.name != "state_window"}
        for slot, end in enumerate(range(steps - 2, steps + 1)):
            cut = [
                x
                if x is None or (axis, i) == (2, 1)
                else x[-1]
                if i == 3
                else x.take(range(end), axis)
                for i, x in enumerate(map(arrays.get, case.nodes[0].input))
            ]
            plain = Case(f"ms.{case.op}", *cut, outputs=2, **given)
            wanted = judge(plain.source()).run(None, plain.inputs)[1] if end > 0 else 0 * states[0]
            assert_close(states[slot], wanted)


def test_linear_attention_is_not_unrolled(kind):
    short, long = (tw.Model(linear(n, (2, 2, 4), (16, 16)).source(), kind) for n in (2, 300))
    assert len(short.explain().dispatches) == len(long.explain().dispatches) <= 4


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(F, 1e-5), (np.float16, 2e-3), (bfloat16, 2e-2), (np.float64, 1e-5)]
)
def test_sparse_attention(kind, dtype, tolerance):
    """ONNX Runtime needs one buffer for a cache's past and present, so NumPy judges this."""
    if dtype == np.float64 and kind.kind == "webgpu":
        pytest.skip("it has no float64")
    layouts = np.tril(integers(0, 2, 2, 3, 3)) | np.eye(3, dtype=int)
    starts = I32(np.pad(layouts.sum(2).cumsum(1), [(0, 0), (1, 0)]))
    columns = I32(
        [np.pad(c := x.nonzero()[1], (0, 6 - len(c)), constant_values=-1) for x in layouts]
    )
    q, (k, v), caches = floats(1, 20, 64), floats(2, 1, 20, 32), floats(2, 1, 2, 48, 16)
    q, k, v, caches = (x.astype(dtype) for x in (q, k, v, caches))
    arguments = q, k, v, *caches, starts, columns, I32(41), I32([41])
    case = Case("ms.SparseAttention", *arguments, fed=5, outputs=3, sparse_block_size=16, **HEADS)
    y, *presents = results_of(case, kind)
    caches[:, :, :, 21:41] = np.stack([k, v]).reshape(2, 1, 20, 2, 16).transpose(0, 1, 3, 2, 4)
    assert_close(np.array(presents), caches)
    q, (keys, values) = F(q), F(caches)[:, 0, :, :41].repeat(2, 1)
    seen = np.tril(layouts.repeat(16, 1).repeat(16, 2))[[0, 1, 0, 1], 21:41, :41]
    weights = np.exp(np.einsum("shd,htd->hst", q.reshape(20, 4, 16), keys) / 4) * seen
    wanted = np.einsum("hst,htd->shd", weights / weights.sum(2, keepdims=True), values)
    assert_close(y, wanted.reshape(1, 20, 64).astype(dtype), tolerance)
