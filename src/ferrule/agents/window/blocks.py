"""`agent.context`: named blocks of text that go with every request."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from ferrule.catalog.marks import tool
from ferrule.core.errors import ConfigError, InvalidCall

BLOCKS = "_context_blocks"
"""The agent's field that holds them, as plain data, so that a resume restores them like any other."""
MAX_BLOCKS = 200
_KEY = re.compile(r"\w[\w .:/-]{0,99}")


class Context:
    """A block that is a value, or an expression that is evaluated for each turn.

    It is no dataclass: model-written code can build those, and an expression runs on the host.
    """

    __slots__ = ("expr", "prefix", "value")

    def __init__(self, value: Any = None, *, expr: str | None = None, prefix: bool = False) -> None:
        if expr is not None:
            if value is not None:
                raise ConfigError("Context takes a value or expr=, not both")
            compiled(expr)
        self.value, self.expr, self.prefix = value, expr, bool(prefix)

    def __repr__(self) -> str:
        given = repr(self.value) if self.expr is None else f"expr={self.expr!r}"
        return f"Context({given}{', prefix=True' * self.prefix})"


class DynamicContext(Context):
    """`Context(expr=...)`, under its older name."""

    __slots__ = ()

    def __init__(self, expr: str) -> None:
        super().__init__(expr=expr)


class ContextBlocks:
    """Notes that you are shown with every request, also after the history has been summarised."""

    __ferrule_hidden__ = frozenset({"set_dynamic", "update", "pop"})

    def __init__(self, agent: object) -> None:
        self._ferrule_agent = agent

    @tool(effect="idempotent")
    def set(self, key: str, value: Any) -> None:
        """Add a block, or replace it."""
        self[key] = value

    @tool(effect="read")
    def get(self, key: str, default: Any = None) -> Any:
        """A block's value. One that is an expression gives its text."""
        return self[key] if key in self else default  # noqa: SIM401 - this is that method

    @tool(effect="idempotent")
    def remove(self, key: str) -> None:
        """Take a block away, if it is there."""
        self.pop(key, None)

    @tool(effect="read")
    def keys(self) -> list[str]:
        """The names of the blocks."""
        return list(self._blocks)

    def set_dynamic(self, key: str, expr: str) -> None:
        self[key] = Context(expr=expr)

    def update(self, blocks: Mapping[str, Any]) -> None:
        self._store(self._blocks | as_data(blocks))

    def pop(self, key: str, *default: Any) -> Any:
        value = self.get(key, *default) if default else self[key]
        self._store({name: block for name, block in self._blocks.items() if name != key})
        return value

    def __getitem__(self, key: str) -> Any:
        block = self._blocks[key]
        return block["expr"] or block["value"]

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: object) -> bool:
        return key in self._blocks

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._blocks)

    def __repr__(self) -> str:
        return f"<context blocks: {', '.join(self) or 'none'}>"

    @property
    def _blocks(self) -> dict[str, dict[str, Any]]:
        return blocks_of(self._ferrule_agent)

    def _store(self, blocks: dict[str, dict[str, Any]]) -> None:
        if len(blocks) > MAX_BLOCKS:
            raise InvalidCall(f"an agent may have at most {MAX_BLOCKS} context blocks")
        vars(self._ferrule_agent)[BLOCKS] = blocks


def blocks_of(agent: object) -> dict[str, dict[str, Any]]:
    blocks: dict[str, dict[str, Any]] = vars(agent).get(BLOCKS, {})
    return blocks


def as_data(blocks: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if not isinstance(blocks, Mapping):
        raise ConfigError(f"context must be a dict of blocks by name, got a {type(blocks).__name__}")
    data = {}
    for key, given in blocks.items():
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise InvalidCall(f"a context block's name must be a few words, such as 'plan', got {key!r:.60}")
        block = given if isinstance(given, Context) else Context(given)
        data[key] = {"value": block.value, "expr": block.expr, "prefix": block.prefix}
    return data


@functools.lru_cache(maxsize=1024)
def compiled(expr: str) -> CodeType:
    try:
        code: CodeType = compile(expr.strip(), "<context>", "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError, AttributeError):
        raise ConfigError(f'expr must be a Python expression such as "self.f()", got {expr!r:.80}') from None
    return code
