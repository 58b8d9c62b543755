"""The source of a function, where there is any."""

from __future__ import annotations

import ast
import inspect
import linecache
import tokenize
from types import CodeType, FunctionType

from ferrule.core import syntax


def last_line(code: CodeType) -> int:
    return max((line for _, _, line in code.co_lines() if line), default=code.co_firstlineno)


def source_lines(function: FunctionType) -> list[str]:
    """The lines of the function's file or notebook cell, or none if they do not hold its definition."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    # The code of a decorated function starts at its first decorator, and may have no line after that.
    last = last_line(code)
    near = lines[code.co_firstlineno - 1 : last + 30]
    return lines if last <= len(lines) and any(f"def {code.co_name}" in line for line in near) else []


def definition_of(function: FunctionType) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    code = function.__code__
    lines = source_lines(function)[code.co_firstlineno - 1 :]
    try:
        text = "".join(inspect.getblock(lines))
        # Dedenting would break a string whose lines start further left than the function.
        node = syntax.parse(f"if 1:\n{text}" if text[:1].isspace() else text).body[0]
    except (IndexError, SyntaxError, ValueError, tokenize.TokenError):
        return None
    node = node.body[0] if isinstance(node, ast.If) else node
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
        return node
    return None
