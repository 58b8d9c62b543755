"""Tells a client when its tools, prompts or resources have changed, in whichever process that happened."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import wait
from ferrule.core.errors import ConfigError, Denied, Unavailable
from ferrule.core.media import MAX_URL_LENGTH
from ferrule.core.plain import digest
from ferrule.gate.caller import change_key
from ferrule.server.mcp import protocol
from ferrule.server.mcp.peer import Peer
from ferrule.server.mcp.protocol import Json, RpcError, notification
from ferrule.server.mcp.request import Request
from ferrule.server.mcp.resources import file_at

if TYPE_CHECKING:
    from ferrule.server.mcp.gateway import Gateway

POLL_S = 0.5
SESSION_LASTS_S = 7 * 24 * 3600
MAX_SUBSCRIPTIONS = 100
LISTS = ("tools", "prompts", "resources")


class Watch:
    def __init__(
        self, gateway: Gateway, peer: Peer, lists: Sequence[str] = LISTS, uris: Sequence[str] | None = None
    ) -> None:
        self._gateway, self._peer, self._lists, self._uris = gateway, peer, lists, uris
        self._access = gateway.runtime.access(peer.principal)
        self._seen: dict[str, Any] = {}

    async def begin(self) -> None:
        """Whatever changes after this is reported."""
        with suppress(Unavailable, ConfigError):
            self._seen = await self._look()

    async def report(self, tell: Callable[[str, Json], None]) -> None:
        """Until the server stops, or the token is no longer good."""
        while not await wait(self._gateway.stopping, timeout=POLL_S):
            try:
                self._access.check()
                now = await self._look()
            except Denied:
                return
            except (Unavailable, ConfigError):
                continue
            for what in (what for what in now if now[what] != self._seen.get(what, now[what])):
                if what in LISTS:
                    tell(f"notifications/{what}/list_changed", {})
                else:
                    tell("notifications/resources/updated", {"uri": what.removeprefix("uri:")})
            self._seen = now

    async def _look(self) -> dict[str, Any]:
        gateway, peer = self._gateway, self._peer
        listing = gateway.listings.of(await self._access.operations(), peer.principal)
        skills = [each.skill for each in await self._access.skills()]
        named = [(each.name, each.description, each.argument_hint, each.user_invocable) for each in skills]
        lists = {
            "tools": listing.tools(peer),
            "prompts": (named, [(name, each.description) for name, each in listing.prompts.items()]),
            "resources": (named, [each.resource for each in listing.resources.values()]),
        }
        seen: dict[str, Any] = {name: lists[name] for name in self._lists}
        for uri in _subscriptions(gateway, peer) if self._uris is None else self._uris:
            seen[f"uri:{uri}"] = gateway.board.get(change_key(peer.principal.tenant, uri))
            if path := file_at(uri, skills):
                with suppress(OSError):
                    seen[f"uri:{uri}"] = os.stat(path).st_mtime_ns
        return seen


async def listen(request: Request) -> Json:
    """A stateless client's stream. It gets only what it names."""
    wanted, emit = protocol.object_in(request.params, "notifications"), request.emit
    lists, uris = (
        [each for each in LISTS if wanted.get(f"{each}ListChanged")],
        wanted.get("resourceSubscriptions"),
    )
    agreed: Json = {f"{each}ListChanged": True for each in lists}
    if uris is not None:
        agreed["resourceSubscriptions"] = _checked(uris)
    tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": request.id}}

    def tell(method: str, params: Json) -> None:
        if emit:
            emit(notification(method, params | tag))

    watch = Watch(request.gateway, request.peer, lists, uris or ())
    await watch.begin()
    tell("notifications/subscriptions/acknowledged", {"notifications": agreed})
    await watch.report(tell)
    return dict(tag)


async def subscribe(request: Request) -> Json:
    """Also unsubscribes. Each is a note of its own, so that two at once cannot undo one another."""
    gateway, peer, uri = request.gateway, request.peer, protocol.text_in(request.params, "uri")
    wanted = request.method == "resources/subscribe"
    if wanted:
        _checked(list({*_subscriptions(gateway, peer), uri}))
    note = {peer.key("subscription", f"{peer.session}:{digest(uri)}"): uri}
    await gateway.board.post(note, SESSION_LASTS_S if wanted else 0)
    return {}


def _subscriptions(gateway: Gateway, peer: Peer) -> list[str]:
    return gateway.board.under(peer.key("subscription", f"{peer.session}:"))


def _checked(uris: Any) -> list[str]:
    if type(uris) is not list or len(uris) > MAX_SUBSCRIPTIONS or not all(map(_is_uri, uris)):
        limit = f"{MAX_SUBSCRIPTIONS} URIs of up to {MAX_URL_LENGTH} characters"
        raise RpcError(protocol.INVALID_PARAMS, f"a client may subscribe to at most {limit}")
    return uris


def _is_uri(value: Any) -> bool:
    return type(value) is str and len(value) <= MAX_URL_LENGTH
