"""The front for `ctx.tools` in a separate process: one JSON-RPC `tools/call` a request, with no session."""

from __future__ import annotations

import base64
import json
from typing import Any
from urllib.parse import unquote

from starlette.types import Receive, Scope, Send

from ferrule.bindings.data import WIRE, data_of
from ferrule.bindings.remote import CALL_PATH, CALLER_PATH, META, kind_of
from ferrule.bindings.request import (
    APPROVAL_REQUIRED,
    CHAIN,
    RUN,
    as_requested,
    check_tenant,
    with_chain,
    with_run,
)
from ferrule.bindings.timeouts import seconds
from ferrule.core.codec import CodecError
from ferrule.core.errors import Denied, InvalidCall, NotFound, fault_of
from ferrule.core.operation import Operation
from ferrule.core.response import describe
from ferrule.gate.inbox import Waiting
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.server_settings import ServerSettings
from ferrule.server.asked import key_in
from ferrule.server.console.links import inbox_at, place_of
from ferrule.server.replies import Refusal, send_json

BUILT_IN_S, CONNECTOR_S = 120.0, 30.0
"""The limits on a call that names none."""
PATIENCE_S = 20.0
"""How long a request stays open for a call that asks a person by its nature. The binding then asks again."""

_SHAPE = 'send {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": …, "arguments": {…}}}'


class _RpcError(Exception):
    def __init__(self, code: int, message: str, **more: Any) -> None:
        self.document = {"code": code, "message": message, **more}


class Bindings:
    def __init__(self, runtime: Runtime, settings: ServerSettings) -> None:
        self._runtime, self._settings = runtime, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        principal = scope["principal"]
        if scope["path"] not in (CALL_PATH, CALLER_PATH):
            raise Refusal(
                404, "not_found", f"nothing is served at this path; tools are called at {CALL_PATH}"
            )
        if scope["method"] != "POST":
            raise Refusal(405, "wrong_method", "this path takes POST", (b"allow", b"POST"))
        try:
            check_tenant(unquote(scope["header"].get(b"x-tenant-id", b"")), principal.tenant)
        except Denied as error:
            raise Refusal(403, "other_tenant", str(error)) from None
        if scope["path"] == CALLER_PATH:
            return await send_json(send, 200, {"tenant": principal.tenant, **principal.stored()})
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": None}
        try:
            reply["id"], params = _read(scope["body"])
            reply["result"] = await self._call(scope, params)
        except _RpcError as error:
            reply["error"] = error.document
        await send_json(send, 200, reply)

    async def _call(self, scope: Scope, params: dict[str, Any]) -> dict[str, Any]:
        caller = with_chain(scope["principal"], scope["header"].get(CHAIN.encode(), b"").decode("latin-1"))
        caller = with_run(caller, scope["header"].get(RUN.encode(), b"").decode("latin-1"))
        access, asked = self._runtime.access(caller).inner, params["_meta"].get(META)
        key = key_in(scope["header"])
        operation = None
        try:
            operation = await access.bound(params["name"])
            arguments, limit = _arguments(params["arguments"], asked), _limit(operation, asked)
            result = await access.call(
                as_requested(self._runtime.catalog, operation, limit, bool(asked and asked.get("direct"))),
                arguments,
                key=key or params["_meta"].get("Idempotency-Key"),
                patience_s=min(PATIENCE_S, limit or PATIENCE_S) if asked and asked.get("patient") else 0,
                detach=True,
            )
        except Waiting as waiting:
            scope["called"] = (operation and operation.name, "waiting")
            ids, message = [each.id for each in waiting.approvals], describe(waiting)
            about = {"run_id": waiting.run_id, "approvals": ids}
            if inbox := inbox_at(self._runtime, self._settings, scope["header"]):
                about["url"] = place_of(inbox, ids)
                message += f"\nA person can also decide at {about['url']}"
            raise _RpcError(APPROVAL_REQUIRED, message, data=about) from None
        except Exception as error:
            if operation:
                scope["called"] = (operation.name, fault_of(error).value)
            elif isinstance(error, NotFound):
                raise _RpcError(-32602, describe(error)) from None
            return {
                "content": _text(describe(error)),
                "isError": True,
                "_meta": {META: {"error": kind_of(error)}},
            }
        scope["called"] = (operation.name, "ok")
        return _result(data_of(result), typed=asked is not None)


def _read(body: bytes) -> tuple[Any, dict[str, Any]]:
    try:
        request = json.loads(body)
    except ValueError as error:
        raise _RpcError(-32700, f"the body is not JSON: {error}") from None
    match request:
        case {"id": str() | int() as id, "method": "tools/call", "params": {"name": str()} as given}:
            params = given | {part: given.get(part) or {} for part in ("arguments", "_meta")}
            if isinstance(params["arguments"], dict) and isinstance(params["_meta"], dict):
                meta = params["_meta"]
                if isinstance(meta.get(META, {}), dict) and isinstance(meta.get("Idempotency-Key", ""), str):
                    return id, params
    raise _RpcError(-32600, _SHAPE)


def _arguments(given: dict[str, Any], asked: dict[str, Any] | None) -> dict[str, Any]:
    try:
        decoded = given if asked is None else WIRE.decode(given)
    except CodecError as error:
        raise InvalidCall(f"the arguments cannot be read: {error}") from None
    if not (isinstance(decoded, dict) and all(isinstance(name, str) for name in decoded)):
        raise InvalidCall("the arguments must be an object")
    return decoded


def _limit(operation: Operation, asked: dict[str, Any] | None) -> float | None:
    if asked and "timeout_s" in asked:
        return seconds("timeout_s", asked["timeout_s"])
    if "timeout_ms" in operation.signature.input_schema.get("properties", ()):
        return None  # it keeps its own time
    return CONNECTOR_S if operation.name.startswith("connector") else BUILT_IN_S


def _result(data: Any, *, typed: bool) -> dict[str, Any]:
    if typed:
        return {"content": [], "isError": False, "_meta": {META: {"data": WIRE.encode(data)}}}
    text = json.dumps(data, default=lambda raw: base64.b64encode(raw).decode())
    structured = {"structuredContent": json.loads(text)} if isinstance(data, dict) else {}
    return {"content": _text(text), "isError": False, **structured}


def _text(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]
