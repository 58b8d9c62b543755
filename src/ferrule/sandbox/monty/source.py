"""Rewriting a cell, so that what Monty lacks or would silently get wrong goes through the prelude."""

from __future__ import annotations

import ast
import itertools
from dataclasses import dataclass
from typing import Any

from ferrule.core import syntax
from ferrule.sandbox.monty.prelude import RUNTIME

_OWN = frozenset({"type", "isinstance", "len", "bool", "getattr", "hasattr", "setattr"})
_IGNORED_METHODS = frozenset({"__bool__", "__len__", "__setattr__", "__getattribute__", "__del__"})
_serials = itertools.count()


@dataclass(frozen=True, slots=True)
class Source:
    filename: str
    lines: list[str]
    """As the model wrote them."""
    rewritten: str
    origins: dict[int, int]
    """For each rewritten line, the line that it came from."""


def rewrite(code: str, filename: str) -> Source:
    """Raises `SyntaxError`, also for Python that Monty would run wrongly."""
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    lines = code.split("\n")
    try:
        tree = syntax.parse(code, filename)
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            last.value = ast.Call(_name(f"{RUNTIME}.display"), [last.value], [])
        tree = ast.fix_missing_locations(_Rewriter().visit(tree))
    except SyntaxError as error:
        error.filename = filename
        error.text = error.text or lines[min(error.lineno or 1, len(lines)) - 1]
        raise
    text = ast.unparse(tree)
    pairs = zip(_statements(syntax.parse(text)), _statements(tree), strict=True)
    return Source(filename, lines, f"{text}\nNone", {new.lineno: old.lineno for new, old in pairs})


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _call(function: str, *args: ast.expr | str) -> ast.expr:
    given = [ast.Constant(arg) if isinstance(arg, str) else arg for arg in args]
    return ast.Call(_name(f"{RUNTIME}.{function}"), given, [])


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _at(place: ast.AST, *statements: ast.stmt) -> list[ast.stmt]:
    return [ast.copy_location(statement, place) for statement in statements]


def _temporary() -> str:
    return f"{RUNTIME}_{next(_serials)}"


def _truth(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Compare | ast.Constant | ast.UnaryOp):
        return node
    return _call("truth", node)


def _bounds(node: ast.Slice) -> list[ast.expr]:
    return [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]


def _refusal(node: ast.stmt, what: str) -> SyntaxError:
    return SyntaxError(f"this Python (monty) does not support {what}", (None, node.lineno, None, None))


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._depth = 0

    def generic_visit(self, node: Any) -> Any:
        scope = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        self._depth += scope
        super().generic_visit(node)
        self._depth -= scope
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            node.test = _truth(node.test)
        elif isinstance(node, ast.BoolOp):
            node.values[:-1] = map(_truth, node.values[:-1])
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = _truth(node.operand)
        elif isinstance(node, ast.Await):
            node.value = _call("awaited", node.value)
        elif isinstance(node, ast.Raise) and node.exc:
            node.exc = _call("raisable", node.exc)
        elif isinstance(node, ast.With):
            return [node, *_at(node, ast.Expr(_call("check_running")))]
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        hook = "target" if isinstance(node.ctx, ast.Store) else "view"
        node.value = _call(hook, self.visit(node.value), node.attr)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        """As calls, because Python 3.11 cannot write every expression back into an f-string."""
        parts = []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                spec = self.visit(part.format_spec) if part.format_spec else ""
                conversion = chr(part.conversion) if part.conversion > 0 else ""
                parts.append(_call("formatted", self.visit(part.value), conversion, spec))
            else:
                parts.append(part)
        return ast.Call(ast.Attribute(ast.Constant(""), "join"), [ast.List(parts, ast.Load())], [])

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.ctx, ast.Load) and isinstance(node.slice, ast.Slice)):
            return node
        return _call("item_of", node.value, ast.List(_bounds(node.slice), ast.Load()))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if isinstance(node.func, ast.Subscript):
            node.func.value = _call("subscripted", node.func.value)
        elif name in _OWN:
            node.func = _call("own", node.func, name)
        elif name == "next" and node.args and isinstance(node.args[0], ast.GeneratorExp):
            node.args[0] = ast.Call(_name("iter"), [node.args[0]], [])
        return node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> list[ast.stmt]:
        if isinstance(node, ast.AnnAssign) and node.value and not node.simple:
            node = ast.copy_location(ast.Assign([node.target], node.value), node)
        stores = any(isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store) for n in ast.walk(node))
        sending = _at(node, ast.Expr(_call("send_assignments"))) if stores else []
        return [self.generic_visit(node), *sending]

    visit_AnnAssign = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Attribute):
            return self.generic_visit(node)
        owner, value, name = _temporary(), _temporary(), node.target.attr
        steps = _at(
            node,
            _assign(owner, node.target.value),
            _assign(value, ast.Attribute(_name(owner), name, ast.Load())),
            ast.AugAssign(ast.Name(value, ast.Store()), node.op, node.value),
            ast.Assign([ast.Attribute(_name(owner), name, ast.Store())], _name(value)),
        )
        return self.generic_visit(ast.Module(steps, [])).body

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        steps = []
        for target in node.targets:
            if isinstance(target, ast.Attribute):
                steps.append(_call("delete_attribute", self.visit(target.value), target.attr))
            elif isinstance(target, ast.Subscript):
                key = self.visit(target.slice)
                if isinstance(key, ast.Slice):
                    key = ast.Call(_name("slice"), _bounds(key), [])
                steps.append(_call("delete_item", self.visit(target.value), key))
            else:
                raise _refusal(node, "del of a variable; assign None to it")
        return _at(node, *map(ast.Expr, steps))

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if self._depth:
            return node
        return _at(node, ast.Expr(_call("return_result", *filter(None, [node.value]))))

    def visit_AsyncFor(self, node: ast.AsyncFor) -> Any:
        return self.visit(*_at(node, ast.For(node.target, ast.Await(node.iter), node.body, node.orelse)))

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.is_async, node.ifs = 0, [_truth(test) for test in node.ifs]
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if node.module not in ("asyncio", "datetime"):
            return [node]
        module = _temporary()
        steps = [
            _assign(each.asname or each.name, self.visit(ast.Attribute(_name(module), each.name, ast.Load())))
            for each in node.names
        ]
        return _at(node, ast.Import([ast.alias(node.module, module)]), *steps)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        if any(ast.unparse(base).endswith(("Error", "Exception")) for base in node.bases):
            if not all(isinstance(each, ast.Pass | ast.Expr) for each in node.body):
                raise _refusal(node, "an exception class with a body; write `pass`")
            parents = ast.List(node.bases, ast.Load())
            return _at(node, _assign(node.name, _call("derive_error", node.name, parents)))
        for each in node.body:
            if isinstance(each, ast.FunctionDef) and each.name in _IGNORED_METHODS:
                raise _refusal(each, f"{each.name}; use an ordinary method")
        return self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """One handler, which chooses among the code's own. None of them runs once the cell has ended."""
        self.generic_visit(node)
        if node.handlers:
            error, first = _temporary(), node.handlers[0]
            chain = _at(first, ast.Raise())
            for handler in reversed(node.handlers):
                test = _call("catches", _name(error), handler.type or _name("BaseException"))
                binding = _at(handler, _assign(handler.name, _name(error))) if handler.name else []
                chain = _at(handler, ast.If(test, [*binding, *handler.body], chain))
            node.handlers = [
                ast.copy_location(ast.ExceptHandler(_name("BaseException"), error, chain), first)
            ]
        return node
