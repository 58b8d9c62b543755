"""The fields that a class's methods assign to `self`, and their types, read from the source."""

from __future__ import annotations

import ast
import builtins
import dis
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from ferrule.catalog import hints, scopes
from ferrule.catalog.source import definition_of, last_line, source_lines

CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
_STORE_ATTR = dis.opmap["STORE_ATTR"]
_DISPLAYS: dict[type, type] = {
    ast.List: list,
    ast.ListComp: list,
    ast.Dict: dict,
    ast.DictComp: dict,
    ast.Set: set,
    ast.SetComp: set,
    ast.Tuple: tuple,
    ast.JoinedStr: str,
}


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str
    annotation: Any
    declared: bool
    """Whether the type was written down, not guessed from the value."""


def assignments_in(function: FunctionType, constructor: bool) -> Iterator[Assignment]:
    """Every assignment of a constructor but a lambda; of another method, only those with an annotation."""
    code = function.__code__
    if not code.co_argcount or _STORE_ATTR not in code.co_code[::2]:
        return
    # Parsing every method of a large class is slow, and few of them annotate a field.
    text = "".join(source_lines(function)[code.co_firstlineno - 1 : last_line(code)])
    if not constructor and not re.search(r"\.\w+\s*:(?!\s*$)", text, re.MULTILINE):
        return
    definition = definition_of(function)
    statements = [node for node in ast.walk(definition) if isinstance(node, ast.stmt)] if definition else []
    for node in sorted(statements, key=lambda node: node.lineno):
        if isinstance(node, ast.AnnAssign) and (name := _field_name(node.target, code.co_varnames[0])):
            yield Assignment(name, hints.resolve(ast.unparse(node.annotation), function), True)
        elif isinstance(node, ast.Assign) and constructor and not isinstance(node.value, ast.Lambda):
            for target in node.targets:
                if name := _field_name(target, code.co_varnames[0]):
                    yield Assignment(name, _guess(node.value, function), False)


def _field_name(target: ast.expr, own: str) -> str | None:
    match target:
        case ast.Attribute(ast.Name(base), name) if base == own:
            return name
    return None


def _guess(value: ast.expr, function: FunctionType) -> Any:
    match value:
        case ast.Constant(constant):
            return Any | None if constant is None else type(constant)
        case ast.Name(name) if parameter := hints.written_signature(function).parameters.get(name):
            plain = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            return hints.resolve(parameter.annotation, function) if plain else Any
        case ast.Call(called):
            made = _named(called, function)
            return made if isinstance(made, type) else Any
        case ast.BoolOp(ast.Or(), [*_, fallback]) | ast.UnaryOp(ast.USub(), fallback):
            return _guess(fallback, function)
    return _DISPLAYS.get(type(value), Any)


def _named(node: ast.expr, function: FunctionType) -> Any:
    match node:
        case ast.Name(name):
            return (vars(builtins) | function.__globals__ | scopes.locals_of(function)).get(name)
        case ast.Attribute(base, name) if isinstance(outer := _named(base, function), ModuleType | type):
            return inspect.getattr_static(outer, name, None)
    return None
