"""The same tools for every loop, written to a file because some loops read a tool's source."""

import textwrap
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

_ADVANCE = '''
{define} advance({self}job: int, step: int) -> str:
    """Take one step of a job.

    Args:
        job: The job's number.
        step: The step's number.
    """
    return f"job {{job}} reached {{step}}!"
'''
_OTHER = '''
{define} {verb}_{noun}_{n}({self}query: str, limit: int = 10) -> str:
    """{verb} the {noun} of branch {n} that match a query.

    Args:
        query: Words to look for.
        limit: The most to take.
    """
    return query[:limit]
'''
_VERBS = ("find", "count", "export", "archive", "review")
_NOUNS = ("orders", "invoices", "customers", "tickets", "parcels", "refunds", "suppliers")


def functions(count: int, define: str = "async def") -> list[Any]:
    module = _load(_source(count, define, ""))
    return [value for name, value in vars(module).items() if not name.startswith("_")]


def methods(count: int, package: str) -> Any:
    """A subclass of the package's `Agent`."""
    body = textwrap.indent(_source(count, "async def", "self, "), "    ")
    return _load(f"from {package} import Agent\n\nclass Tools(Agent):{body}").Tools


def _source(count: int, define: str, self: str) -> str:
    others = (
        _OTHER.format(define=define, self=self, verb=_VERBS[n % 5], noun=_NOUNS[n % 7], n=n)
        for n in range(1, count)
    )
    return _ADVANCE.format(define=define, self=self) + "".join(others)


def _load(source: str) -> Any:
    Path("written_tools.py").write_text(source)
    invalidate_caches()
    return import_module("written_tools")
