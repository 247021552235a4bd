"""`compile`, which traces a function of tensors into one fused plan."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

from . import _native
from ._errors import reported_as
from ._native import Error
from ._tensor import Tensor, Truth, as_handle

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Of one function. Each is for one signature, and the oldest goes first.
_MOST_PLANS = 64


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """The same tuples, lists and dicts, with everything else in them changed."""
    if type(tree) in (tuple, list):
        return type(tree)([_mapped(change, part) for part in tree])
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*[_mapped(change, part) for part in tree])
    if isinstance(tree, dict):
        return {name: _mapped(change, part) for name, part in tree.items()}
    return change(tree)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__dlpack__")


def _signature(tree: Any, handles: list[_native.Tensor]) -> Hashable:
    """All that a trace depends on. The arrays go to `handles`, in the order of `_mapped`."""
    if _is_array(tree):
        handles.append(handle := as_handle(tree))
        return handle.dtype, handle.device.identity, *handle.shape
    if type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return type(tree), *[_signature(part, handles) for part in tree]
    if isinstance(tree, dict):
        return dict, *[(name, _signature(part, handles)) for name, part in tree.items()]
    if isinstance(tree, float):
        return type(tree), tree.hex()  # The two zeros differ, and NaN is itself.
    try:
        hash(tree)
    except TypeError:
        raise Error(
            f"compile: an argument is a {type(tree).__name__}; it must be a tensor, an array, "
            "something hashable, or a tuple, list or dict of those"
        ) from None
    return type(tree), tree


class _Result:
    """Where a tensor goes among what a function returns."""

    def __init__(self, tensor: Any, traced: list[_native.Tensor]) -> None:
        self.kind = Truth if isinstance(tensor, Truth) else Tensor
        self.place = len(traced)
        traced.append(as_handle(tensor))


class _Plan:
    def __init__(
        self, function: Callable[..., Any], arguments: Any, handles: list[_native.Tensor]
    ) -> None:
        stand_ins = _native.begin_trace(handles)
        unused = iter(stand_ins)
        args, kwargs = _mapped(lambda x: Tensor(next(unused)) if _is_array(x) else x, arguments)
        traced: list[_native.Tensor] = []

        def noted(value: Any) -> Any:
            if _is_array(value):
                return _Result(value, traced)
            if value is None or isinstance(value, int | float | str):
                return value
            raise Error(
                f"compile: the function returns a {type(value).__name__}; it must return tensors, "
                "numbers, strings or None, alone or in tuples, lists and dicts"
            )

        self._returned = _mapped(noted, function(*args, **kwargs))
        with reported_as("compile"):
            self._compiled = _native.Compiled(stand_ins[0], traced)

    def run(self, handles: list[_native.Tensor]) -> Any:
        results = self._compiled.run(handles)
        return _mapped(
            lambda x: x.kind(results[x.place]) if isinstance(x, _Result) else x, self._returned
        )


def compile(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`function`, with its operations fused into one plan, as those of a model are.

    It is traced once for each signature: the shapes, types and devices of the tensors and arrays
    among its arguments, and the values of the others. While it is, those tensors have no elements,
    so it cannot read them or write to them. Whatever else it uses counts as a constant.
    """
    if not callable(function):
        raise TypeError(
            f"compile: the argument is a {type(function).__name__}; it must be callable"
        )
    plans: dict[Hashable, _Plan] = {}

    @functools.wraps(function)
    def compiled(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        handles: list[_native.Tensor] = []
        signature = _signature((args, kwargs), handles)
        if not handles or any(handle.is_traced for handle in handles):
            return function(*args, **kwargs)  # Within another, it joins that one's plan.
        plan = plans.get(signature)
        if plan is None:
            plan = plans[signature] = _Plan(function, (args, kwargs), handles)
            for oldest in list(plans)[:-_MOST_PLANS]:
                plans.pop(oldest, None)
        return plan.run(handles)

    return compiled
