"""Every operator, in each type and with each attribute, as a variation on a known case.

The cases are ONNX's node tests and our own. ONNX Runtime and ONNX's evaluator judge a variation,
in a wider type if they lack its own.
"""

import functools
import importlib
import inspect
import warnings
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime as ort
from conformance import as_array, counts, node_tests, refusals_of
from graphs import Case, build, judge, node
from onnx.reference import ReferenceEvaluator

import tilewright as tw
from tilewright import _native

from .formulas import FORMULAS
from .sketch import BOOL, TYPES, is_float, real

EVERY_TYPE = list(dict.fromkeys(TYPES))
# A share of the largest value.
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-4, "float64": 2e-4}
CASE_MODULES = ["microsoft_operators", "standard_operators", "operators", "agreement"]
CASE_MODULES += ["decoder_operators", "mixtures", "qlinear", "packing"]
ort.set_default_logger_severity(4)


@dataclass(frozen=True)
class Variation:
    domain: str
    op: str
    opset: int
    arguments: list  # None is left out.
    outputs: list
    attributes: dict
    fed: int = 1
    first_types: tuple = ()  # Those of the known case.
    tolerance: float = 0

    def groups(self):
        """The places of the arguments that the schema ties to each type variable."""
        if not onnx.defs.has(self.op, self.domain):
            formal = [x.typeStr for x in microsoft_schemas()[self.op].inputs]
        else:
            formal = [
                x.type_str for x in onnx.defs.get_schema(self.op, self.opset, self.domain).inputs
            ]
        places = defaultdict(list)
        for i, x in enumerate(self.arguments):
            variable = formal[min(i, len(formal) - 1)]
            if x is not None and "(" not in variable:
                places[variable].append(i)
        return places

    def changed(self, places, change):
        arguments = [change(x) if i in places else x for i, x in enumerate(self.arguments)]
        return replace(self, arguments=arguments)

    def model(self, open_axes=False):
        names = ["" if x is None else f"a{i}" for i, x in enumerate(self.arguments)]
        given = [(n, np.asarray(x)) for n, x in zip(names, self.arguments, strict=True) if n]
        only = node(self.op, names, self.outputs, domain=self.domain, **self.attributes)
        feed, outputs = dict(given[: self.fed]), [name for name in self.outputs if name]
        return build([only], feed, dict(given[self.fed :]), outputs, self.opset, open_axes), feed

    def __str__(self):
        shown = [x if x is None else f"{x.dtype}{list(x.shape)}" for x in self.arguments]
        return f"{self.op}-{self.opset}{shown} {self.attributes}"[:400]


@functools.cache
def microsoft_schemas():
    return {s.name: s for s in ort.capi._pybind_state.get_all_operator_schema()}


def variation_of(only, opset, arrays):
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in only.attribute}
    arguments = [arrays.get(name) for name in only.input]
    if only.domain:
        opset = 23
    elif onnx.defs.has(only.op_type):
        opset = max(onnx.defs.get_schema(only.op_type, opset).since_version, 7)
    outputs = [name and f"y{i}" for i, name in enumerate(only.output)]
    types = tuple(x if x is None else x.dtype for x in arguments)
    return Variation(only.domain, only.op_type, opset, arguments, outputs, attributes, 1, types)


def cases_in(holder):
    if isinstance(holder, Case):
        yield holder
    elif isinstance(holder, list | tuple):
        for part in holder:
            yield from cases_in(part)
    elif inspect.isfunction(holder):
        yield from cases_in([mark.args for mark in getattr(holder, "pytestmark", [])])


@functools.cache
def known_cases():
    """By domain and operator."""
    found = []
    for case in node_tests():
        graph = case.model.graph
        if len(graph.node) == 1 and counts(case) and not refusals_of(case, "cpu"):
            names, arrays = (v.name for v in graph.input), map(as_array, case.data_sets[0][0])
            opset = case.model.opset_import[0].version
            found.append(variation_of(graph.node[0], opset, dict(zip(names, arrays, strict=True))))
    for name in CASE_MODULES:
        for case in cases_in(
            [
                x
                for _, x in inspect.getmembers(importlib.import_module(f"test_{name}"))
                if not isinstance(x, dict)
            ]
        ):
            arrays = case.inputs | case.constants
            made = variation_of(case.nodes[0], case.options["opset"], arrays)
            found.append(replace(made, tolerance=case.tolerance))
    cases = {(domain, op): [] for domain, _, op, _ in _native.operators()}
    for case in found:
        is_small = all(x is None or x.size < 20_000 for x in case.arguments)
        has_graph = any(isinstance(x, onnx.GraphProto) for x in case.attributes.values())
        if (
            is_small
            and not has_graph
            and not case.op.startswith("Cast")
            and (case.domain, case.op) in cases
        ):
            cases[case.domain, case.op].append(case)
    return cases


