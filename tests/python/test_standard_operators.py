"""The standard operators against ONNX Runtime, at sizes and settings that the node tests lack."""

import ml_dtypes
import numpy as np
import pytest
from graphs import Case, assert_close, build, each, floats, integers, ints, node

import tilewright as tw
from tilewright import _native

F = np.float32
IMAGE = floats(2, 4, 9, 11)
TIES = integers(0, 40, 3, 1500, dtype=F)
BYTES = integers(0, 256, 5, 700, dtype=np.uint8)
LENGTHS = ints(5, 2, 0, dtype=np.int32)
CORNERS = np.abs(floats(2, 700, 2)) * 8
BOXES = np.concatenate([CORNERS, CORNERS + 1 + np.abs(floats(2, 700, 2))], 2)
ROIS = np.abs(floats(5, 4)).cumsum(1, dtype=F) * 3 - 2


def recurrent(op, gates, *rest, **attributes):
    weights = floats(2, 6 * gates, 4) / 2, floats(2, 6 * gates, 6) / 2, floats(2, 12 * gates)
    arguments = floats(5, 3, 4), *weights, LENGTHS, floats(2, 3, 6), *rest
    outputs = 2 + (op == "LSTM")
    return Case(
        op, *arguments, outputs=outputs, direction="bidirectional", hidden_size=6, **attributes
    )


