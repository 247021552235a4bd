"""Each kind of KV cache grows in place, and is still a value of its own."""

import numpy as np
import onnx
import pytest
from graphs import assert_close, floats, judge, peek
from test_open_sizes import spent

import tilewright as tw

HEADER = """<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
    g (float[1, 2, n, 8] x, float[1, 2, p, 8] k, float[1, 2, q, 8] v) =>
    (float[] y, float[] next_k, float[] next_v)"""
ATTEND = (
    "t = Transpose<perm=[0,1,3,2]>(next_k) s = MatMul(x, t) w = Softmax(s) y = MatMul(w, next_v)"
)
GROW = "Concat<axis=-2>"
KINDS = {
    "Concat": f"u = Tanh(x) next_k = {GROW}(k, x) next_v = {GROW}(v, u) {ATTEND}",
    "If": f"""u = Tanh(x) size = Size(k) is_fed = Cast<to=9>(size)
        next_k, next_v = If(is_fed) <
            then_branch = a () => (float[] a, float[] b) {{ a = {GROW}(k, x) b = {GROW}(v, u) }},
            else_branch = b () => (float[] c, float[] d) {{ c = Identity(x) d = Identity(u) }}>
        {ATTEND}""",
    "Attention": 'u = Tanh(x) y, next_k, next_v = Attention(x, x, u, "", k, v)',
    "MultiHeadAttention": """t = Transpose<perm=[0,2,1,3]>(x) rows = Constant<value_ints=[0,0,16]>()
        q = Reshape(t, rows) u = Tanh(q)
        y, next_k, next_v =
            com.microsoft.MultiHeadAttention<num_heads=2>(q, q, u, "", "", "", k, v)""",
    "GroupQueryAttention": """t = Transpose<perm=[0,2,1,3]>(x)
        rows = Constant<value_ints=[0,0,16]>()
        q = Reshape(t, rows) u = Tanh(q) a = Shape<start=2, end=3>(x) b = Shape<start=2, end=3>(k)
        both = Add(a, b) total = Cast<to=6>(both) one = Constant<value=int32{1}>()
        last = Sub(total, one)
        y, next_k, next_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(
            q, q, u, k, v, last, total)""",
}


def source_of(body):
    return onnx.parser.parse_model(f"{HEADER} {{ {body} }}").SerializeToString()


class Sequence:
    """Our cache, beside ONNX Runtime's."""

    def __init__(self, body, device):
        self.model, self.session = tw.Model(source_of(body), device), judge(source_of(body))
        self.empty = (dict.fromkeys("kv", floats(1, 2, 0, 8)),) * 2

    def step(self, caches, tokens=1):
        feed = {"x": floats(1, 2, tokens, 8)}
        y, *ours = self.model.run(feed | caches[0]).values()
        wanted, *theirs = self.session.run(None, feed | caches[1])
        assert_close(y, wanted)
        return dict(zip("kv", ours, strict=True)), dict(zip("kv", theirs, strict=True))

    def steps(self, caches, count):
        history = []
        for _ in range(count):
            history.append(caches := self.step(caches))
        return history


def assert_whole(caches):
    for name, wanted in caches[1].items():
        assert_close(peek(caches[0][name]), wanted)


def overwrite(caches):
    ours, theirs = (cache["v"] for cache in caches)
    theirs[...] = floats(*theirs.shape)
    tw.multiply(tw.asarray(theirs, ours.device), 1, out=ours)


@pytest.mark.parametrize("name", KINDS)
def test_a_step_neither_plans_nor_copies(kind, name):
    sequence = Sequence(KINDS[name], kind)
    history = sequence.steps(sequence.step(sequence.empty, 300), 4)
    cost = spent(kind, lambda: history.extend(sequence.steps(history[-1], 20)))
    assert cost["plans"] == 0
    assert cost["live_bytes"] < 3 * 2 * history[-1][1]["k"].nbytes  # All twenty are alive.
    for caches in history[::7]:
        assert_whole(caches)


@pytest.mark.parametrize("name", ["Concat", "GroupQueryAttention"])
def test_the_first_token_goes_where_the_prompt_left_room(kind, name):
    sequence = Sequence(KINDS[name], kind)
    sequence.steps(sequence.step(sequence.empty, 100), 2)
    history = [sequence.step(sequence.empty, 101)]
    cost = spent(kind, lambda: history.append(sequence.step(history[0])))
    assert cost["live_bytes"] < history[0][1]["k"].nbytes
    for caches in history:
        assert_whole(caches)


@pytest.mark.parametrize("name", KINDS)
def test_forks_and_rewinds(kind, name):
    sequence, rng = Sequence(KINDS[name], kind), np.random.default_rng(0)
    history = [sequence.step(sequence.empty, 5)]
    for _ in range(30):
        start = history[rng.integers(len(history)) if rng.random() < 0.4 else -1]
        history.append(sequence.step(start, rng.choice([1, 1, 3])))
    for caches in history:
        assert_whole(caches)


@pytest.mark.parametrize("name", KINDS)
def test_writing_to_a_cache_changes_no_other(kind, name):
    sequence = Sequence(KINDS[name], kind)
    *_, before, written, after = sequence.steps(sequence.step(sequence.empty, 5), 5)
    overwrite(written)
    for caches in (before, written, after, sequence.step(written), sequence.step(after)):
        assert_whole(caches)
    assert_whole(sequence.step([after[0] | {"k": after[1]["k"]}, after[1]]))


@pytest.mark.parametrize("name", KINDS)
def test_one_tensor_may_be_both_caches(kind, name):
    sequence = Sequence(KINDS[name], kind)
    caches = sequence.steps(sequence.step(sequence.empty, 5), 3)[-1]
    assert_whole(sequence.step([dict.fromkeys("kv", cache["k"]) for cache in caches]))
    assert_whole(caches)


def test_a_cache_that_passes_through_is_not_copied(kind):
    sequence = Sequence(f"next_k = {GROW}(k, x) next_v = Identity(v) y = Mul(x, x)", kind)
    history = sequence.steps([{"k": floats(1, 2, 5, 8), "v": floats(1, 2, 500, 8)}] * 2, 3)
    cost = spent(kind, lambda: history.extend(sequence.steps(history[-1], 10)))
    assert cost["live_bytes"] < history[-1][1]["v"].nbytes
    overwrite(history[-1])
    for caches in history[-2:]:
        assert_whole(caches)
