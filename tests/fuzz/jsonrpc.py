"""The MCP front takes a message, or refuses it with one line of JSON-RPC and a 4xx status.

A session's id gives back what its handshake settled, and no other text passes for one. The input is headers
as `name: value` lines, an empty line, and the body.
"""

import json

from ferrule.core.principal import Principal
from ferrule.server.mcp import headers, peer, protocol, stdio
from ferrule.server.mcp.protocol import RpcError

MODULES = [f"ferrule.server.mcp.{name}" for name in ("protocol", "headers", "peer", "stdio")]
_META = {
    protocol.REVISION: "2026-07-28",
    protocol.CAPABILITIES: {"elicitation": {"url": {}}, "extensions": {}},
}
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {"roots": {}, "tasks": {}, "elicitation": {}}}
SEEDS = [
    head + b"\n\n" + json.dumps(body).encode()
    for head, body in [
        (b"", {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _HELLO}),
        (
            b"mcp-session-id: " + b"0f" * 16 + b".2025-06-18.es",
            {"jsonrpc": "2.0", "id": "\ud800", "method": "ping"},
        ),
        (
            b"mcp-protocol-version: 2025-03-26",
            [{"jsonrpc": "2.0", "method": "a"}, {"jsonrpc": "2.0", "id": 2, "result": 1.5}],
        ),
        (b"", {"jsonrpc": "2.0", "id": None, "error": {"code": -1}}),
        (
            b"mcp-protocol-version: 2026-07-28\nmcp-method: tools/call\nmcp-name: =?base64?YQ==?=",
            {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "a", "_meta": _META}},
        ),
    ]
]
_WHO = Principal()


def check(data: bytes) -> None:
    head, _, body = data.partition(b"\n\n")
    given = dict(line.partition(b":")[::2] for line in head.split(b"\n"))
    _is_reply(protocol.failure({"id": stdio._id_in(body)}, RpcError(protocol.PARSE_ERROR, "unread")))
    message = None
    try:
        parsed = protocol.parse(body)
        assert parsed == json.loads(body.decode("utf-8-sig"))
        for message in protocol.batch(parsed) if type(parsed) is list else [parsed]:
            protocol.check(message)
            _is_taken(message, headers.peer_of(_WHO, given, message), given)
    except RpcError as error:
        assert error.status in (400, 404) or error.wire["code"] == protocol.INVALID_PARAMS
        _is_reply(protocol.failure(message, error))


def _is_taken(message, client, given):
    assert client.revision in (*protocol.HANDSHAKE_REVISIONS, *protocol.STATELESS_REVISIONS)
    if client.session:
        assert all("!" <= each <= "~" for each in client.session) and ":" not in client.session
        assert peer.returning(_WHO, client.session) == client
    if client.stateless:
        assert headers.text_of(given, b"mcp-method") == message["method"]
    if "id" in message and "method" in message:
        assert _is_reply(protocol.success(message["id"], {}))["id"] == message["id"]


def _is_reply(reply):
    assert reply.body.isascii() and b"\n" not in reply.body
    found = json.loads(reply.body)
    assert found["jsonrpc"] == "2.0" and (found["id"] is None or protocol.is_id(found["id"]))
    return found