CASES = [
    Case("ConvTranspose", IMAGE, floats(4, 5, 3, 4), floats(5), strides=[2, 3], pads=[1, 0, 2, 1]),
    Case(
        "ConvTranspose",
        IMAGE,
        floats(4, 7, 2, 2),
        group=2,
        strides=[3, 2],
        dilations=[2, 3],
        output_padding=[2, 1],
    ),
    Case(
        "ConvTranspose",
        floats(1, 6, 9),
        floats(6, 1, 3),
        group=6,
        strides=[2],
        auto_pad="SAME_LOWER",
    ),
    Case("ConvTranspose", floats(1, 2, 3, 4, 3), floats(2, 3, 2, 1, 3), strides=[2, 2, 1]),
    Case(
        "MaxPool",
        IMAGE,
        outputs=2,
        kernel_shape=[3, 2],
        strides=[2, 2],
        pads=[1, 0, 1, 1],
        ceil_mode=1,
    ),
    Case("MaxPool", floats(2, 2, 4, 5, 6), outputs=2, kernel_shape=[2, 2, 3], storage_order=1),
    Case("GlobalLpPool", IMAGE, p=3),
    Case(
        "MaxRoiPool",
        IMAGE,
        F([[1, 0, 1, 9, 7], [0, 3, 2, 30, 5]]),
        fed=2,
        pooled_shape=[2, 4],
        spatial_scale=0.75,
    ),
    *(
        Case(
            "RoiAlign",
            IMAGE,
            ROIS,
            ints(0, 1, 1, 0, 1),
            fed=3,
            output_height=2,
            output_width=3,
            mode=mode,
        )
        for mode in ("avg", "max")
    ),
    Case(
        "Resize",
        F([[0, 1, 2, 3]]),
        None,
        F([1, 7]),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    Case("Resize", IMAGE, None, F([1, 1, 0.7, 1.5]), mode="linear"),
    Case(
        "Resize",
        IMAGE,
        None,
        None,
        ints(2, 4, 4, 25),
        mode="cubic",
        coordinate_transformation_mode="align_corners",
    ),
    Case("Resize", IMAGE, F([1, 1, 0.6, 2.5]), opset=10),
    Case("Upsample", IMAGE, opset=7, mode="linear", scales=[1.0, 1.0, 2.0, 3.0]),
    *(
        Case("GridSample", IMAGE, floats(2, 5, 6, 2), fed=2, mode=mode, padding_mode=edge)
        for mode, edge in [("linear", "reflection"), ("nearest", "border"), ("cubic", "zeros")]
    ),
    Case("Pad", IMAGE, ints(0, 1, -2, 3, 1, 0, 2, -4), F(7)),
    Case("Pad", IMAGE, opset=7, mode="reflect", pads=[0, 0, 2, 3, 0, 0, 8, 1]),
    Case(
        "Einsum", floats(3, 4, 5), floats(5, 3, 6), floats(6, 2), fed=3, equation="abc,cad,de->eb"
    ),
    Case("TopK", TIES, ints(300), outputs=2),
    Case("TopK", TIES.T.astype(np.int64), ints(1), outputs=2, axis=0, largest=0),
    Case("Unique", TIES[0], outputs=4, sorted=0),
    Case("NonZero", floats(7, 5, 600) > 1),
    Case("NonZero", np.zeros((2, 3), F)),
    Case("CumSum", floats(2, 20000), np.int64(1), exclusive=1, reverse=1),
    Case("CumSum", integers(-(2**40), 2**40, 3, 300, 5), np.int64(1)),
    Case(
        "ScatterElements",
        floats(9, 5),
        integers(-9, 9, 300, 4),
        floats(300, 4),
        fed=3,
        reduction="add",
    ),
    Case("ScatterElements", BYTES, integers(0, 700, 5, 400), BYTES[:, :400], fed=3, axis=1),
    Case(
        "ScatterND",
        floats(4, 5, 8),
        integers(0, 4, 6, 7, 2),
        floats(6, 7, 8),
        fed=3,
        reduction="max",
    ),
    Case("GatherND", floats(2, 5, 6, 3), integers(-5, 5, 2, 4, 2), fed=2, batch_dims=1),
    Case("GatherElements", floats(4, 5, 6), integers(-5, 5, 3, 9, 6), fed=2, axis=1),
    Case("NonMaxSuppression", BOXES, floats(2, 3, 700), ints(500), F([0.3]), F([-1]), fed=2),
    Case("NonMaxSuppression", BOXES, floats(2, 1, 700), ints(9), fed=2, center_point_box=1),
    recurrent("RNN", 1, activations=["LeakyRelu", "Softsign"], activation_alpha=[0.3, 0.0]),
    recurrent("GRU", 3, clip=1.5),
    recurrent("GRU", 3, linear_before_reset=1),
    recurrent("LSTM", 4, floats(2, 3, 6), floats(2, 18)),
    recurrent("LSTM", 4, input_forget=1),
    Case("DFT", floats(2, 2048, 2), inverse=1),
    Case("STFT", floats(1, 4000, 1), np.int64(512), floats(1024)),
    Case(
        "MatMulInteger",
        BYTES,
        integers(-64, 64, 700, 9, dtype=np.int8),
        np.uint8(3),
        integers(-9, 9, 9, dtype=np.int8),
    ),
    Case("MatMulInteger", np.full((2, 3001), 255, np.uint8), np.full((3001, 3), 255, np.uint8)),
    Case(
        "ConvInteger",
        BYTES.reshape(1, 50, 7, 10),
        integers(0, 256, 6, 25, 3, 4, dtype=np.uint8),
        np.uint8(9),
        np.uint8(200),
        group=2,
        pads=[1, 2, 1, 0],
    ),
    Case("DynamicQuantizeLinear", floats(5000), outputs=3),
    Case("DequantizeLinear", np.uint8([0, 1, 127, 128, 129, 255, 10, 200]), F(0.5), np.uint8(128)),
    Case(
        "DequantizeLinear",
        integers(-8, 8, 5, 40).astype(ml_dtypes.int4),
        floats(5, 3),
        integers(-8, 8, 5, 3).astype(ml_dtypes.int4),
        fed=0,
        block_size=16,
    ),
    Case("ReduceProd", 1 + floats(3, 500) / 50, ints(1)),
    Case("Mod", integers(-(2**62), 2**62, 50), integers(-(2**35), 2**35, 50), fed=2),
    Case("LogSoftmax", IMAGE * 50, opset=11, axis=2),
]


@each(CASES)
def test_operator(kind, case):
    case.check(kind)


@each([case for case in CASES if case.op in ("NonMaxSuppression", "CumSum", "TopK")])
def test_without_optional_features(device, case):
    case.check(device)


def test_quantising_to_four_bits_saturates_there(kind):
    nodes = [
        node("QuantizeLinear", ["x", "s", "z"], ["q"]),
        node("DequantizeLinear", ["q", "s", "z"], ["y"]),
    ]
    x = np.arange(-30, 30, dtype=F) / 4
    source = build(nodes, {"x": x}, {"s": F(0.5), "z": ml_dtypes.int4(2)}, opset=21)
    assert_close(tw.Model(source, kind).run({"x": x})["y"], np.rint(x * 2).clip(-10, 5) / 2, 0)


@pytest.mark.parametrize(
    "case",
    [
        Case("GatherElements", floats(3, 4), ints([0, 4]), fed=2, axis=1),
        Case("GatherND", floats(3, 4), ints([2, 4]), fed=2),
        Case("ScatterElements", floats(3, 4), ints([4, 0]), floats(1, 2), fed=3, axis=1),
        Case("ScatterND", floats(3, 4), ints([0, 4]), floats(1), fed=3),
    ],
    ids=lambda case: case.op,
)
def test_an_index_out_of_range_is_reported(kind, case):
    with pytest.raises(tw.Error, match=f"{case.op}.*index 4 is out of range for axis 1 of size 4"):
        tw.Model(case.source(), kind).run(case.inputs)["y0"].numpy()


def test_noise_has_its_distribution_and_differs_between_runs_and_nodes(kind):
    nodes = [
        node("RandomNormalLike", ["x"], ["y"], mean=3.0, scale=2.0),
        node("RandomUniform", [], ["u"], shape=[40000], low=-1.0),
        node("RandomUniform", [], ["v"], shape=[40000], low=-1.0),
        node("Bernoulli", ["x"], ["b"]),
        node("Multinomial", ["odds"], ["m"], sample_size=40000),
    ]
    inputs = {"x": np.full(40000, 0.25, F), "odds": np.log(F([[1, 3, 6]]))}
    source = build(nodes, inputs, outputs="yuvbm")
    model = tw.Model(source, kind)
    y, u, v, b, m = (x.numpy() for x in model.run(inputs).values())
    again = model.run(inputs)["u"].numpy()
    measured = [y.mean(), y.std(), u.mean(), u.var(), b.mean(), *np.bincount(m[0]) / m.size]
    assert np.allclose(measured, [3, 2, 0, 1 / 3, 0.25, 0.1, 0.3, 0.6], 0, 0.04)
    assert np.allclose(np.corrcoef([y, u, v, again, np.roll(u, 1)]), np.eye(5), 0, 0.03)
    seeded = build([node("RandomUniform", [], ["y"], shape=[99], seed=5.0)], {})
    assert_close(*(tw.Model(seeded, device).run({})["y"] for device in (kind, "cpu")))


def test_the_docs_list_the_registry():
    """tools/operator_table.py writes that page."""
    import operator_table

    assert _native.operators()
    assert operator_table.PAGE.read_text() == operator_table.page()
