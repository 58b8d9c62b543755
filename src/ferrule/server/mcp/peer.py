"""The client at the other end. All that is known of it comes with its message, or from the board."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ferrule.gate.caller import LEVELS
from ferrule.server.mcp import protocol
from ferrule.server.mcp.protocol import HANDSHAKE_REVISIONS, STATELESS_REVISIONS, Json, RpcError

if TYPE_CHECKING:
    from ferrule.core.principal import Principal

_LETTERS = {"elicitation": "e", "sampling": "s", "roots": "r", "tasks": "t"}
_SESSION = re.compile(r"[0-9a-f]{32}\.(\d{4}-\d\d-\d\d)\.([esrt]{0,4})")


@dataclass(slots=True)
class Peer:
    principal: Principal
    revision: str = protocol.UNSTATED_REVISION
    offers: frozenset[str] = frozenset()
    session: str = ""
    stateless: bool = False

    def key(self, kind: str, name: object = "") -> str:
        """Of a note on the board. No other token can reach it, even with the session's id."""
        return f"mcp:{kind}:{self.principal.tenant}:{self.principal.token}:{name}"


def greeted(principal: Principal, params: Json) -> Peer:
    """The session's id spells out what the handshake settled, so no process has to remember it."""
    asked = protocol.text_in(params, "protocolVersion")
    revision = asked if asked in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[-1]
    capabilities = protocol.object_in(params, "capabilities")
    offers = _offered(capabilities, tasks="tasks" in capabilities and revision == "2025-11-25")
    letters = "".join(letter for name, letter in _LETTERS.items() if name in offers)
    return Peer(principal, revision, offers, f"{os.urandom(16).hex()}.{revision}.{letters}")


def returning(principal: Principal, session: str) -> Peer:
    return Peer(principal, *_settled(session), session)


@lru_cache(maxsize=1024)
def _settled(session: str) -> tuple[str, frozenset[str]]:
    if not (found := _SESSION.fullmatch(session)) or found[1] not in HANDSHAKE_REVISIONS:
        raise RpcError(protocol.INVALID_REQUEST, "there is no such session; initialize again", status=404)
    return found[1], frozenset(name for name, letter in _LETTERS.items() if letter in found[2])


def envelope_of(message: Json) -> Mapping[str, Any]:
    meta = (message.get("params") or {}).get("_meta")
    return meta if type(meta) is dict else {}


def stateless(principal: Principal, envelope: Mapping[str, Any]) -> Peer:
    revision, capabilities = envelope.get(protocol.REVISION), envelope.get(protocol.CAPABILITIES)
    if type(revision) is not str or type(capabilities) is not dict:
        needed = f"params._meta needs {protocol.REVISION}, a string, and {protocol.CAPABILITIES}, an object"
        raise RpcError(protocol.INVALID_PARAMS, needed, status=400)
    if revision not in STATELESS_REVISIONS:
        raise unsupported(revision)
    if envelope.get(protocol.LOG_LEVEL) not in (None, *LEVELS):
        wrong = f"{protocol.LOG_LEVEL} must be one of {', '.join(LEVELS)}"
        raise RpcError(protocol.INVALID_PARAMS, wrong, status=400)
    extensions = capabilities.get("extensions")
    tasks = type(extensions) is dict and protocol.TASKS in extensions
    return Peer(principal, revision, _offered(capabilities, tasks=tasks), "", True)


def unsupported(revision: str) -> RpcError:
    data = {"supported": list(STATELESS_REVISIONS), "requested": revision[:100]}
    return RpcError(protocol.NO_REVISION, "this revision of MCP is not supported", data, status=400)


def _offered(capabilities: Json, *, tasks: bool) -> frozenset[str]:
    offers = {name for name in ("sampling", "roots") if type(capabilities.get(name)) is dict}
    if type(modes := capabilities.get("elicitation")) is dict and ("form" in modes or "url" not in modes):
        offers.add("elicitation")
    return frozenset(offers | {"tasks"} if tasks else offers)
