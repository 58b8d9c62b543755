"""Fills in what servers commonly leave out of a result, and the SDK would refuse the whole of it for."""

from __future__ import annotations

from typing import Any


def mend(method: str, result: dict[str, Any]) -> None:
    if method in ("initialize", "server/discover"):
        return
    if result.setdefault("resultType", "complete") == "complete" and method == "tools/call":
        if result.get("content") is None:
            result["content"] = []
    elif method == "tools/list" and isinstance(result.get("tools"), list):
        for tool in result["tools"]:
            if isinstance(tool, dict) and isinstance(schema := tool.get("inputSchema") or {}, dict):
                tool["inputSchema"] = {"type": "object", **schema}


async def mending(message: Any, call_next: Any) -> Any:
    """As the SDK's middleware. A stdio process calls `mend` itself, since there middleware's cost shows."""
    if isinstance(result := await call_next(message), dict):
        mend(message.method, result)
    return result
