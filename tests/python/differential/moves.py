"""Operators that only move elements. Each gives its node's parts, and the same move in NumPy."""

import math

import numpy as np

from .sketch import ints


def _axis(s, x):
    return s.draws.between(-x.ndim, x.ndim - 1)


def transpose(s, x):
    order = s.draws.order(x.ndim)
    return "Transpose", [], {"perm": order}, lambda a: a.transpose(order)


def reshape(s, x):
    sizes = [x.shape[i] for i in s.draws.order(x.ndim)]
    cut = s.draws.below(x.ndim + 1)
    shape = [math.prod(sizes[:cut]), *sizes[cut:]][:8] if cut or x.ndim < 8 else sizes
    return "Reshape", [s.fixed(ints(*shape))], {"allowzero": 1}, lambda a: a.reshape(shape)


def slices(s, x):
    axis, step = _axis(s, x), s.draws.pick([1, 2, -1, 3, -2, 1])
    size = x.shape[axis]
    start, stop = s.draws.between(-size, size), s.draws.between(-size - 2, size + 2)
    stop = s.draws.pick([2**62 * np.sign(step), stop])
    key = (slice(None),) * (axis % x.ndim) + (slice(start, stop, step),)
    return "Slice", [s.fixed(ints(n)) for n in (start, stop, axis, step)], {}, lambda a: a[key]


def expand(s, x):
    shape = [s.draws.pick([1, 2, 5]) if n == 1 and x.size < 2000 else n for n in x.shape]
    return "Expand", [s.fixed(ints(*shape))], {}, lambda a: np.broadcast_to(a, shape)


def tile(s, x):
    repeats = [1] * x.ndim
    for _ in range(2):
        repeats[_axis(s, x)] = s.draws.pick([2, 1, 3])
    return "Tile", [s.fixed(ints(*repeats))], {}, lambda a: np.tile(a, repeats)


def pad(s, x):
    mode = s.draws.pick(["constant", "edge", "reflect", "wrap"]) if x.size else "constant"
    widths = np.zeros((x.ndim, 2), np.int64)
    for _ in range(2):
        widths[_axis(s, x)] = s.draws.below(5), s.draws.below(5)
    return "Pad", [s.fixed(widths.T.ravel())], {"mode": mode}, lambda a: np.pad(a, widths, mode)


def _indices(s, size, shape):
    dtype = s.draws.pick([np.int64, np.int32])
    return s.rng().integers(-size, size, shape, dtype) if size else np.zeros(shape, dtype)


def gather(s, x):
    axis = _axis(s, x)
    size = x.shape[axis]
    indices = _indices(s, size, s.shape(0, min(2, 9 - x.ndim), 20) if size else [0])
    return "Gather", [indices], {"axis": axis}, lambda a: np.take(a, indices, axis)


def gather_elements(s, x):
    axis, shape = _axis(s, x), list(x.shape)
    shape[axis] = s.draws.pick([1, 3, 9]) if shape[axis] else 0
    indices = _indices(s, x.shape[axis], shape)
    return (
        "GatherElements",
        [indices],
        {"axis": axis},
        lambda a: np.take_along_axis(a, indices, axis),
    )


def gather_nd(s, x):
    count = s.draws.pick([1, 3, 9]) if x.size else 0
    columns = [_indices(s, n, [count]) for n in x.shape[: s.draws.between(1, x.ndim)]]
    return "GatherND", [np.stack(columns, 1).astype(np.int64)], {}, lambda a: a[tuple(columns)]


def triangle(s, x):
    if x.ndim < 2:
        return transpose(s, x)
    upper, k = s.draws.below(2), s.draws.between(-3, 3)
    function = np.triu if upper else np.tril
    return "Trilu", [s.fixed(np.int64(k))], {"upper": upper}, lambda a: function(a, k)


def move(s, result):
    """Its slack moves with it."""
    x = result.value
    ways = [transpose, reshape, slices, expand, tile, pad, gather, gather_elements, gather_nd]
    op, arguments, attributes, function = (s.draws.pick([*ways, triangle]) if x.ndim else reshape)(
        s, x
    )
    return type(result)(
        s.node(op, result.name, *arguments, **attributes)[0],
        np.asarray(function(x)),
        result.dtype,
        None if result.slack is None else function(result.slack),
    )
