"""com.microsoft operators against ONNX Runtime, or NumPy where its CPU provider lacks one."""

import ml_dtypes
import numpy as np
import pytest
from differential.formulas import FORMULAS
from graphs import (
    Case,
    assert_close,
    build,
    check,
    check_every_variant,
    each,
    floats,
    integers,
    ints,
    judge,
    node,
    peek,
)

import tilewright as tw
from tilewright import _native

F, I32, U8 = np.float32, np.int32, np.uint8
X = floats(2, 5, 32)
TABLES = floats(600, 8), floats(600, 8)
MASK = I32([[1, 1, 1, 1, 1, 1, 1], [0, 1, 1, 1, 1, 0, 0]])


def packed(bits, depth, columns, block, rows=1, zeros=None, dtype=F, bias=None, tolerance=1e-5):
    blocks = -(-depth // block)
    points = {
        "packed": integers(0, 256, columns, -(-blocks * bits // 8), dtype=U8),
        "float": floats(columns, blocks) + 8,
        None: None,
    }[zeros]
    weights = integers(0, 256, columns, blocks, block * bits // 8, dtype=U8)
    arguments = (
        floats(1, rows, depth).astype(dtype),
        weights,
        floats(columns, blocks).astype(dtype),
        points,
        None,
        bias,
    )
    return Case(
        "ms.MatMulNBits",
        *arguments,
        tolerance=tolerance,
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )


def grouped(length, past, total, lasts, *rest, batch=1, joined=False, **attributes):
    given = [floats(batch, length, 16 * heads) for heads in (4, 2, 2)]
    given = [np.concatenate(given, 2), None, None] if joined else given
    caches = [floats(batch, 2, past, 16) if past else None for _ in range(2)]
    arguments = *given, *caches, I32(lasts), I32(total), *rest
    fed = sum(x is not None for x in arguments[:7])
    return Case(
        "ms.GroupQueryAttention",
        *arguments,
        fed=fed,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


PACKED = [
    packed(4, 576, 200, 32),
    packed(4, 100, 37, 16, rows=7, zeros="packed", bias=floats(37)),
    packed(4, 256, 16, 128, rows=70, zeros="float"),
    packed(8, 96, 20, 32, rows=2, zeros="packed"),
    packed(2, 128, 24, 64),
    packed(4, 64, 32, 32, rows=3, dtype=np.float16, tolerance=4e-3),
]
CASES = [
    Case("ms.QuantizeLinear", X, F(0.05), np.uint16(300)),
    Case(
        "ms.DequantizeLinear",
        integers(0, 256, 3, 4, dtype=U8),
        F([1, 2, 3]),
        U8([9, 0, 200]),
        axis=0,
    ),
    Case(
        "ms.MatMulBnb4",
        X,
        integers(0, 256, 128, dtype=U8),
        floats(8),
        K=32,
        N=8,
        block_size=32,
        quant_type=1,
    ),
    Case(
        "ms.GatherBlockQuantized",
        integers(0, 256, 9, 32, dtype=U8),
        integers(-9, 9, 2, 3),
        floats(9, 4),
        integers(0, 256, 9, 2, dtype=U8),
        fed=2,
        block_size=16,
    ),
    Case(
        "ms.GatherBlockQuantized",
        integers(0, 256, 9, 32, dtype=U8),
        ints(8, 0),
        floats(9, 2),
        fed=2,
        block_size=16,
        bits=8,
    ),
    Case(
        "ms.GatherBlockQuantized",
        integers(-8, 8, 9, 40).astype(ml_dtypes.int4),
        ints(8, 0, 3),
        floats(9, 3),
        fed=0,
        block_size=16,
    ),
    Case(
        "ms.GatherBlockQuantized",
        integers(0, 16, 40, 5).astype(ml_dtypes.uint4),
        ints(39, 0),
        floats(3, 5),
        integers(0, 16, 3, 5).astype(ml_dtypes.uint4),
        fed=0,
        block_size=16,
        quantize_axis=0,
    ),
    grouped(9, 0, 9, [8], *TABLES, do_rotary=1),
    grouped(1, 300, 301, [300], *TABLES, do_rotary=1, rotary_interleaved=1, joined=True),
    grouped(5, 7, 12, [11], local_window_size=4, softcap=2.0, scale=0.4),
    grouped(1, 7, 8, [7, 7], None, None, None, floats(2, 1, 1, 8), floats(4), batch=2),
    grouped(
        3, 4, 7, [6], floats(9, 8), floats(9, 8), ints([8, 2, 5]), do_rotary=1, smooth_softmax=1
    ),
    Case(
        "ms.MultiHeadAttention",
        X,
        floats(2, 7, 32),
        floats(2, 7, 16),
        floats(80),
        MASK,
        floats(1, 4, 5, 7),
        fed=6,
        num_heads=4,
    ),
    Case(
        "ms.MultiHeadAttention",
        X,
        X,
        X,
        None,
        None,
        None,
        floats(2, 4, 3, 8),
        floats(2, 4, 3, 8),
        fed=5,
        outputs=3,
        num_heads=4,
        unidirectional=1,
    ),
    Case(
        "ms.MultiHeadAttention",
        X,
        floats(2, 4, 7, 8),
        floats(2, 4, 7, 8),
        None,
        I32([7, 3]),
        fed=4,
        num_heads=4,
        scale=0.5,
    ),
    Case(
        "ms.Attention",
        X,
        floats(32, 80) / 4,
        floats(80),
        I32([5, 3]),
        num_heads=2,
        qkv_hidden_sizes=[32, 32, 16],
    ),
    Case(
        "ms.Attention",
        X,
        floats(32, 96) / 4,
        floats(96),
        MASK,
        floats(2, 2, 2, 2, 16),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    Case("ms.RotaryEmbedding", X, integers(0, 600, 2, 5), *TABLES, fed=2),
    Case(
        "ms.RotaryEmbedding",
        floats(2, 3, 5, 20),
        ints(4),
        *TABLES,
        fed=2,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=3,
    ),
    Case(
        "ms.SkipLayerNormalization",
        X,
        X[0],
        floats(32),
        floats(32),
        floats(32),
        fed=2,
        outputs=["y", "", "", "sum"],
    ),
    Case(
        "ms.SkipSimplifiedLayerNormalization",
        X,
        X**2,
        floats(32),
        fed=2,
        outputs=["y", "", "", "sum"],
        epsilon=0.1,
    ),
    Case("SimplifiedLayerNormalization", X, floats(32), epsilon=0.1),
    Case(
        "ms.EmbedLayerNormalization",
        integers(0, 9, 2, 7, dtype=I32),
        MASK,
        floats(9, 16),
        floats(12, 16),
        floats(2, 16),
        floats(16),
        floats(16),
        np.sort(MASK)[:, ::-1].copy(),
        fed=2,
        outputs=3,
    ),
    Case(
        "ms.FusedConv",
        floats(1, 3, 6, 6),
        floats(4, 3, 3, 3),
        floats(4),
        floats(1, 4, 4, 4),
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
    Case(
        "ms.FusedConv",
        floats(1, 3, 6, 6),
        floats(4, 3, 3, 3),
        activation="LeakyRelu",
        activation_params=[0.2],
    ),
    Case("ms.FusedGemm", X[0], floats(7, 32), floats(7), transB=1, activation="Tanh", alpha=0.25),
    Case("ms.FusedMatMul", X, floats(2, 5, 3), transA=1, alpha=0.5),
    *(Case(f"ms.{op}", X * 3, floats(32)) for op in ("BiasGelu", "FastGelu")),
    *(Case(f"ms.{op}", X * 3) for op in ("Gelu", "QuickGelu")),
    Case(
        "ms.DynamicQuantizeMatMul",
        X,
        integers(0, 128, 32, 9, dtype=U8),
        floats(9),
        integers(0, 128, 9, dtype=U8),
        floats(9),
    ),
    Case(
        "ms.MatMulIntegerToFloat",
        integers(0, 256, 5, 32, dtype=U8),
        integers(0, 128, 32, 9, dtype=U8),
        F([0.1]),
        floats(9),
        U8([7]),
    ),
    # ONNX Runtime rounds the activations to 8 bits, and we do not.
    Case(
        "ms.DynamicQuantizeLSTM",
        floats(4, 1, 8),
        integers(0, 128, 1, 8, 20, dtype=U8),
        integers(0, 128, 1, 5, 20, dtype=U8),
        *[None] * 5,
        F([0.005]),
        U8([64]),
        F([0.005]),
        U8([64]),
        outputs=3,
        hidden_size=5,
        tolerance=8e-2,
    ),
]


@each(CASES)
def test_operator(kind, case):
    case.check(kind)


@each(PACKED)
def test_every_variant_of_packed_weights(device, case):
    check_every_variant(device, case.source(), case.inputs, case.tolerance, at_most=2)


@pytest.mark.parametrize(("rows", "dispatches"), [(1, 2), (3, 2), (9, 4)])
def test_a_gated_layer_of_packed_weights(device, rows, dispatches):
    shapes = {"gate": (96, 64), "up": (96, 64), "down": (64, 96)}
    constants = {"gain": floats(64)}
    for name, (columns, depth) in shapes.items():
        constants[name] = integers(0, 256, columns, depth // 32, 16, dtype=U8)
        constants[f"{name} scale"] = floats(columns, depth // 32) / 30

    def product(x, name, y):
        sizes = dict(zip("NK", shapes[name], strict=True))
        return node(
            "MatMulNBits",
            [x, name, f"{name} scale"],
            [y],
            domain="com.microsoft",
            block_size=32,
            **sizes,
        )

    nodes = [
        node("SimplifiedLayerNormalization", ["x", "gain"], ["n"], epsilon=0.5),
        product("n", "gate", "g"),
        product("n", "up", "u"),
        node("QuickGelu", ["g"], ["s"], domain="com.microsoft"),
        node("Mul", ["s", "u"], ["h"]),
        product("h", "down", "d"),
        node("Add", ["d", "x"], ["y"]),
    ]
    model = check(device, nodes, {"x": floats(1, rows, 64)}, constants)
    assert len(model.explain().dispatches) == dispatches


@pytest.mark.parametrize("table", [0, 1])
def test_weights_that_pick_from_a_table(kind, table):
    arguments = floats(2, 3, 35), integers(0, 256, 123, dtype=U8), floats(16)
    Case("ms.MatMulBnb4", *arguments, K=35, N=7, block_size=16, quant_type=table).check(kind)


def test_weights_stay_packed(kind):
    case = packed(4, 512, 256, 32, rows=100)
    plan = tw.Model(case.source(), kind).explain()
    assert plan.weight_bytes == sum(x.nbytes for x in case.constants.values())
    assert plan.peak_bytes - plan.weight_bytes == 100 * (512 + 256) * 4


IMAGES, GAINS = floats(2, 3, 5, 8), list(floats(2, 8))


@each(
    [
        Case("ms.SkipGroupNorm", IMAGES, *GAINS, floats(2, 8), floats(8), groups=2, activation=1),
        Case("ms.GroupNorm", floats(2, 8, 3, 5), *GAINS, groups=2, activation=0, channels_last=0),
        Case("ms.BiasAdd", IMAGES[0], floats(8), IMAGES[1]),
        Case("ms.BiasSplitGelu", IMAGES[0], floats(8)),
        Case("ms.BiasSoftmax", IMAGES, floats(2, 8), axis=3, is_inner_broadcast=1),
        Case("ms.BiasSoftmax", IMAGES, floats(5, 8), axis=3, is_inner_broadcast=0),
    ]
)
def test_those_that_onnx_runtime_runs_only_on_gpus(kind, case):
    attributes = {a.name: a.i for a in case.nodes[0].attribute}
    wanted = FORMULAS[case.op](*(case.inputs | case.constants).values(), **attributes)
    assert_close(tw.Model(case.source(), kind).run(case.inputs)["y0"], F(wanted))


class Decoder:
    """One layer whose cache is fed back, beside ONNX Runtime."""

    def __init__(self, device, batch=1):
        self.batch, self.empty = batch, [np.zeros((batch, 2, 0, 16), F)] * 2
        inputs = self.feed(self.empty, 3)
        attention = node(
            "GroupQueryAttention",
            ["x", "", "", "k", "v", "last", "total", "c", "s"],
            ["y", "k2", "v2"],
            domain="com.microsoft",
            num_heads=4,
            kv_num_heads=2,
            do_rotary=1,
        )
        source = build(
            [attention],
            inputs,
            dict(zip("cs", TABLES, strict=True)),
            ["y", "k2", "v2"],
            open_axes=True,
        )
        self.model, self.judge = tw.Model(source, device), judge(source)

    def feed(self, cache, length):
        total = cache[0].shape[2] + length
        last = np.full(self.batch, total - 1, I32)
        return {
            "x": floats(self.batch, length, 128),
            "k": cache[0],
            "v": cache[1],
            "last": last,
            "total": np.array(total, I32),
        }

    def step(self, cache, length=1, **changes):
        inputs = self.feed(cache, length) | changes
        results = list(self.model.run(inputs).values())
        expected = self.judge.run(None, {name: peek(x) for name, x in inputs.items()})
        for actual, wanted in zip(results, expected, strict=True):
            if not changes or actual is results[0]:
                assert_close(peek(actual), wanted)
        return results[1:]


def test_a_growing_cache_is_not_copied(kind):
    decoder = Decoder(kind)
    caches = [decoder.step(decoder.empty, 245)]
    for _ in range(5):
        caches.append(decoder.step(caches[-1]))
    before = _native.counters(kind._handle)["live_bytes"]
    for _ in range(5):
        caches.append(decoder.step(caches[-1]))
    assert _native.counters(kind._handle)["live_bytes"] - before < np.asarray(caches[0][0]).nbytes
    for _ in range(3):  # Past the room that it began with.
        caches.append(decoder.step(caches[-1]))


def test_no_caller_sees_a_cache_change(kind):
    decoder = Decoder(kind, batch=2)
    root = decoder.step(decoder.empty, 4)
    first = decoder.step(root)
    kept = [peek(x) for x in root + first]
    decoder.step(decoder.step(root))
    # A shorter sample writes over a position that the cache shows.
    decoder.step(first, last=I32([5, 2]))
    for tensor, copy in zip(root + first, kept, strict=True):
        assert np.array_equal(tensor, copy)
    with pytest.raises(tw.Error, match=r"GroupQueryAttention.*seqlens_k holds 6"):
        decoder.step(first, last=I32([5, 6]))
