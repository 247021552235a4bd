"""Graphs of 5 to 30 nodes that aim at the passes.

They hold the patterns that the passes look for and near misses of them, values with several
readers, inner values that are outputs too, extreme constants, open sizes, If and Loop.
"""

import numpy as np
from graphs import node
from onnx import TensorProto, helper, numpy_helper

LARGEST = float(np.finfo("f4").max)
EXTREMES = [0.0, 1e-30, 1e30, LARGEST, -LARGEST, np.inf, 65504.0, 2.0**-14, -1.0]
OPEN, OTHER = "n", "m"


def is_fixed(size):
    return isinstance(size, int)


def resized(shape, axis, size):
    return [size if i == axis % len(shape) else n for i, n in enumerate(shape)]


class Network:
    """A size is a number, or a string that stands for one which depends on the open size.

    Each way to extend the graph takes a value and its shape, and gives another such pair, or None
    if it does not suit.
    """

    def __init__(self, draws, is_open=False):
        self.draws, self.rng = draws, np.random.default_rng(draws.below(1000))
        self.dtype = np.dtype(draws.pick(["f4", "f4", "f2"]))
        self.nodes, self.inputs, self.constants, self.count, self.depth = [], {}, {}, 0, 0
        self.weights, self.outputs = [], []  # Names.
        shape = [draws.pick([1, 2, 3, 4, 8, 12, 16, 32]) for _ in range(draws.between(2, 4))]
        while np.prod(shape) > 4096:
            shape[np.argmax(shape[:-1])] = 2
        if is_open or draws.one_in(3):
            shape[draws.below(len(shape) - 1)] = OPEN
        if is_open and draws.one_in(2):
            shape[draws.below(len(shape))] = draws.pick([OPEN, OTHER])
        self.shape, self.values = shape, [("x", shape)]
        wanted = draws.between(5, 24)
        for _ in range(100):
            if self.count >= wanted:
                break
            x = draws.pick(self.values) if draws.one_in(4) else self.values[-1]
            if made := draws.pick(WAYS)(self, *x):
                self.values.append(made)
        self.outputs.append(self.op("Neg", self.values[-1][0]))

    def op(self, op, *inputs, **attributes):
        self.count += 1
        name = f"v{self.count}"
        self.nodes.append(node(op, inputs, [name], **attributes))
        is_data = op not in ("Shape", "ReduceProd", "Loop") and self.depth == 0
        if is_data and self.draws.one_in(16):
            self.outputs.append(name)
        return name

    def given(self, array, is_fed=False):
        name = f"g{len(self.inputs) + len(self.constants)}"
        (self.inputs if is_fed else self.constants)[name] = np.asarray(array)
        return name

    def number(self, value):
        with np.errstate(over="ignore"):
            return self.given(np.array(value, self.dtype))

    def ints(self, *values):
        return self.given(np.array(values, np.int64))

    def weight(self, shape, terms=1):
        shape = [n if is_fixed(n) else 1 for n in shape]
        array = (self.rng.uniform(-1, 1, shape) / terms**0.5).astype(self.dtype)
        self.weights.append(self.given(array, self.draws.one_in(6)))
        return self.weights[-1]

    def size(self, x, axis):
        """A list of one size, which is no output."""
        self.depth += 1
        size = self.op("Gather", self.op("Shape", x), self.ints(axis))
        self.depth -= 1
        return size

    def twin(self, shape):
        return self.draws.pick([name for name, other in self.values if other == shape])

    def missed(self, right, *wrong):
        """What a pattern needs, and now and then something like it."""
        return self.draws.pick(wrong) if self.draws.one_in(10) else right

    def subgraph(self, x, shape, inputs=(), first=()):
        """A few nodes that keep the shape, and may read the values around them."""
        outer, self.nodes, self.depth = self.nodes, [], self.depth + 1
        results = [self.op("Identity", name) for name in first]
        for _ in range(self.draws.between(1, 2)):
            x = (self.draws.pick(KEEPING)(self, x, shape) or [x])[0]
        results.append(self.op("Tanh", x))
        nodes, self.nodes, self.depth = self.nodes, outer, self.depth - 1
        untyped = [helper.make_empty_tensor_value_info(name) for name in results]
        return helper.make_graph(nodes, results[-1], inputs, untyped)

    def feed(self, size, other=1):
        shape = [{OPEN: size, OTHER: other}.get(n, n) for n in self.shape]
        x = np.random.default_rng(size).uniform(-1, 1, shape).astype(self.dtype)
        return {"x": x} | self.inputs

    def source(self, outputs, change=lambda name, x: x):
        """`change` may replace each given array."""

        def declared(name, x, shape):
            code = helper.np_dtype_to_tensor_dtype(change(name, x).dtype)
            return helper.make_tensor_value_info(name, code, shape)

        graph = helper.make_graph(
            self.nodes,
            "network",
            [declared(n, x, self.shape if n == "x" else x.shape) for n, x in self.feed(1).items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(change(n, x), n) for n, x in self.constants.items()],
        )
        opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def unary(g, x, shape):
    return g.op(g.draws.pick(["Tanh", "Neg", "Relu", "Sigmoid", "Erf", "Abs"]), x), shape


