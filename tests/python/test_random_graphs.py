"""Seeded random graphs against ONNX Runtime, so that fusion meets views and diamonds."""

import os

import numpy as np
import pytest
from graphs import assert_matches_onnx_runtime, build, node

import tilewright as tw
from tilewright import _native

# The mean of a normalised row is nothing but the rounding errors of terms of this size.
CANCELLED = 0.1


class RandomGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs = [], {}, {}
        shape = [
            int(size) for size in self.rng.choice([1, 2, 3, 4, 8, 12, 16], self.rng.integers(2, 5))
        ]
        self.values = [(self.given(shape, self.inputs), shape)]
        for _ in range(self.rng.integers(2, 14)):
            x, shape = self.values[-1] if self.rng.random() < 0.75 else self.pick(self.values)
            op, inputs, attributes, shape = self.pick(self.choices(x, shape))()
            self.values.append((f"v{len(self.values)}", shape))
            self.nodes.append(node(op, inputs, [self.values[-1][0]], **attributes))
        self.outputs = list(dict.fromkeys([self.values[-1][0], self.pick(self.values[1:])[0]]))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def given(self, shape, group):
        name = f"g{len(self.inputs) + len(self.constants)}"
        group[name] = self.rng.uniform(-1, 1, shape).astype(np.float32)
        return name

    def weights(self, shape):
        return self.given(shape, self.pick([self.inputs, self.constants]))

    def numbers(self, values):
        name = f"n{len(self.constants)}"
        self.constants[name] = np.array(values, np.int64)
        return name

    def inner(self, op, *inputs, **attributes):
        """A node on the way to a value."""
        self.nodes.append(node(op, inputs, [f"i{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def motifs(self, shape):
        """What the passes look for."""
        return [self.norm, self.scaled, self.siblings, self.attention] + [self.rotation] * (
            shape[-1] % 2 == 0
        )

    def norm(self, x, shape):
        last = self.numbers([-1])
        if self.rng.random() < 0.5:
            x = self.inner("Sub", x, self.inner("ReduceMean", x, last))
        self.constants["half"] = np.float32(0.5)
        variance = self.inner("ReduceMean", self.inner("Mul", x, x), last)
        return "Div", [x, self.inner("Sqrt", self.inner("Add", variance, "half"))], {}, shape

    def projection(self, x, shape):
        y = self.inner("MatMul", x, self.given([shape[-1], 16], self.constants))
        for _ in range(self.rng.integers(3)):
            pair = [y, self.given(self.pick([[16], []]), self.constants)]
            y = self.inner(self.pick(["Add", "Sub", "Mul"]), *pair[:: self.pick([1, 1, -1])])
        return y

    def scaled(self, x, shape):
        return "Tanh", [self.projection(x, shape)], {}, [*shape[:-1], 16]

    def siblings(self, x, shape):
        pair = [self.inner("Softmax", self.projection(x, shape)) for _ in range(2)]
        return "Add", pair, {}, [*shape[:-1], 16]

    def attention(self, x, shape):
        queries, keys, values = (self.projection(x, shape) for _ in range(3))
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        scores = self.inner(
            "MatMul", self.inner("Tanh", queries), self.inner("Transpose", keys, perm=order)
        )
        weights = self.inner("Softmax", self.inner("Add", scores, self.weights([shape[-2]])))
        return "MatMul", [weights, values], {}, [*shape[:-1], 16]

    def rotation(self, x, shape):
        edges = [0, shape[-1] // 2, shape[-1]]
        first, second = (
            self.inner("Slice", x, *(self.numbers([n]) for n in (*edges[i : i + 2], -1)))
            for i in (0, 1)
        )
        return "Concat", [self.inner("Neg", second), first], {"axis": -1}, shape

    def choices(self, x, shape):
        rank = len(shape)
        axis, order = int(self.rng.integers(rank)), [int(i) for i in self.rng.permutation(rank)]
        twin = self.pick([name for name, other in self.values if other == shape])
        binary = self.pick(["Add", "Sub", "Mul", "Max"])

        def resized(size, at=axis):
            return [size if i == at else n for i, n in enumerate(shape)]

        shuffled = [shape[i] for i in order]
        joined = [shuffled[0] * shuffled[1], *shuffled[2:]] if rank > 2 else [*shuffled, 1]
        ends = (-1, -(2**40), axis, -2) if order[0] else (0, 2**40, axis, 2)
        options = [
            lambda: (self.pick(["Tanh", "Neg", "Relu", "Sigmoid"]), [x], {}, shape),
            lambda: (binary, [x, twin], {}, shape),
            lambda: (
                binary,
                [self.weights([self.pick([n, 1]) for n in shape[axis:]]), x],
                {},
                shape,
            ),
            lambda: ("Transpose", [x], {"perm": order}, shuffled),
            lambda: ("Reshape", [x, self.numbers(joined)], {}, joined),
            lambda: (
                "Slice",
                [x, *(self.numbers([n]) for n in ends)],
                {},
                resized((shape[axis] + 1) // 2),
            ),
            lambda: ("Concat", [x, twin], {"axis": axis}, resized(2 * shape[axis])),
            lambda: (
                self.pick(["ReduceMean", "ReduceMax"]),
                [x, self.numbers([axis])],
                {},
                resized(1),
            ),
            lambda: (
                "Expand",
                [x, self.numbers(resized(5 if shape[axis] == 1 else 1))],
                {},
                resized(5) if shape[axis] == 1 else shape,
            ),
            lambda: ("Softmax", [x], {"axis": axis}, shape),
            lambda: ("Gather", [x, self.numbers([-1, 0, 0])], {"axis": axis}, resized(3)),
            lambda: ("MatMul", [x, self.weights([shape[-1], 6])], {}, resized(6, rank - 1)),
        ]
        options += [lambda motif=motif: motif(x, shape) for motif in self.motifs(shape)]
        if rank > 2:
            window, padding = [3] * (rank - 2), {"pads": [1] * (2 * rank - 4)}
            options += [
                lambda: ("Conv", [x, self.weights([4, shape[1], *window])], padding, resized(4, 1)),
                lambda: (
                    "Conv",
                    [x, self.weights([4, shape[1], *[1] * (rank - 2)])],
                    {},
                    resized(4, 1),
                ),
                lambda: ("MaxPool", [x], {"kernel_shape": window, **padding}, shape),
            ]
        return options


@pytest.mark.parametrize("part", range(2))
def test_random_graphs(device, part):
    # A software GPU takes long to compile the kernels of each.
    count = int(os.environ.get("TILEWRIGHT_RANDOM_CASES", 20 if device.software else 1000))
    for seed in range(part, count, 2):
        graph = RandomGraph(seed)
        source = build(graph.nodes, graph.inputs, graph.constants, graph.outputs)
        try:
            assert_matches_onnx_runtime(
                source, graph.inputs, tw.Model(source, device), least=CANCELLED
            )
        except (AssertionError, tw.Error) as error:
            pytest.fail(f"seed {seed}, {[n.op_type for n in graph.nodes]}: {error}")


PASSES = [
    "norms",
    "rotations",
    "maps",
    "epilogues",
    "attention",
    "gains",
    "siblings",
    "prologues",
    "repeats",
]


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_alone_and_its_absence_change_no_result(name):
    device = tw.Device("cpu", threads=1)

    def run(source, graph, skipped):
        _native.skip_passes(device._handle, skipped)
        model = tw.Model(source, device)
        assert_matches_onnx_runtime(source, graph.inputs, model, least=CANCELLED)
        return model.explain()

    changed = 0
    for seed in range(150):
        graph = RandomGraph(seed)
        source = build(graph.nodes, graph.inputs, graph.constants, graph.outputs)
        alone = run(source, graph, [other for other in PASSES if other != name])
        without = run(source, graph, [name])
        changed += without != run(source, graph, []) or alone != run(source, graph, PASSES)
    _native.skip_passes(device._handle, [])
    assert changed > 0
