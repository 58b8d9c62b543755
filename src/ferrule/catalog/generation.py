"""Tells a generation method, an `async def` whose last statement is `...`, from any other function."""

from __future__ import annotations

import ast
import dis
import inspect
import warnings
from types import CodeType, FunctionType
from typing import Any

from ferrule.catalog.hints import original_of
from ferrule.catalog.marks import function_under
from ferrule.catalog.source import definition_of, last_line, source_lines

_IDLE = frozenset({"NOP", "LOAD_CONST", "RETURN_CONST", "RETURN_VALUE"})
_FRAMING = frozenset({"RETURN_GENERATOR", "RESUME", "CALL_INTRINSIC_1", "RERAISE"})


def is_generation(fn: Any) -> bool:
    function = original_of(function_under(fn))
    if not isinstance(function, FunctionType) or not function.__code__.co_flags & inspect.CO_COROUTINE:
        return False
    if (written := _source_ends_in_ellipsis(function)) is not None:
        return written
    return _compiled_ends_in_ellipsis(function.__code__, documented=function.__doc__ is not None)


def warn_if_it_lacks_async(fn: Any, name: str) -> None:
    """A plain `def` that promises a result and ends in `...` would give None, and say nothing."""
    function = original_of(function_under(fn))
    if (
        isinstance(function, FunctionType)
        and not function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
        and not getattr(fn, "__isabstractmethod__", False)
        and function.__doc__ is not None
        and _source_ends_in_ellipsis(function) is True
        and function.__annotations__.get("return") not in (None, "None")
    ):
        code = function.__code__
        advice = f"{name} ends in ... and gives None. For a model to carry it out, use async def"
        warnings.warn_explicit(advice, UserWarning, code.co_filename, code.co_firstlineno)


def _source_ends_in_ellipsis(function: FunctionType) -> bool | None:
    """None where there is no source to go by."""
    if lines := source_lines(function):
        if "..." not in lines[last_line(function.__code__) - 1]:
            return False
        if definition := definition_of(function):
            match definition.body[-1]:
                case ast.Expr(ast.Constant(value)):
                    return value is Ellipsis
            return False
    return None


def _compiled_ends_in_ellipsis(code: CodeType, documented: bool) -> bool:
    """With no source, go by positions: `...` compiles to nothing, but leaves its three columns behind."""
    steps = [
        (_name_of(step), (at.lineno, at.col_offset, at.end_lineno, at.end_col_offset))
        for step in dis.get_instructions(code)
        if (at := step.positions) and at.lineno and at.col_offset is not None and at.end_col_offset
        if step.opname not in _FRAMING
    ]
    if not steps:
        # Either `async def f(): ...` on one line, or nothing but a docstring.
        return not documented and last_line(code) == code.co_firstlineno
    last = max((at for _, at in steps), key=lambda at: at[:2])
    line, column, end_line, end_column = last
    if end_line != line or end_column - column != len("..."):
        return False
    before = [(name, at) for name, at in steps if at != last]
    if any(name not in _IDLE for name, at in steps if at == last):
        return False
    # Inside a block, it is further right than the block's head, or some path ends without reaching it.
    if any(at[1] < column or (at[2] or 0) >= line for _, at in before):
        return False
    branches = {at for name, at in before if "JUMP_IF" in name or "_IF_" in name or name == "FOR_ITER"}
    return not any(name.startswith("RETURN_") and at in branches for name, at in before)


def _name_of(step: dis.Instruction) -> str:
    return "CONSTANT" if step.opname.endswith("_CONST") and step.argval is not None else step.opname
