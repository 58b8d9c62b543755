"""A plain `tools/call` goes straight down a server's pipe, at a third of what the SDK's dispatcher costs."""

from __future__ import annotations

import asyncio
from typing import Any

import mcp_types as types
from mcp.client import ClientRequestContext
from mcp.shared.exceptions import MCPError

from ferrule.mcp.link import Link, as_json
from ferrule.mcp.mending import mend

POLL_S = 0.25
"""Before repeating a call whose server asks nothing, and only wants to be called again."""


async def call_directly(link: Link, name: str, arguments: dict[str, Any], meta: dict[str, Any] | None) -> Any:
    assert link.process is not None
    call, rounds = {"name": name, "arguments": arguments}, link.client.input_required_max_rounds
    result = await link.process.ask("tools/call", call, meta)
    for _ in range(rounds):
        if result.get("resultType") != "input_required":
            break
        answers = await _answers(link, types.InputRequiredResult.model_validate(result))
        result = await link.process.ask("tools/call", call | answers, meta)
    mend("tools/call", result)
    if result["resultType"] == "input_required":
        raise ValueError(f"it asked for input more than {rounds} times in one call")
    if result["resultType"] != "complete":
        raise ValueError(f"its result has the unknown type {result['resultType']!r:.60}")
    return types.CallToolResult.model_validate(result, by_name=False)


async def _answers(link: Link, asked: types.InputRequiredResult) -> dict[str, Any]:
    """What the next round adds to the call."""
    session, responses = link.client.session, {}
    for key, request in (asked.input_requests or {}).items():
        context = ClientRequestContext(session=session, request_id=key, meta=None)
        if isinstance(response := await session.dispatch_input_request(context, request), types.ErrorData):
            raise MCPError.from_error_data(response)
        responses[key] = as_json(response)
    if not responses:
        await asyncio.sleep(POLL_S)
    added = {"inputResponses": responses or None, "requestState": asked.request_state}
    return {key: value for key, value in added.items() if value is not None}
