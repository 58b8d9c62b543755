"""Compiling a cell: top-level `await` and `return`, and the value of a last expression."""

from __future__ import annotations

import ast
import linecache
from types import CodeType
from typing import Any

from ferrule.sandbox.guest.errors import CELL_FILE

RETURN, DISPLAY, AWAITABLE, CHECK, CLASS = (
    f"__ferrule_{name}__" for name in ("return", "display", "awaitable", "check", "class")
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOAD = ast.Load()


def compile_cell(code: str, number: int) -> CodeType:
    filename = f"{CELL_FILE}{number}>"
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    linecache.cache[filename] = (len(code), None, [f"{line}\n" for line in code.split("\n")], filename)
    try:
        tree = compile(code, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(tree, ast.Module)
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            last.value = _call(DISPLAY, last, last.value)
        tree.body = _rewrite(tree.body, top=True)
        if "await" in code:
            _forgive_awaits(tree)
        compiled: CodeType = compile(
            tree, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True
        )
        return compiled
    except SyntaxError as error:
        error.text = error.text or linecache.getline(filename, error.lineno or 0)
        raise


def _rewrite(block: list[Any], top: bool) -> list[Any]:
    """Whatever could swallow the end of the cell is followed by a check that raises it again."""
    result = []
    for node in block:
        if top and isinstance(node, ast.Return):
            node = _statement(RETURN, node, *filter(None, [node.value]))
        result.append(node)
        inner = top and not isinstance(node, (*_FUNCTIONS, ast.ClassDef))
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            if children := getattr(node, field, None):
                setattr(node, field, _rewrite(children, inner))
        if isinstance(node, ast.ExceptHandler):
            node.body.insert(0, _statement(CHECK, node.body[0]))
        elif isinstance(node, ast.With | ast.AsyncWith):
            result.append(_statement(CHECK, node))
        elif isinstance(node, ast.ClassDef):
            first = node.decorator_list[0] if node.decorator_list else node
            node.decorator_list.insert(0, ast.copy_location(ast.Name(CLASS, _LOAD), first))
    return result


def _forgive_awaits(tree: ast.AST) -> None:
    pending: list[Any] = [tree]
    for node in pending:
        if type(node) is list:
            pending += node
        elif isinstance(node, ast.AST):
            pending += [getattr(node, field, None) for field in node._fields]
            if type(node) is ast.Await:
                node.value = _call(AWAITABLE, node.value, node.value)


def _call(name: str, place: ast.AST, *args: ast.expr) -> ast.expr:
    where = _position(place)
    return ast.Call(ast.Name(name, _LOAD, **where), list(args), [], **where)


def _statement(name: str, place: ast.AST, *args: ast.expr) -> ast.stmt:
    return ast.Expr(_call(name, place, *args), **_position(place))


def _position(node: ast.AST) -> dict[str, Any]:
    return {name: getattr(node, name) for name in node._attributes}
