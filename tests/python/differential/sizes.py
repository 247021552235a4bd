"""One loaded model at many sizes, against a fresh model for each. A plan that served a size which
one of its guards should have turned away shows as another result, or one in place of an error."""

from dataclasses import replace

import numpy as np
import onnx

import tilewright as tw

from . import variations
from .networks import Network

SIZES = [0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 33]


def results(model, feed):
    """The shape and the bits of each output, or None for a refusal."""
    try:
        outputs = [y.numpy() for y in model.run(feed).values()]
    except tw.Error:
        return None
    return [(y.shape, y.dtype, np.where(y == y, y, np.zeros_like(y)).tobytes()) for y in outputs]


def first_difference(source, feeds, device):
    try:
        used = tw.Model(source, device)
    except tw.Error:
        return None
    for i, feed in enumerate(feeds):
        actual, wanted = results(used, feed), results(tw.Model(source, device), feed)
        if actual != wanted:
            history = [[x.shape for x in earlier.values()] for earlier in feeds[: i + 1]]
            shown = [r and [shape for shape, *_ in r] for r in (actual, wanted)]
            return f"differs at the last of {history}: it gives {shown[0]} for {shown[1]}"
    return None


def fault_of_network(draws, device):
    network = Network(draws, is_open=True)
    source = network.source(dict.fromkeys(network.outputs))
    feeds = [network.feed(draws.pick(SIZES), draws.pick(SIZES)) for _ in range(8)]
    fault = first_difference(source, feeds, device)
    story = onnx.printer.to_text(onnx.load_from_string(source).graph)
    return fault and "\n".join([fault, *(line[:200] for line in story.splitlines())])


def fault_of_operator(draws, device):
    """Axes of equal size change together, as an operator may need, or one changes alone."""
    case = replace(variations.draw(draws), fed=draws.pick([1, 2, 3, 99]))
    source, known = case.model(open_axes=True)
    sizes = sorted({n for x in known.values() for n in x.shape})
    if not sizes or "Random" in case.op or case.op in ("Bernoulli", "Multinomial", "Dropout"):
        return None
    feeds = [known]
    for _ in range(7):
        old, new = draws.pick(sizes), draws.pick(SIZES)
        new = draws.pick([new, new, old + 1, 2 * old])
        only = draws.pick([None, None, None, draws.below(4)])
        shapes = [
            [new if n == old and only in (None, axis) else n for axis, n in enumerate(x.shape)]
            for x in known.values()
        ]
        if max(np.prod(shape) for shape in shapes) < 50_000:
            feeds.append({n: np.resize(known[n], s) for n, s in zip(known, shapes, strict=True)})
    fault = first_difference(source, feeds[:: draws.pick([1, -1])], device)
    return fault and f"{case} {fault}"
