"""Python's operators on tensors, each by way of the package's function for it."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._native import Error

if TYPE_CHECKING:
    from ._tensor import Tensor


def _package() -> Any:
    """The functions need the class that these operators belong to, so they are found late."""
    return sys.modules[__package__]


def _unary(name: str) -> Callable[[Any], "Tensor"]:
    return lambda self: getattr(_package(), name)(self)


def _binary(name: str, reflected: bool = False) -> Callable[[Any, Any], "Tensor"]:
    def operator(self: Any, other: Any) -> Any:
        # Beside another library's array, that library does the work and gives its own kind.
        if not isinstance(other, Operators) and type(other) not in (bool, int, float):
            return NotImplemented
        return getattr(_package(), name)(*((other, self) if reflected else (self, other)))

    return operator


def _equality(name: str, of_itself: bool) -> Callable[[Any, Any], Any]:
    def operator(self: Any, other: Any) -> Any:
        try:
            result = _binary(name)(self, other)
        except Error:
            return NotImplemented
        # So that `in` and `list.remove` find a tensor among others.
        if result is not NotImplemented and isinstance(other, Operators) and result.size != 1:
            result._verdict = (self is other) == of_itself  # type: ignore[attr-defined]
        return result

    return operator


class Operators:
    __slots__ = ()

    __add__ = _binary("add")
    __radd__ = _binary("add", reflected=True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", reflected=True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", reflected=True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", reflected=True)
    __floordiv__ = _binary("floor_divide")
    __rfloordiv__ = _binary("floor_divide", reflected=True)
    __mod__ = _binary("remainder")
    __rmod__ = _binary("remainder", reflected=True)
    __pow__ = _binary("power")
    __rpow__ = _binary("power", reflected=True)
    __matmul__ = _binary("matmul")
    __rmatmul__ = _binary("matmul", reflected=True)
    __lshift__ = _binary("left_shift")
    __rlshift__ = _binary("left_shift", reflected=True)
    __rshift__ = _binary("right_shift")
    __rrshift__ = _binary("right_shift", reflected=True)
    __and__ = _binary("bitwise_and")
    __rand__ = _binary("bitwise_and", reflected=True)
    __or__ = _binary("bitwise_or")
    __ror__ = _binary("bitwise_or", reflected=True)
    __xor__ = _binary("bitwise_xor")
    __rxor__ = _binary("bitwise_xor", reflected=True)
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __eq__ = _equality("equal", True)
    __ne__ = _equality("not_equal", False)
    __hash__ = object.__hash__
    __neg__ = _unary("negative")
    __abs__ = _unary("abs")
    __invert__ = _unary("invert")
    T = property(_unary("transpose"))

    def __getitem__(self, key: Any) -> "Tensor":
        result: Tensor = _package()._indexing.subscript(self, key)
        return result

    def __iter__(self: Any) -> Iterator["Tensor"]:
        if not self.shape:
            raise TypeError("a tensor with no axes has no rows")
        return (self[i] for i in range(self.shape[0]))

    def __float__(self: Any) -> float:
        return float(self.numpy())

    def __int__(self: Any) -> int:
        return int(self.numpy())
