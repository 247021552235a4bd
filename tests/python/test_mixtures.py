"""Mixtures of experts against ONNX Runtime, or NumPy for the forms that its CPU provider lacks."""

import numpy as np
import pytest
from graphs import Case, assert_close, check_every_variant, each, floats, integers

import tilewright as tw

F, U8 = np.float32, np.uint8
EXPERTS, WIDTH, INNER = 5, 64, 96
GATED = {"activation_type": "swiglu", "swiglu_fusion": 1}


def dense(tokens, dtype=F, inner=INNER, **attributes):
    first = inner * (2 if "swiglu_fusion" in attributes else 1)
    arguments = (
        floats(tokens, WIDTH),
        floats(tokens, EXPERTS),
        floats(EXPERTS, first, WIDTH) / 8,
        floats(EXPERTS, first),
        floats(EXPERTS, WIDTH, inner) / 8,
        floats(EXPERTS, WIDTH),
    )
    tolerance = 1e-5 if dtype == F else 4e-3
    return Case(
        "ms.MoE", *(x.astype(dtype) for x in arguments), fed=2, tolerance=tolerance, **attributes
    )


def packed(tokens, bits=4, block=None, zeros=False, shares=None, **attributes):
    layers, points = [], []
    for n, k in [(INNER * (2 if "swiglu_fusion" in attributes else 1), WIDTH), (WIDTH, INNER)]:
        scales = (EXPERTS, n, k // block) if block else (EXPERTS, n)
        weights = integers(0, 256, EXPERTS, n, k * bits // 8, dtype=U8)
        layers += [weights, floats(*scales) / 2**bits / 2, floats(EXPERTS, n)]
        points.append(
            integers(0, 256, *scales[:-1], -(-scales[-1] * bits // 8), dtype=U8) if zeros else None
        )
    arguments = (
        floats(1, tokens, WIDTH),
        floats(tokens, EXPERTS),
        *layers,
        *[None] * 3,
        *points,
        None,
        shares,
    )
    attributes |= {"block_size": block} if block else {}
    return Case("ms.QMoE", *arguments, fed=2, tolerance=1e-4, expert_weight_bits=bits, **attributes)


TILED = [packed(1, block=32, k=2, **GATED), packed(9, k=2, **GATED), dense(40, k=2, **GATED)]
CASES = [
    *TILED,
    dense(1, k=3, normalize_routing_weights=1, activation_type="gelu"),
    dense(7, np.float16, k=2, activation_type="silu"),
    dense(2, inner=24, activation_type="identity"),
    dense(3, k=2, swiglu_limit=0.7, activation_alpha=1.7, activation_beta=1.0, **GATED),
    packed(70, block=16, zeros=True, k=3, normalize_routing_weights=1, **GATED),
    packed(2, bits=8, zeros=True, **GATED),
    packed(3, bits=2, block=32, k=2, **GATED),
    packed(4, shares=np.abs(floats(4, EXPERTS)), k=2, **GATED),
    packed(4, shares=np.abs(floats(4, EXPERTS)), k=2, normalize_routing_weights=1, **GATED),
]


def run(case, device):
    return tw.Model(case.source(), device).run(case.inputs)["y0"]


@each(CASES)
def test_operator(kind, case):
    case.check(kind)


@each(TILED)
def test_every_variant(device, case):
    check_every_variant(device, case.source(), case.inputs, case.tolerance, at_most=1)


@pytest.mark.parametrize("favourite", [None, 0, EXPERTS - 1])
def test_ties_and_experts_that_take_every_token(kind, favourite):
    case = packed(33, k=2, **GATED)
    logits = case.inputs["a1"] = np.round(case.inputs["a1"])
    if favourite is not None:
        logits[:, favourite] = 9
    case.check(kind)


@pytest.mark.parametrize(
    ("activation", "fusion", "formula"),
    [
        ("swiglu", 0, lambda g, u: g / (1 + np.exp(-g)) * u),
        ("silu", 0, lambda g, u: g / (1 + np.exp(-g)) * u),
        ("relu2", 0, lambda g, u: np.maximum(g, 0) ** 2 * u),
        (
            "geglu",
            2,
            lambda g, u: g / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (g + 0.044715 * g**3))) * u,
        ),
    ],
)
def test_gates_that_onnx_runtime_runs_only_on_gpus(kind, activation, fusion, formula):
    x, logits = floats(3, WIDTH), floats(3, EXPERTS)
    (gate, up), down = floats(2, EXPERTS, INNER, WIDTH) / 8, floats(EXPERTS, WIDTH, INNER)
    weights = (
        (np.concatenate([gate, up], 1), None, down) if fusion else (gate, None, down, None, up)
    )
    case = Case(
        "ms.MoE",
        x,
        logits,
        *weights,
        activation_type=activation,
        swiglu_fusion=fusion,
        normalize_routing_weights=1,
    )
    wanted = [
        down[e] @ formula(gate[e] @ row, up[e] @ row)
        for row, e in zip(x, logits.argmax(1), strict=True)
    ]
    assert_close(run(case, kind), F(wanted))


def test_a_mixture_narrower_than_a_block(kind):
    first, second = U8([0x88, 0x88, 0x9A, 0xB8]), U8([0x88, 0x88, 0x99, 0x79])
    layers = (
        first.reshape(2, 2, 1),
        F([[1, 1], [1, 0.5]]),
        None,
        second.reshape(2, 2, 1),
        F([[1, 1], [1, 2]]),
    )
    case = Case("ms.QMoE", F([[1, 2]]), F([[0, 1]]), *layers, normalize_routing_weights=1)
    assert_close(run(case, kind), F([[7, 2]]))


def test_a_step_reads_only_the_chosen_experts(kind):
    """It has a row for each choice, and no copy of any weights."""
    plan = tw.Model(packed(1, block=32, k=2, **GATED).source(), kind).explain()
    products = [list(d.shape) for d in plan.dispatches if d.primitive == "quantised"]
    assert products == [[2, 2 * INNER], [2, WIDTH]]
    assert plan.peak_bytes - plan.weight_bytes < plan.weight_bytes / EXPERTS / 2


def test_a_group_out_of_range_is_an_error(kind):
    case = Case("GroupedMatMul", floats(1, 4), floats(3, 4, 2), np.array([[0, 3]]), fed=3, opset=29)
    with pytest.raises(tw.Error, match="index 3 is out of range"):
        run(case, kind).numpy()
