"""The revisions of MCP, and JSON-RPC on the wire.

The SDK's server keeps each session in one process's memory, and importing it takes a second, so the front
speaks the protocol itself. The SDK's clients and the official conformance suite hold it to that.
"""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass
from typing import Any, TypeAlias

from ferrule import __version__
from ferrule.core import strict_json
from ferrule.core.errors import Fault, FerruleError
from ferrule.core.response import describe
from ferrule.core.texts import encodable

Json: TypeAlias = dict[str, Any]

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISIONS = ("2026-07-28",)
"""These have no handshake: each request says in its `_meta` what the client is and can do."""
UNSTATED_REVISION = "2025-03-26"

REVISION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
TASKS = "io.modelcontextprotocol/tasks"
SERVER = {"name": "ferrule", "version": __version__}

PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, INTERNAL = -32700, -32600, -32601, -32602, -32603
NO_RESOURCE, HEADER_MISMATCH, NOT_OFFERED, NO_REVISION = -32002, -32020, -32021, -32022

MAX_BATCH = 100
MAX_ID_LENGTH = 256

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class RpcError(Exception):
    """`status` is that of the HTTP reply, unless a stream has begun."""

    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 200) -> None:
        super().__init__(message)
        self.status = status
        self.wire: Json = {"code": code, "message": message, **({} if data is None else {"data": data})}


@dataclass(frozen=True, slots=True)
class Reply:
    body: bytes
    status: int = 200


class Encoded(dict[str, Any]):
    """A result, one of whose members is JSON already because it is large and seldom changes."""

    def __init__(self, name: str, value: bytes) -> None:
        self.member = b'"%b":%b' % (name.encode(), value)


def encode(value: Any) -> bytes:
    """ASCII alone, so that no reader of lines takes a character in it for the end of one."""
    if "\\ud" in (text := _encode(value)):
        # Clients refuse a whole reply for half a surrogate pair, as in a file's name, and then try again.
        halves = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
        text = _encode(json.loads(halves.decode("utf-16", "replace")))
    return text.encode()


def parse(body: bytes) -> Any:
    try:
        return strict_json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"the message is not JSON: {error}", status=400) from None


def check(message: Any) -> None:
    """Whether it is a request, a notification or a response."""
    if type(message) is not dict or message.get("jsonrpc") != "2.0":
        problem = 'a message is an object with "jsonrpc": "2.0"'
    elif "id" in message and not is_id(message["id"]) and ("method" in message or "error" not in message):
        problem = f"an id is an integer, or a string of at most {MAX_ID_LENGTH} characters"
    elif type(message.get("method", "")) is not str or not {"method", "result", "error"} & message.keys():
        problem = "a message needs a method, a result or an error"
    elif type(message.get("params") or {}) is not dict:
        problem = "params must be an object"
    else:
        return
    raise RpcError(INVALID_REQUEST, problem, status=400)


def batch(messages: list[Any]) -> list[Any]:
    if not 0 < len(messages) <= MAX_BATCH:
        raise RpcError(INVALID_REQUEST, f"a batch holds 1 to {MAX_BATCH} messages", status=400)
    return messages


def is_id(value: Any) -> bool:
    """Half a surrogate pair is no text, and could not be sent back as it came."""
    return type(value) is int or (
        type(value) is str and len(value) <= MAX_ID_LENGTH and encodable(value) == value
    )


def success(id: Any, result: Json) -> Reply:
    if type(result) is Encoded:
        rest = b"," + encode(result)[1:] if result else b"}"
        return Reply(b'{"jsonrpc":"2.0","id":%b,"result":{%b%b}' % (encode(id), result.member, rest))
    return Reply(encode({"jsonrpc": "2.0", "id": id, "result": result}))


def failure(message: Any, error: RpcError) -> Reply:
    id = message.get("id") if type(message) is dict else None
    body = {"jsonrpc": "2.0", "id": id if is_id(id) else None, "error": error.wire}
    return Reply(encode(body), error.status)


def notification(method: str, params: Json) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def text_in(params: Json, name: str) -> str:
    if type(value := params.get(name)) is not str:
        raise RpcError(INVALID_PARAMS, f"params.{name} must be a string")
    return value


def object_in(params: Json, name: str) -> Json:
    if (value := params.get(name)) is None:
        return {}
    if type(value) is not dict:
        raise RpcError(INVALID_PARAMS, f"params.{name} must be an object")
    return value


def as_rpc_error(error: BaseException) -> RpcError:
    if isinstance(error, RpcError):
        return error
    if isinstance(error, FerruleError):
        return RpcError(INVALID_PARAMS if error.fault is Fault.CALLER else INTERNAL, describe(error))
    logging.getLogger("ferrule").error("an MCP request failed", exc_info=error)
    return RpcError(INTERNAL, "the server failed; its log has the cause")
