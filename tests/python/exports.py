"""Drives an exported model as its users do, on us and on ONNX Runtime side by side."""

import re

import numpy as np
import onnx
from graphs import assert_close, floats, integers, judge, node
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright import _native

PROMPT, TOKENS = 11, 20
# A share of the largest value. ONNX Runtime rounds float16 after each operator.
TOLERANCES = {"float32": 1e-4, "float16": 2e-2}


def spell_out_norms(graph, attention):
    """ONNX Runtime's CPU provider refuses the norms of Q and K as inputs of attention."""
    given = {a.name: helper.get_attribute_value(a) for a in attention.attribute}
    nodes = []
    for i, heads in enumerate([given["num_heads"], given["kv_num_heads"]]):
        name = f"{attention.output[0]} {i}"
        for part, shape in {"heads": [0, 0, heads, -1], "rows": [0, 0, -1]}.items():
            graph.initializer.append(numpy_helper.from_array(np.array(shape), f"{name} {part}"))
        epsilon = given.get(f"{'qk'[i]}_norm_epsilon", given.get("qk_norm_epsilon", 1e-6))
        inputs = [f"{name} split", attention.input[14 + i]]
        nodes += [
            node("Reshape", [attention.input[i], f"{name} heads"], [f"{name} split"]),
            node("SimplifiedLayerNormalization", inputs, [f"{name} normed"], epsilon=epsilon),
            node("Reshape", [f"{name} normed", f"{name} rows"], [name]),
        ]
        attention.input[i] = name
    attention.input[14:16] = ["", ""]
    return nodes


def spell_out_mixture(graph, mixture):
    """Nor has it GeGLU experts. Here every expert takes every token, with weights from NumPy."""
    given = {a.name: helper.get_attribute_value(a) for a in mixture.attribute}
    assert (given["expert_weight_bits"], given["swiglu_fusion"]) == (4, 1)
    stored = {x.name: x for x in graph.initializer}
    weights = {}
    for layer, names in {"first": mixture.input[2:5], "second": mixture.input[5:8]}.items():
        pairs, scales, bias = (numpy_helper.to_array(stored[name]) for name in names)
        values = np.stack([pairs & 15, pairs >> 4], -1).reshape(*scales.shape, -1) - np.float32(8)
        weights[layer] = (values * scales[..., None]).reshape(*bias.shape, -1).transpose(0, 2, 1)
        weights[f"{layer}_bias"] = np.float32(bias[:, None])
    experts = onnx.parser.parse_graph(f"""
    g (given, routes) => (result)
    <int64[1] k = {{{given["k"]}}}, int64[1] first_axis = {{0}}, int64[1] last_axis = {{-1}},
     int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] end = {{99999}}, float zero = {{0}}> {{
        x = Cast<to = 1>(given) rows = Flatten<axis = -1>(x) logits = Cast<to = 1>(routes)
        product = MatMul(rows, first) both = Add(product, first_bias)
        gate = Slice(both, first_axis, end, last_axis, two)
        linear = Slice(both, one, end, last_axis, two)
        active = com.microsoft.FastGelu(gate) inner = Mul(active, linear)
        outer = MatMul(inner, second) all = Add(outer, second_bias)
        best, chosen = TopK(logits, k) shares = Softmax(best) nothing = Mul(logits, zero)
        spread = ScatterElements<axis = 1>(nothing, chosen, shares)
        mixed = Einsum<equation = "te,etw->tw">(spread, all)
        shape = Shape(x) shaped = Reshape(mixed, shape) result = CastLike(shaped, given) }}""")
    experts.initializer.extend(numpy_helper.from_array(x, n) for n, x in weights.items())
    experts = onnx.compose.add_prefix_graph(experts, mixture.output[0])
    graph.initializer.extend(experts.initializer)
    ends = zip(mixture.input, experts.input, strict=False)
    return [
        *(node("Identity", [outer], [inner.name]) for outer, inner in ends),
        *experts.node,
        node("Identity", [experts.output[0].name], mixture.output),
    ]


def reference_for(model):
    nodes = []
    for one in model.graph.node:
        if any(attribute.s == b"geglu" for attribute in one.attribute):
            nodes += spell_out_mixture(model.graph, one)
            continue
        if one.op_type == "GroupQueryAttention" and any(one.input[14:16]):
            nodes += spell_out_norms(model.graph, one)
        nodes.append(one)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return judge(model.SerializeToString())


