"""The code that every session starts with, put together from `inside/`, which only Monty runs."""

from __future__ import annotations

import ast
import builtins
import functools
import textwrap
from importlib import resources

from ferrule.core import syntax

RUNTIME = "_ferrule"
_PARTS = ("errors", "records", "values", "fields", "calls")
_MISSING_ERRORS = (
    *(ConnectionError, ConnectionRefusedError, ConnectionResetError, ConnectionAbortedError),
    *(BrokenPipeError, EOFError, UnicodeError),
)
# One function, with the built-ins as its defaults, so that a cell's `id = 7` or `json = {}` harms nothing.
_TEMPLATE = """\
def {runtime}({defaults}):
    import asyncio, collections, datetime, decimal, json, pathlib
{body}
    runtime = State()
{exports}
    return runtime
{runtime} = {runtime}()
import asyncio
return_result, show, doc = {runtime}.return_result, {runtime}.show, {runtime}.doc
pprint = lambda value, **options: print(repr(value))
help = lambda *objects: print(doc(*objects))
IOError = OSError
{errors}
"""


@functools.cache
def prelude() -> str:
    folder = resources.files("ferrule.sandbox.monty") / "inside"
    body = "\n".join((folder / f"{part}.py").read_text(encoding="utf-8") for part in _PARTS)
    tree = syntax.parse(body)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & set(vars(builtins))
    functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return _TEMPLATE.format(
        runtime=RUNTIME,
        defaults=", ".join(f"{name}={name}" for name in sorted(used)),
        body=textwrap.indent(body, "    "),
        exports="\n".join(f"    runtime.{name} = {name}" for name in functions),
        errors="\n".join(map(_error_class, _MISSING_ERRORS)),
    )


def _error_class(cls: type) -> str:
    key, *bases = (f"builtins:{each.__name__}" for each in cls.__mro__[:-1])
    return f"{cls.__name__} = {RUNTIME}.error_class({key!r}, {bases!r})"
