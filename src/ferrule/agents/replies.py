"""Replies that miss the two tools: code written somewhere else, and calls of tools that do not exist."""

from __future__ import annotations

import ast
import warnings
from typing import TYPE_CHECKING

from ferrule.catalog.members import method_of
from ferrule.core import syntax
from ferrule.models.reading import code_in

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation


def no_such_tool(generation: Generation, name: str) -> str:
    problem, method = f"there is no tool {name[:80]}", name.rpartition(".")[2]
    # Small models call the task by its name, and advice to call it from code would start it again.
    if method == generation.method_name:
        return f"{problem}: that is your task. Do it with execute_python, and finish with return_result"
    if method_of(generation.agent, method):
        return f"{problem}. Methods are called from code: execute_python with `self.{method}(...)`"
    return f"{problem}; the tools are execute_python and return_result"


def unfenced(code: str) -> str:
    return (code_in(code) if code.lstrip().startswith("```") else None) or code


def code_written_in(text: str) -> str | None:
    """Fenced Python, or a whole reply that is Python and calls one of the two tools by name.

    Without this, `return_result("done")` would itself be taken for the result of a method that gives text.
    """
    if (code := code_in(text)) or not ("return_result(" in text or "execute_python(" in text):
        return code
    text = text.strip().strip("`")
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = syntax.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    match statements:
        case [ast.Expr(ast.Call(ast.Name("execute_python"), args, keywords))]:
            match [*args, *(each.value for each in keywords)]:
                case [ast.Constant(str(code))] | [
                    ast.Dict([ast.Constant("code")], [ast.Constant(str(code))])
                ]:
                    return code
        case [*_, ast.Expr(ast.Call(ast.Name("return_result")))]:
            return text
    return None