def retyped(x, dtype):
    """Small enough that no width of integer is wider than another."""
    if dtype.kind in "iu" and is_float(x):
        x = np.nan_to_num(real(x) * 3).clip(-9, 9)
    if dtype.kind in "iu" and x.dtype != dtype:
        x = np.abs(real(x)) % 128 if dtype.kind == "u" else real(x).clip(-127, 127)
    if dtype == np.float16:
        x = np.where(np.isfinite(real(x)), real(x).clip(-3e4, 3e4), real(x))
    with np.errstate(all="ignore"):
        return np.asarray(x).astype(dtype)


def with_type(case, variable, dtype):
    """Nothing if that would change a size, an index or the like, which only the data may."""
    groups = case.groups()
    varied = case.changed(groups[variable], functools.partial(retyped, dtype=dtype))
    for i in groups[variable]:
        old, new = case.arguments[i], varied.arguments[i]
        is_data = is_float(old) or (variable == next(iter(groups)) and old.ndim > 0)
        if not is_data and not np.array_equal(real(old), real(new)):
            return None
    return varied


def run_judge(case, evaluate):
    source, feed = case.model()
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return [np.asarray(y) for y in evaluate(source).run(None, feed)]
    except Exception:  # They have many ways to say that they lack a case, or that it is invalid.
        return None


@np.errstate(all="ignore")
def converted(x, dtype):
    return x.astype(dtype)


def other_sign(x):
    """The int8 for a uint8, or the reverse, at the same place in its range."""
    return np.asarray(x.view("u1") ^ np.uint8(128)).view("i1" if x.dtype == "u1" else "u1")


def verdicts(case):
    """The results of each judge that can run the case."""

    def typed(choose):
        pairs = zip(case.arguments, case.first_types, strict=True)
        return replace(
            case, arguments=[x if x is None else converted(x, choose(x, t)) for x, t in pairs]
        )

    forms = [
        case,
        typed(lambda x, first: "f4" if is_float(x) and x.dtype != first else x.dtype),
        typed(lambda x, first: "f4" if is_float(x) else x.dtype),
        typed(lambda x, first: "f4" if is_float(x) else "i8" if x.dtype != first else first),
        typed(lambda x, first: "f4" if x.dtype != first else first),
        typed(lambda x, first: first),
    ]
    if case.op == "QLinearConv" and case.arguments[7].dtype != case.arguments[0].dtype:
        # ONNX Runtime gives only its input's type, which holds the same results 128 apart.
        results = run_judge(case.changed([7], other_sign), judge)
        if results is not None:
            yield [other_sign(y) for y in results]
    if case.op in FORMULAS:
        with np.errstate(all="ignore"):
            yield [FORMULAS[case.op](*map(real, case.arguments), **case.attributes)]
    for form in forms:
        for evaluate in [judge] if case.domain == "com.microsoft" else [judge, ReferenceEvaluator]:
            if (results := run_judge(form, evaluate)) is not None:
                yield results


def agrees(actual, wanted, tolerance, is_rounded):
    if actual.shape != wanted.shape:
        return False
    if is_rounded and not is_float(actual):
        # A cubic may overshoot an unsigned type, which leaves the result open.
        wanted = np.where((wanted < 0) & (actual.dtype.kind == "u"), actual, wanted)
        # A 16-bit scale moves both the quotient and the zero point.
        return np.allclose(real(actual), real(wanted), tolerance, 1 + (tolerance > 1e-3))
    if not is_float(actual):
        # No integer is the right one for an infinity.
        wanted = np.where(np.isfinite(real(wanted)), wanted, actual) if is_float(wanted) else wanted
        whole = np.trunc(real(wanted)).astype(np.int64) if is_float(wanted) else wanted
        return np.array_equal(
            actual, wanted != 0 if actual.dtype == BOOL else whole.astype(actual.dtype)
        )
    tolerance = max(tolerance, TOLERANCES[actual.dtype.name])
    wanted = real(wanted.astype(actual.dtype))
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.01)
    return np.allclose(real(actual), wanted, 0, tolerance * largest, equal_nan=True)


