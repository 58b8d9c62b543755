"""Imports and compiles what the pages need before anyone asks, so that a first visit is quick too."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from importlib import import_module

from ferrule.runtime.runtime import Runtime

PAUSE_S = 0.005
_AREAS = ("approvals", "runs", "tools", "mcp", "skills", "companions", "mining", "knowledge", "fronts")


async def prepare(runtime: Runtime) -> None:
    """A piece at a time on the loop: calls get in between, and no two threads import at once."""
    for _ in _pieces(runtime):
        await asyncio.sleep(PAUSE_S)


def _pieces(runtime: Runtime) -> Iterator[object]:
    yield None  # the server starts first
    from ferrule.server.console.markdown import parser
    from ferrule.server.console.rendering import TEMPLATES

    yield import_module("ferrule.server.console.front")
    yield parser()
    for area in _AREAS:
        yield runtime.admin_operation(f"{area}.list")
    for operation in runtime.catalog:
        yield operation.signature.input_schema, operation.signature.output_schema
    for name in TEMPLATES.list_templates():
        yield TEMPLATES.get_template(name)
