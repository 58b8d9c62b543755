"""Python values as MCP content."""

from __future__ import annotations

import base64
import json
from typing import Any

from ferrule.core.errors import fault_of
from ferrule.core.media import Media
from ferrule.core.plain import plain
from ferrule.core.response import describe
from ferrule.core.secrets import scrub
from ferrule.journal.journal import Journal
from ferrule.journal.views import as_data
from ferrule.mcp.failures import ToolError
from ferrule.mcp.results import MCPResource, MCPResult, Relayed
from ferrule.runtime.code_mode.executed import Executed
from ferrule.server.mcp.protocol import STATELESS_REVISIONS, Json

_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
"""The revision that brought each kind of block."""


def tool_result(journal: Journal, value: Any) -> Json:
    if type(value) is str:
        return {"content": [text(scrub(value))]}
    if isinstance(value, Relayed):
        return _relayed(value.result)
    if isinstance(value, MCPResult):
        embedded = [each.media for each in value.resources]
        parts = [str(value), *(each for each in value.media if each not in embedded), *value.resources]
        structured = {"structuredContent": plain(value.structured)} if type(value.structured) is dict else {}
        return {"content": [block(journal, each) for each in parts], **structured}
    if isinstance(value, Executed):
        answer = {"output": value.output, "result": value.result}
        shown = (block(journal, each) for each in value.media)
        return {"content": [text(answer), *shown], "structuredContent": answer}
    if isinstance(value, Media | MCPResource):
        return {"content": [block(journal, value)]}
    if isinstance(value, list | tuple) and any(isinstance(each, Media | MCPResource) for each in value):
        return {"content": [block(journal, each) for each in value]}
    data = as_data(journal, value)
    return {"content": [text(data)], **({"structuredContent": data} if type(data) is dict else {})}


def error_result(error: Exception) -> Json:
    if isinstance(error, ToolError) and error.result:
        return _relayed(error.result)
    return {
        "content": [text(describe(error))],
        "isError": True,
        "_meta": {"ferrule/fault": fault_of(error).value},
    }


def _relayed(result: Json) -> Json:
    """An upstream server's result as it gave it, but for any secret that this process knows."""
    return {key: _scrubbed(item) for key, item in result.items()}


def block(journal: Journal, value: Any) -> Json:
    if isinstance(value, MCPResource):
        if value.text is None and value.media is None:
            return _link(value.uri, value.name, value.media_type)
        return {"type": "resource", "resource": contents(journal, value.uri, value)}
    if not isinstance(value, Media):
        return text(as_data(journal, value))
    if value.data is None:
        return _link(str(value.url), value.name, value.media_type)
    if (kind := value.media_type.partition("/")[0]) in ("image", "audio"):
        return {"type": kind, "data": value.as_base64(), "mimeType": value.media_type}
    return {"type": "resource", "resource": contents(journal, f"urn:sha256:{value.sha256}", value)}


def contents(journal: Journal, uri: str, value: Any) -> Json:
    """What reading a resource gives."""
    stated = ""
    if isinstance(value, MCPResource):
        stated, value = value.media_type, value.media or value.text or ""
    if isinstance(value, Media) and value.data is not None:
        stated, value = stated or value.media_type, value.data
    if isinstance(value, bytes):
        blob = base64.b64encode(value).decode()
        return {"uri": uri, "mimeType": stated or "application/octet-stream", "blob": blob}
    media_type = stated or ("text/plain" if isinstance(value, str) else "application/json")
    return {"uri": uri, "mimeType": media_type, "text": text(as_data(journal, value))["text"]}


def text(data: Any) -> Json:
    return {"type": "text", "text": data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}


def for_revision(result: Json, revision: str) -> Json:
    """An older client would refuse the whole result for one block of a kind that it does not know."""
    if revision not in STATELESS_REVISIONS and type(result.get("structuredContent", {})) is not dict:
        data = (result := dict(result)).pop("structuredContent")  # it had to be an object
        result["content"] = result.get("content") or [text(data)]
    if revision >= "2025-06-18":
        return result
    return {**result, "content": [known_to(revision, each) for each in result.get("content", ())]}


def known_to(revision: str, each: Json) -> Json:
    if revision >= _SINCE.get(each["type"], ""):
        return each
    if each["type"] == "resource_link":
        return text(f"[resource {each['name']}: {each['uri']}]")
    resource = {"uri": "urn:ferrule:audio", "mimeType": each["mimeType"], "blob": each["data"]}
    return {"type": "resource", "resource": resource}


def _link(uri: str, name: str, media_type: str) -> Json:
    typed = {"mimeType": media_type} if media_type else {}
    return {"type": "resource_link", "uri": uri, "name": name or uri, **typed}


def _scrubbed(data: Any) -> Any:
    if type(data) is dict:
        return {key: _scrubbed(item) for key, item in data.items()}
    if type(data) is list:
        return [_scrubbed(item) for item in data]
    return scrub(data) if type(data) is str else data
