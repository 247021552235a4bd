"""Writes the operations of one language. CMake runs this: python -m bindings LANGUAGE FILE."""

import inspect
import json
import re
import sys
import textwrap
from pathlib import Path
from string import Template

from .kinds import Operation, Parameter, Place
from .table import OPERATIONS, WRAPPED_IN_PYTHON

NOTICE = "Written by tools/bindings from its table. Do not edit."


def derived_in(language: str) -> list[Operation]:
    return [operation for operation in OPERATIONS if language not in operation.written_out]


def cpp_binding(operation: Operation) -> str:
    """A plain function pointer, so that operations of one signature share their marshalling."""
    form = operation.form
    declared = [f"{p.kind.cpp.type} {p.name}" for p in form.parameters]
    passed = {p.name: p.kind.cpp.passing.format(p.name) for p in form.parameters}
    arguments = Template(form.arguments).substitute(passed) or ", ".join(passed.values())
    if form.has_out:
        declared, arguments = [*declared, "const Out& out"], f"{arguments}, out"
    body = f"return {operation.native}({arguments});"
    return f'  bind("{operation.native}", +[]({", ".join(declared)}) {{ {body} }});\n'


def cpp() -> str:
    return f"""// {NOTICE}
#pragma once

#include "api/binding_arguments.h"

namespace tilewright::bindings {{

// Calls `bind` with the name and the function of each operation.
void bind_operations(const auto& bind) {{
{"".join(map(cpp_binding, OPERATIONS))}}}

}}  // namespace tilewright::bindings
"""


def python_function(operation: Operation) -> str:
    def declared(*places: Place) -> list[str]:
        return [
            f"{p.name}: {p.kind.python.type}" + ("" if p.default is ... else f" = {p.default!r}")
            for p in operation.form.parameters
            if p.place in places
        ]

    parameters = [*declared(Place.POSITION, Place.JS_OPTION), "*", *declared(Place.OPTION)]
    passed = [
        repr(p.default) if p.place == Place.JS_ONLY else p.kind.python.passing.format(p.name)
        for p in operation.form.parameters
    ]
    about = textwrap.indent(inspect.cleandoc(operation.about), "    ").lstrip()
    caller = "test" if operation.form.is_test else "call"
    return f'''

def {operation.name}({", ".join(parameters)}, out: Any = None) -> Tensor:
    """{about}"""
    return {caller}(_native.{operation.native}, out, {", ".join(passed)})
'''


def python() -> str:
    operations = derived_in("python")
    public = [each.name for each in operations if each.name not in WRAPPED_IN_PYTHON]
    return f'''"""{NOTICE}"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from . import _native
from ._calling import Axes, call, choice, listed, optional, test
from ._tensor import Tensor, as_handle, native_type, operand

__all__ = {public}
{"".join(map(python_function, operations))}'''


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def typescript_function(operation: Operation) -> str:
    def declared(p: Parameter) -> str:
        name, kind = camel_case(p.name), p.kind.typescript.type
        if p.default is None or p.place != Place.POSITION:
            return f"{name}?: {kind}"
        return f"{name}: {kind}" + ("" if p.default is ... else f" = {json.dumps(p.default)}")

    def passed(p: Parameter) -> str:
        value = camel_case(p.name)
        if p.place != Place.POSITION:
            is_choice = '"none"' in p.kind.typescript.type
            default = json.dumps("none" if is_choice and p.default is None else p.default)
            value = f"options.{value} ?? {default}"
        return p.kind.typescript.passing.format(value)

    given = operation.form.parameters
    options = [p for p in given if p.place != Place.POSITION]
    fields = f" & {{ {'; '.join(map(declared, options))} }}" if options else ""
    parameters = [declared(p) for p in given if p.place == Place.POSITION]
    known = json.dumps([camel_case(p.name) for p in options])
    name = operation.js_name or camel_case(operation.name)
    return f"""
/** {" ".join(operation.about.split())} */
export function {name}({", ".join(parameters)}, options: Out{fields} = {{}}): Tensor {{
  return apply("{operation.native}", options, {known}, {", ".join(map(passed, given))});
}}
"""


def typescript() -> str:
    return f"""// {NOTICE}

import {{ apply, choice, listed, type Operand, type Out, type Sizes }} from "./calling.js";
import type {{ DType }} from "./dtype.js";
import type {{ Shape, Tensor }} from "./tensor.js";
{"".join(map(typescript_function, derived_in("typescript")))}"""


def main() -> None:
    language, target = sys.argv[1], Path(sys.argv[2])
    source = {"cpp": cpp, "python": python, "typescript": typescript}[language]()
    # An unchanged file keeps its time, so nothing is rebuilt.
    if not target.exists() or target.read_text(encoding="utf-8") != source:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(source, encoding="utf-8")


main()