def binary(g, x, shape):
    tail = shape[g.draws.below(len(shape)) :]
    other = g.weight([g.draws.pick([n, 1]) for n in tail]) if g.draws.one_in(2) else g.twin(shape)
    pair = [x, other][:: g.draws.pick([1, -1])]
    return g.op(g.draws.pick(["Add", "Sub", "Mul", "Max"]), *pair), shape


def softmax(g, x, shape):
    return g.op("Softmax", x, axis=g.draws.below(len(shape))), shape


def transpose(g, x, shape):
    order = g.draws.order(len(shape))
    return g.op("Transpose", x, perm=order), [shape[i] for i in order]


def reshape(g, x, shape):
    """As exporters write it, from the value's own shape."""
    if len(shape) == 2:
        return g.op("Unsqueeze", x, g.ints(1)), [shape[0], 1, shape[1]]
    rows = g.op("ReduceProd", g.op("Shape", x, end=2))
    target = g.op("Concat", rows, g.op("Shape", x, start=2), axis=0)
    size = shape[0] * shape[1] if all(map(is_fixed, shape[:2])) else f"({shape[0]}*{shape[1]})"
    return g.op("Reshape", x, target), [size, *shape[2:]]


def along_an_axis(g, x, shape):
    axis, way = g.draws.below(len(shape)), g.draws.below(5)
    n = shape[axis]
    if way == 0:
        op = g.draws.pick(["ReduceMean", "ReduceMax", "ReduceSum"])
        return g.op(op, x, g.ints(axis)), resized(shape, axis, 1)
    if way == 1:
        ends = g.draws.pick([(0, 2**40, axis, 2), (-1, -(2**40), axis, -2)])
        half = (n + 1) // 2 if is_fixed(n) else f"({n}/2)"
        return g.op("Slice", x, *map(g.ints, ends)), resized(shape, axis, half)
    if way == 2:
        twice = 2 * n if is_fixed(n) else f"(2*{n})"
        return g.op("Concat", x, g.twin(shape), axis=axis), resized(shape, axis, twice)
    if way == 3 and n == 1:
        sizes = resized([1] * len(shape), axis, 5)
        return g.op("Expand", x, g.ints(*sizes)), resized(shape, axis, 5)
    return g.op("Gather", x, g.ints(-1, 0, 0), axis=axis), resized(shape, axis, 3)


def counted(g, x, axis):
    """A size worked out from that of an axis, and no larger; it is 0 only if that is."""
    n, k = g.size(x, axis), g.draws.pick([2, 3, 4, 8])
    match g.draws.below(5):
        case 0:
            return g.op("Div", g.op("Add", n, g.ints(k - 1)), g.ints(k))
        case 1:
            return g.op("Min", n, g.ints(k))
        case 2:
            return g.op("Sub", n, g.op("Div", n, g.ints(k)))
        case 3:
            part = g.op("Div", g.op("Cast", n, to=TensorProto.FLOAT), g.given(np.float32(k)))
            return g.op("Cast", g.op("Ceil", part), to=TensorProto.INT64)
    is_whole = g.op("Equal", g.op("Mod", n, g.ints(k)), g.ints(0))
    return g.op("Where", is_whole, n, g.op("Min", n, g.ints(1)))


