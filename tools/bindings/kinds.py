"""What the table of operations is made of, and how each kind of parameter crosses a boundary."""

import enum
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Spelling:
    """A parameter's type in one language, and a pattern that passes its value on."""

    type: str
    passing: str = "{}"


@dataclass(frozen=True)
class Kind:
    cpp: Spelling
    python: Spelling
    typescript: Spelling


def _kind(*spellings: str | tuple[str, str]) -> Kind:
    return Kind(*(Spelling(x) if isinstance(x, str) else Spelling(*x) for x in spellings))


def choice(enumeration: str, role: str, *names: str) -> Kind:
    """Names, in the order of a C++ enumeration. Python may give None for one called "none"."""
    listed = ", ".join(f'"{name}"' for name in names)
    optional, fallback = (" | None", ' or "none"') if "none" in names else ("", "")
    return _kind(
        ("int", f"static_cast<{enumeration}>({{}})"),
        (f"str{optional}", f'choice("{role}", {{}}{fallback}, ({listed}))'),
        (listed.replace(",", " |"), f'choice("{role}", {{}}, [{listed}])'),
    )


TENSOR = _kind("const Tensor&", ("Any", "as_handle({})"), "Tensor")
OPTIONAL_TENSOR = _kind("const Out&", ("Any", "optional({})"), "Tensor")
TENSORS = _kind(
    "const std::vector<Tensor>&",
    ("Sequence[Any]", "[as_handle(part) for part in {}]"),
    "readonly Tensor[]",
)
OPERAND = _kind(("const Argument&", "weak({})"), ("Any", "operand({})"), "Operand")
INTEGER = _kind("int64_t", "int", "number")
REAL = _kind("double", "float", "number")
BOOL = _kind("bool", "bool", "boolean")
TRUTHY = _kind("bool", ("bool", "bool({})"), "boolean")
TEXT = _kind("const std::string&", "str", "string")
DTYPE = _kind("DType", ("DTypeLike", "native_type({})"), "DType")
AXIS = _kind("Axis", "int | None", "number | null")
AXES = _kind("const std::optional<Axes>&", ("Axes", "listed({})"), ("Sizes", "listed({})"))
SIZES = _kind("const Shape&", ("int | Sequence[int]", "listed({})"), ("Sizes", "listed({})"))
SHAPES = _kind("const std::vector<Shape>&", "Sequence[Sequence[int]]", "readonly Shape[]")


def only_cpp(declared: str, passing: str = "{}") -> Kind:
    """For an operation whose wrappers are both written out."""
    return _kind((declared, passing), "", "")


class Place(enum.Enum):
    POSITION = enum.auto()
    OPTION = enum.auto()  # Keyword-only in Python, and in the last argument in JavaScript.
    JS_OPTION = enum.auto()  # The same in JavaScript, but positional in Python.
    JS_ONLY = enum.auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: Any = ...  # A Python value. With `...` there is none.
    place: Place = Place.POSITION


def option(name: str, kind: Kind, default: Any, place: Place = Place.OPTION) -> Parameter:
    return Parameter(name, kind, default, place)


@dataclass(frozen=True)
class Form:
    """A list of parameters, to which `out` is added.

    `arguments` are those of the C++ function, with each parameter's name after a `$`. By default
    they are the parameters in order.
    """

    parameters: tuple[Parameter, ...]
    arguments: str = ""
    has_out: bool = True
    is_test: bool = False  # In Python, `if` may read a result of one bool.

    @property
    def as_test(self) -> "Form":
        return replace(self, is_test=True)


def form(*parameters: Parameter, arguments: str = "", has_out: bool = True) -> Form:
    return Form(parameters, arguments, has_out)


@dataclass(frozen=True)
class Operation:
    """`name` is Python's, and by default that in C++, and in camel case that in JavaScript.

    `written_out` lists the languages whose wrapper does more than pass its arguments on.
    """

    name: str
    form: Form
    about: str = ""
    cpp_name: str = ""
    js_name: str = ""
    written_out: tuple[str, ...] = ()

    @property
    def native(self) -> str:
        return self.cpp_name or self.name