def specified(case, results):
    """A sliding cache may hold anything past its resident rows."""
    if not case.attributes.get("sliding_window_cache"):
        return results
    totals, capacity = np.ravel(case.arguments[5]) + 1, results[1].shape[2]
    step = capacity - case.attributes["local_window_size"] + 1
    resident = totals - step * np.ceil(np.maximum(totals - capacity, 0) / step)
    is_spare = np.arange(capacity)[:, None] >= resident.reshape(-1, 1, 1, 1)
    return [
        np.where(is_spare, np.zeros_like(y), y) if i in (1, 2) else y for i, y in enumerate(results)
    ]


def outcome(case, device):
    """One of refused, unjudged, right and wrong."""
    source, feed = case.model()
    try:
        results = [y.numpy() for y in tw.Model(source, device).run(feed).values()]
    except tw.Error:
        return "refused"
    found = "unjudged"
    narrowest = (TOLERANCES.get(x.dtype.name, 0) for x in case.arguments if x is not None)
    tolerance = max([case.tolerance, *narrowest])
    # A last bit moves these by a whole step.
    is_rounded = case.op.endswith("QuantizeLinear") or case.op.startswith("QLinear")
    # ONNX's evaluator rounds an interpolated integer, and ONNX Runtime truncates it.
    is_rounded |= case.attributes.get("mode") in (b"linear", b"cubic")
    for wanted in verdicts(case):
        with np.errstate(all="ignore"):
            pairs = zip(specified(case, results), specified(case, wanted), strict=False)
            if all(agrees(*pair, tolerance, is_rounded) for pair in pairs):
                return "right"
        found = "wrong"
    return found


def draw(draws):
    """A known case with other values, another type, and the attributes of its fellows."""
    fellows = draws.pick([cases for cases in known_cases().values() if cases])
    case, rng = draws.pick(fellows), np.random.default_rng(draws.below(1000))
    attributes = dict(case.attributes)
    for _ in range(draws.below(3)):
        if other := draws.pick([x for x in fellows if x.opset == case.opset]).attributes:
            name = draws.pick(other)
            attributes[name] = other[name]
    case = replace(case, attributes=attributes, fed=draws.pick([1, 0, 2, 99]))
    for number, (variable, places) in enumerate(case.groups().items()):
        if number == 0 and is_float(case.arguments[places[0]]):
            jitter = rng.uniform(0.5, 1, case.arguments[places[0]].shape)
            case = case.changed(places[:1], lambda x, by=jitter: np.asarray(x * by).astype(x.dtype))
        if draws.one_in(2 if number == 0 else 6):
            case = with_type(case, variable, draws.pick(EVERY_TYPE)) or case
    return case


def has_a_meaning(case):
    """Mixed attributes make some cases that ONNX leaves open, or that no judge gets right."""
    given, first = case.attributes, case.arguments[0] if case.arguments else None
    if case.op.endswith("Pool"):
        is_dilated = max(given.get("dilations", [1])) > 1
        if is_dilated and given.get("auto_pad", b"").startswith(b"SAME"):
            return False
        return max(given.get("pads", [0])) < min(given.get("kernel_shape", [1]))
    if case.op == "ConvTranspose" and given.get("auto_pad", b"NOTSET") != b"NOTSET":
        # ONNX forbids the first, and ONNX Runtime refuses an output that a larger input would give.
        return "pads" not in given and (
            "output_shape" not in given or run_judge(case, judge) is not None
        )
    if case.op in ("Resize", "Upsample"):
        is_nearest = given.get("mode", b"nearest") == b"nearest"
        return not given.get("exclude_outside") if is_nearest else first.dtype != BOOL
    if case.op == "Attention" and first.ndim == 4:
        return given.get("q_num_heads", first.shape[1]) == first.shape[1]
    if case.op == "DynamicQuantizeLSTM":  # Its only judge rounds the activations, and we do not.
        return False
    # A judge scales integers in f32 or f64.
    return case.op != "Gemm" or is_float(first) or np.abs(real(first)).max(initial=0) < 2**20


def fault_of(draws, device):
    case = draw(draws)
    is_wrong = has_a_meaning(case) and outcome(case, device) == "wrong"
    return f"{case} is wrong" if is_wrong else None