def by_sizes(g, x, shape):
    """Arithmetic on sizes decides a shape, or ends in the elements."""
    axis, way = g.draws.below(len(shape)), g.draws.below(6)
    count = counted(g, x, axis)
    changed = resized(shape, axis, f"size{g.count}")
    if way == 0:
        return g.op("Slice", x, g.ints(0), count, g.ints(axis)), changed
    if way == 1:
        return g.op("Slice", x, g.op("Neg", count), g.ints(2**40), g.ints(axis)), changed
    if way == 2:
        pads = g.op("Concat", g.ints(1), count, axis=0)
        return g.op("Pad", x, pads, "", g.ints(axis)), changed
    if way == 3:
        return g.op("Div", x, g.op("CastLike", g.op("Add", count, g.ints(1)), x)), shape
    end = g.op("Squeeze", g.size(x, axis))
    places = g.op("Range", g.given(np.int64(0)), end, g.given(np.int64(1)))
    if way == 4:
        return g.op("Gather", x, g.op("Div", places, count), axis=axis), shape
    is_kept = g.op(
        "Reshape", g.op("Less", places, count), g.ints(*resized([1] * len(shape), axis, -1))
    )
    return g.op("Mul", x, g.op("CastLike", is_kept, x)), shape


def norm(g, x, shape):
    axis = g.draws.pick([-1, -1, g.draws.below(len(shape))])

    def mean(of):
        return g.op(g.missed("ReduceMean", "ReduceMax"), of, g.ints(g.missed(axis, 0)))

    def near(right):
        return g.missed(right, x, g.twin(shape))

    centred = g.op(g.missed("Sub", "Add"), x, mean(near(x))) if g.draws.one_in(2) else x
    squared = near(centred)
    square = g.draws.pick([("Mul", squared, squared), ("Pow", squared, g.number(2))])
    spread = g.op("Sqrt", g.op("Add", mean(g.op(*square)), g.number(0.5)))
    if g.draws.one_in(3):
        return g.op("Mul", near(centred), g.op("Div", g.number(g.missed(1, 2)), spread)), shape
    return g.op("Div", near(centred), spread), shape