class Pair:
    def __init__(self, path, device):
        proto = onnx.load(path)
        levels = [
            a for one in proto.graph.node for a in one.attribute if a.name == "accuracy_level"
        ]
        # On a CPU it would round the activations to int8, and a last bit would move a whole step.
        for level in levels:
            level.i = 0
        source = proto.SerializeToString() if levels and device.kind == "cpu" else path
        self.model, self.device = tw.Model(source, device), device
        self.inputs = {x.name: x.type.tensor_type for x in proto.graph.input}
        self.outputs = [y.name for y in proto.graph.output]
        self.fixed = {}  # The caches that do not grow, and their lengths.
        self.shares_buffers = False
        for one in proto.graph.node:
            given = {a.name: a.i for a in one.attribute}
            if given.get("sliding_window_cache"):
                self.fixed |= dict.fromkeys(one.input[3:5], given["local_window_size"])
            if one.op_type == "SparseAttention":
                self.fixed |= dict.fromkeys(one.input[3:5], PROMPT + TOKENS)
                self.shares_buffers = True
        self.reference = reference_for(proto)

    def typed(self, feed):
        dtypes = {n: helper.tensor_dtype_to_np_dtype(x.elem_type) for n, x in self.inputs.items()}
        return {n: np.asarray(x, dtypes[n]) for n, x in feed.items() if n in self.inputs}

    def shape(self, name):
        return [d.dim_value or d.dim_param for d in self.inputs[name].shape.dim]

    def past_of(self, output):
        names = (output.replace("present", past) for past in ("past", "past_key_values"))
        return next((n for n in names if n != output and n in self.inputs), None)

    def empty_caches(self, head):
        sizes = {"batch_size": 1, "kv_cache_dim": head}
        return self.typed(
            {
                name: np.zeros(
                    [
                        x if isinstance(x, int) else sizes.get(x, self.fixed.get(name, 0))
                        for x in self.shape(name)
                    ]
                )
                for name in self.inputs
                if name.startswith("past")
            }
        )

    def run_reference(self, feed):
        if not self.shares_buffers:
            return dict(zip(self.outputs, self.reference.run(None, feed), strict=True))
        binding, results = self.reference.io_binding(), {}
        for name, x in feed.items():
            binding.bind_cpu_input(name, x)
        for name in self.outputs:
            if (past := self.past_of(name)) in self.fixed:
                x = results[name] = feed[past]
                binding.bind_output(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
            else:
                binding.bind_output(name)
        self.reference.run_with_iobinding(binding)
        return dict(zip(self.outputs, binding.copy_outputs_to_cpu(), strict=True)) | results

    def compare(self, feed, ours=None, theirs=None):
        """Each runtime takes its own caches. Only the first output is read from the device."""
        feed = self.typed(feed)
        actual = self.model.run(feed | (ours or {}))
        wanted = self.run_reference(feed | {n: x.copy() for n, x in (theirs or {}).items()})
        for name in self.outputs if ours is None else self.outputs[:1]:
            assert_close(actual[name], wanted[name], TOLERANCES.get(wanted[name].dtype.name), name)
        return actual, wanted

    def waits(self):
        return _native.counters(self.device._handle)["waits"]


def generate(first, rest, context, head=32):
    """Runs a prompt and then tokens, and gives the waits of each token."""
    theirs = first.empty_caches(head) | {n: x for n, x in context.items() if n.startswith("past")}
    ours, ids, length, waits = dict(theirs), integers(3, 300, 1, PROMPT), 0, []
    for pair in [first] + [rest] * TOKENS:
        positions = np.arange(length, length := length + ids.shape[1])[None]
        if "position_ids" in pair.inputs and len(pair.shape("position_ids")) == 3:
            positions = np.stack([positions, positions // 2, positions // 3])
        feed = {"input_ids": ids, "position_ids": positions, "attention_mask": np.ones((1, length))}
        feed |= {"use_cache_branch": [length > PROMPT], "cache_position": positions[0]}
        feed |= {n: x for n, x in context.items() if not n.startswith("past")}
        before = pair.waits()
        actual, wanted = pair.compare(feed, ours, theirs)
        waits.append(pair.waits() - before)
        ids = wanted["logits"][:, -1:].argmax(-1)
        for name in pair.outputs:
            # A merged decoder gives its cross-attention cache only once.
            if (past := rest.past_of(name)) and (length == PROMPT or "encoder" not in name):
                ours[past], theirs[past] = actual[name], wanted[name]
    return waits[1:]


def check_encoder_and_decoder(encoder, decoder):
    feed = {"input_ids": integers(3, 300, 1, 13), "attention_mask": np.ones((1, 13))}
    feed |= dict.fromkeys(["input_features", "audio_features"], floats(1, 80, 3000))
    _, encoded = encoder.compare(feed)
    context = {"encoder_hidden_states": encoded[encoder.outputs[0]]}
    context |= {"encoder_attention_mask": feed["attention_mask"]}
    context |= {re.sub("^present", "past", n): x for n, x in encoded.items() if "present" in n}
    return generate(decoder, decoder, context)
