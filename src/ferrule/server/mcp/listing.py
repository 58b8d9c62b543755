"""What one list of operations looks like to MCP clients. It is worked out once for each list."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ferrule.core.errors import nearest
from ferrule.core.operation import Effect, Operation
from ferrule.core.principal import Principal
from ferrule.runtime.delegation.profile import does_work
from ferrule.server.mcp.names import listed_names, long_form, short_form
from ferrule.server.mcp.peer import Peer
from ferrule.server.mcp.protocol import Json, encode

MAX_KEPT = 32
HINT_S = 0.1


class Listing:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        names = listed_names([each.name for each in operations])
        self.named = dict(zip(names, operations, strict=True))
        self._encoded: dict[tuple[bool, bool], bytes] = {}

    def tools(self, peer: Peer) -> bytes:
        # Under revision 2025-11-25 a client makes a task of a call only if the tool says that it may.
        form = older, as_tasks = not peer.stateless, "tasks" in peer.offers and not peer.stateless
        if form not in self._encoded:
            tools = (definition(name, each) for name, each in self.named.items())
            more = {"execution": {"taskSupport": "optional"}} if as_tasks else {}
            self._encoded[form] = encode([(_for_older(each) if older else each) | more for each in tools])
        return self._encoded[form]

    @cached_property
    def prompts(self) -> dict[str, Operation]:
        return {name: each for name, each in self.named.items() if each.prompt}

    @cached_property
    def resources(self) -> dict[str, Operation]:
        return {name: each for name, each in self.named.items() if each.resource}

    def meant_by(self, name: str) -> list[Operation]:
        """For a name that is not listed now, but was before a clash began or ended."""
        return [each for each in self.operations if name in (short_form(each.name), long_form(each.name))]

    def not_found(self, name: str) -> str:
        # Comparing with thousands of names would hold the loop.
        alike = [each for each in self.named if len(self.named) < 200 or each[:4] == name[:4]]
        return f"there is no tool named {name[:200]}{nearest(name, alike[:200])}"


class _Kept(NamedTuple):
    source: Sequence[Operation]
    listing: Listing
    principal: Principal
    at: float


class Listings:
    def __init__(self, profile: str | None) -> None:
        self._profile = profile
        self._kept: dict[tuple[str, str], _Kept] = {}
        """Only the latest for each token and mode, since an old one holds on to all its definitions."""

    def of(self, operations: Sequence[Operation], principal: Principal) -> Listing:
        """`Access` gives the same list until something changes, and one list to tokens that are alike."""
        listing = next((each.listing for each in self._kept.values() if each.source is operations), None)
        listing = listing or Listing([each for each in operations if self.admits(each, principal.mode)])
        self._kept.pop(key := (principal.token, principal.mode), None)
        self._kept[key] = _Kept(operations, listing, principal, time.monotonic())
        if len(self._kept) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        return listing

    def hinted(self, principal: Principal, name: str) -> str | None:
        """What a listed name stood for a moment ago, which spares a busy client a listing for each call."""
        kept = self._kept.get((principal.token, principal.mode))
        if not kept or kept.principal != principal or time.monotonic() - kept.at >= HINT_S:
            return None
        return found.name if (found := kept.listing.named.get(name)) else None

    def admits(self, operation: Operation, mode: str) -> bool:
        return self._profile is None or mode == "code" or does_work(operation)


def _for_older(tool: Json) -> Json:
    """Before 2026-07-28 an output schema described an object, and clients refuse a list with any other."""
    if "outputSchema" not in tool or tool["outputSchema"].get("type") == "object":
        return tool
    return {key: value for key, value in tool.items() if key != "outputSchema"}


def definition(name: str, operation: Operation) -> Json:
    """A Python tool lists no output schema: clients enforce one, and would fail a call that took effect."""
    if operation.definition is not None:
        return {**operation.definition, "name": name}
    reads = operation.effect is Effect.READ
    return {
        "name": name,
        "description": operation.description or operation.name,
        "inputSchema": {"type": "object", "properties": {}, **operation.signature.input_schema},
        "annotations": {
            "readOnlyHint": reads,
            "idempotentHint": reads or operation.effect is Effect.IDEMPOTENT,
            "destructiveHint": operation.destructive,
        },
    }