def rotation(g, x, shape):
    if not is_fixed(shape[-1]) or shape[-1] < 2:
        return None
    middle = g.missed(shape[-1] // 2, 1)
    first = g.op("Slice", g.missed(x, g.twin(shape)), *map(g.ints, (0, middle, -1)))
    second = g.op("Slice", x, *map(g.ints, (middle, shape[-1], -1)))
    parts = [g.op(g.missed("Neg", "Abs"), second), first]
    return g.op("Concat", *parts[:: g.missed(1, -1)], axis=-1), shape


def by_columns(g, y, columns):
    for _ in range(g.draws.below(3)):
        op = g.draws.pick(["Add", "Sub", "Mul", "Div"])
        if op == "Div":
            y = g.op(op, y, g.number(g.draws.pick([4, 3, np.full(columns, 1.5)])))
        else:
            y = g.op(op, *[y, g.weight(g.draws.pick([columns, []]))][:: g.draws.pick([1, 1, -1])])
    return y


def projection(g, x, shape, width=None):
    if not is_fixed(shape[-1]):
        return None
    width = width or g.draws.pick([16, 6, 32, 64])
    y = g.op("MatMul", x, g.weight([shape[-1], width], shape[-1]))
    return by_columns(g, y, [width]), resized(shape, -1, width)


def siblings(g, x, shape):
    if not is_fixed(shape[-1]):
        return None
    a, wide = projection(g, x, shape, 16)
    b, _ = projection(g, g.missed(x, g.twin(shape)), shape, 16)
    return g.op("Add", g.op("Softmax", a), g.op("Softmax", b)), wide


def attention(g, x, shape):
    if shape[-1] not in range(65) or shape[-2] in range(65, 10**6):
        return None
    parts = [(x, shape), (g.twin(shape), shape), (g.twin(shape), shape)]
    if g.draws.one_in(3):
        parts = [projection(g, x, shape, 16) for _ in range(3)]
    (queries, _), (keys, _), (values, result) = parts
    order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    scores = g.op("MatMul", queries, g.op("Transpose", keys, perm=order))
    scores = g.op("Div", scores, g.number(4))
    axis = g.missed(-1, -2, 0)
    # Along the batch, a mask would hide whole rows, and leave them NaN or nothing but rounding.
    if is_fixed(shape[-2]) and axis != 0 and g.draws.one_in(2):
        hidden = g.draws.pick([-1e4, np.finfo(g.dtype).min, -np.inf])
        mask = np.where(np.tri(shape[-2], dtype=bool), 0, hidden)
        scores = g.op("Add", scores, g.number(mask))
    shares = g.op("Softmax", scores, axis=axis)
    if g.draws.one_in(10):
        shares = g.op("Transpose", shares, perm=order)
    return g.op("MatMul", shares, values), result


def packed(g, x, shape):
    """A decoder's gate: an RMS norm and two 4-bit products."""
    if shape[-1] not in (16, 32, 64):
        return None
    op = g.missed("SimplifiedLayerNormalization", "LayerNormalization")
    normal, blocks = g.op(op, x, g.weight(shape[-1:]), epsilon=0.5), shape[-1] // 16

    def product(of):
        codes = g.given(g.rng.integers(0, 256, (32, blocks, 8), np.uint8))
        sizes = {"K": shape[-1], "N": 32, "bits": 4, "block_size": 16}
        scales = g.weight([32, blocks], 16 * shape[-1])
        return g.op("MatMulNBits", of, codes, scales, domain="com.microsoft", **sizes)

    gate = g.op("Sigmoid", product(normal))
    return g.op("Mul", gate, product(g.missed(normal, x))), resized(shape, -1, 32)


def convolution(g, x, shape):
    if len(shape) < 3 or not is_fixed(shape[1]):
        return None
    edge, axes = g.draws.pick([1, 3]), len(shape) - 2
    window = {"kernel_shape": [edge] * axes, "pads": [edge // 2] * 2 * axes}
    if g.draws.one_in(5):
        return g.op("MaxPool", x, **window), shape
    groups = g.draws.pick([1, 1, shape[1]])
    width = g.draws.pick([4, 16]) if groups == 1 else groups
    kernel = [width, shape[1] // groups, *[edge] * axes]
    y = g.op("Conv", x, g.weight(kernel, np.prod(kernel[1:])), group=groups, **window)
    if g.draws.one_in(2):
        statistics = [g.weight([width]) for _ in range(3)]
        y = g.op("BatchNormalization", y, *statistics, g.number(np.full(width, 0.7)))
    return by_columns(g, y, [width, *[1] * axes]), resized(shape, 1, width)


def repeat(g, x, shape):
    pair = [g.op("Softmax", x, axis=g.missed(-1, 0)) for _ in range(2)]
    return g.op("Max", g.op("Softmax", pair[0], axis=0), pair[1]), shape


def extreme(g, x, shape):
    """Only an output, since what operators make of NaN is tested elsewhere."""
    y, shape = (g.draws.one_in(2) and projection(g, x, shape)) or (x, shape)
    choices = [1, g.draws.pick(EXTREMES)]
    constant = g.number(g.rng.choice(choices, shape[-1] if is_fixed(shape[-1]) else 1))
    g.outputs.append(g.op(g.draws.pick(["Mul", "Div", "Add"]), y, constant))


def agreeing_readers(g, x, shape):
    """However a value is rounded, its peak is one of its elements, and is below none."""
    if g.draws.one_in(2):
        x = g.op("ReduceSum", x, g.ints(-1))
    axis = g.ints(g.draws.below(len(shape)))
    peak = g.op("ReduceMax", x, axis)
    g.depth += 1  # Rounding decides which element it is.
    is_peak = g.op("Cast", g.op("Equal", x, peak), to=TensorProto.INT32)
    g.depth -= 1
    g.outputs += [g.op("ReduceMax", is_peak, axis), g.op("Greater", x, peak)]


def branch(g, x, shape):
    if g.depth > 1:
        return None
    way = g.draws.below(3)
    if way == 2:
        size = g.op("ReduceProd", g.op("Shape", x), keepdims=0)
        condition = g.op("Greater", size, g.given(np.int64(100)))
    else:
        condition = g.given(g.draws.one_in(2), way == 1)
    branches = {f"{name}_branch": g.subgraph(x, shape) for name in ("then", "else")}
    return g.op("If", condition, **branches), shape


def loop(g, x, shape):
    if g.depth > 1:
        return None
    trips = g.given(np.int64(g.draws.below(4)), g.draws.one_in(3))
    counter, going, carried = (f"{role}_{trips}" for role in "icv")
    inputs = [
        helper.make_tensor_value_info(counter, TensorProto.INT64, []),
        helper.make_tensor_value_info(going, TensorProto.BOOL, []),
        helper.make_empty_tensor_value_info(carried),
    ]
    return g.op("Loop", trips, "", x, body=g.subgraph(carried, shape, inputs, [going])), shape


KEEPING = [unary, binary, binary, softmax, norm, rotation, branch, loop]
WAYS = [
    *KEEPING,
    *[unary, transpose, transpose, reshape, along_an_axis, along_an_axis, along_an_axis],
    *[projection, projection, siblings, attention, packed, convolution, convolution],
    *[repeat, extreme, agreeing_readers, by_sizes, by_sizes],
]
