"""Operators along axes. Each takes a sketch and an array with an axis, and adds a node."""

import numpy as np

from .sketch import Result, ints, is_float, real


def _axis(s, x):
    return s.draws.between(-x.ndim, x.ndim - 1)


def _sum_slack(count):
    return 8 + 2 * np.sqrt(count)


def reduce(s, x):
    axes = s.draws.order(x.ndim)[: s.draws.between(1, x.ndim)]
    keep, arguments = s.draws.below(2), [x, s.fixed(ints(*axes))]
    along = {"axis": tuple(axes), "keepdims": bool(keep)}
    count = np.prod([x.shape[axis] for axis in axes])
    name = s.draws.pick(["Sum", "Max", "Min", "Mean", "Prod", "L1", "SumSquare", "L2", "LogSumExp"])
    if name in ("Max", "Min") and count > 0:
        y = getattr(np, name.lower())(real(x) if is_float(x) else x, **along).astype(x.dtype)
        return s.exact(f"Reduce{name}", arguments, y, keepdims=keep)
    if not is_float(x):
        name = "Prod" if name == "Prod" else "Sum"
        y = getattr(np, name.lower())(x, dtype=x.dtype, **along)
        return s.exact(f"Reduce{name}", arguments, y, keepdims=keep)
    a = real(x)
    if name == "LogSumExp" and count > 0:
        y = np.log(
            np.exp(
                a - (top := np.nan_to_num(a.max(tuple(axes), keepdims=True), posinf=0, neginf=0))
            ).sum(**along)
        )
        y = y + top.reshape(y.shape)
        return s.near(
            "ReduceLogSumExp", arguments, y, _sum_slack(count) + 4 * abs(y), keepdims=keep
        )
    functions = {
        "Sum": lambda a: a.sum(**along),
        "Mean": lambda a: a.sum(**along) / count,
        "L1": lambda a: abs(a).sum(**along),
        "SumSquare": lambda a: (a * a).sum(**along),
        "L2": lambda a: np.sqrt((a * a).sum(**along)),
    }
    name = name if name in functions else "Sum"
    slack = _sum_slack(count) * functions[name](abs(a))
    return s.near(f"Reduce{name}", arguments, functions[name](a), slack, keepdims=keep)


def arg_reduce(s, x):
    axis, keep, last = _axis(s, x), s.draws.below(2), s.draws.below(2)
    if x.shape[axis] == 0:
        return reduce(s, x)
    op, function = s.draws.pick([("ArgMax", np.argmax), ("ArgMin", np.argmin)])
    a = real(x) if is_float(x) else x
    y = function(np.flip(a, axis) if last else a, axis, keepdims=bool(keep))
    y = x.shape[axis] - 1 - y if last else y
    return s.exact(op, [x], y, axis=axis, keepdims=keep, select_last_index=last)


def cumulative_sum(s, x):
    axis, reverse = _axis(s, x), s.draws.below(2)

    def sums(a):
        turned = np.flip(a, axis) if reverse else a
        turned = np.cumsum(turned, axis, a.dtype)
        return np.flip(turned, axis) if reverse else turned

    arguments = [x, s.fixed(np.int64(axis))]
    if not is_float(x):
        return s.exact("CumSum", arguments, sums(x), reverse=reverse)
    slack = _sum_slack(x.shape[axis]) * sums(abs(real(x)))
    return s.near("CumSum", arguments, sums(real(x)), slack, reverse=reverse)


def softmax(s, x):
    axis = _axis(s, x)
    below = real(x) - real(x).max(axis, keepdims=True, initial=-np.inf)
    y = below - np.log(np.exp(below).sum(axis, keepdims=True))
    slack = _sum_slack(x.shape[axis]) + 16 + 4 * abs(y)
    if s.draws.one_in(3):
        return s.near("LogSoftmax", [x], y, slack, axis=axis)
    return s.near("Softmax", [x], np.exp(y), slack * np.exp(y), axis=axis)


def norm(s, x):
    first, centres = s.draws.below(x.ndim), s.draws.below(2)
    axes, count = tuple(range(first, x.ndim)), np.prod(x.shape[first:])
    scale, a = s.array(x.dtype, x.shape[first:], 0), real(x)
    centred = a - a.sum(axes, keepdims=True) / count if centres else a
    spread = np.sqrt((centred**2).sum(axes, keepdims=True) / count + 2.0**-10)
    size = (abs(a) + centres * abs(a).sum(axes, keepdims=True) / count) / spread
    y = centred / spread
    if x.dtype != np.float64:  # As ONNX defines these, the squares are summed in float32.
        size = np.where((centred**2).sum(axes, keepdims=True) > 2.0**127, 2.0**23 * abs(y), size)
    return s.near(
        "LayerNormalization" if centres else "RMSNormalization",
        [x, scale],
        y * real(scale),
        2 * _sum_slack(count) * (size + abs(y)) * real(scale),
        axis=first,
        epsilon=2.0**-10,
    )


def top_k(s, x):
    axis, largest = _axis(s, x), s.draws.below(2)
    k = min(s.draws.pick([1, 2, 5, 10_000]), x.shape[axis])
    ranks = np.unique(real(x) if is_float(x) else x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    names = s.node("TopK", x, s.fixed(ints(k)), outputs=2, axis=axis, largest=largest)
    s.outputs.append(Result(names[1], order, order.dtype))
    return Result(names[0], np.take_along_axis(x, order, axis), x.dtype)


def scatter(s, x):
    axis, shape = _axis(s, x), list(x.shape)
    shape[axis] = s.draws.pick([1, 2, 9]) if x.shape[axis] else 0
    indices = s.rng().integers(-x.shape[axis], max(x.shape[axis], 1), shape)
    updates, y = s.array(x.dtype, shape), x.copy()
    folds = {"none": None, "max": np.maximum, "min": np.minimum}
    name, fold = s.draws.pick(
        (folds if is_float(x) else folds | {"add": np.add, "mul": np.multiply}).items()
    )
    for i in range(shape[axis]):
        places, values = indices.take([i], axis), updates.take([i], axis)
        values = fold(np.take_along_axis(y, places, axis), values) if fold else values
        np.put_along_axis(y, places, values, axis)
    return s.exact("ScatterElements", [x, indices, updates], y, axis=axis, reduction=name)


def select(s, x):
    """The size of the result depends on data."""
    if s.draws.one_in(2):
        return s.exact("NonZero", [x], np.stack(np.nonzero(x != 0)))
    axis = _axis(s, x)
    flags = s.array(np.dtype(bool), [x.shape[axis]])
    return s.exact("Compress", [x, flags], np.compress(flags, x, axis), axis=axis)


def split(s, x):
    axis = _axis(s, x)
    cuts = sorted(s.draws.between(0, x.shape[axis]) for _ in range(s.draws.pick([1, 2, 11])))
    parts = np.split(x, cuts, axis)
    sizes = s.fixed(ints(*(part.shape[axis] for part in parts)))
    names = s.node("Split", x, sizes, outputs=len(parts), axis=axis)
    order = s.draws.order(len(parts))
    s.outputs.append(Result(names[0], parts[0], x.dtype))
    y = np.concatenate([parts[i] for i in order], axis)
    return s.exact("Concat", [names[i] for i in order], y, axis=axis)
