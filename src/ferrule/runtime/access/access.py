"""One principal's view of a runtime."""

from __future__ import annotations

import asyncio
import builtins
import json
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from ferrule.companions import derived
from ferrule.companions.selection import Selection
from ferrule.companions.sessions import selection_of
from ferrule.core.errors import ConfigError, NotFound, nearest
from ferrule.core.operation import Effect, Operation
from ferrule.core.plain import digest
from ferrule.core.principal import Principal
from ferrule.gate.ambient import enclosing_call
from ferrule.gate.call import Call
from ferrule.gate.options import RunOptions
from ferrule.journal import runs
from ferrule.journal.records import RunRecord, RunStatus, check_id
from ferrule.journal.views import Approval, RunInfo, run_view
from ferrule.mcp.managed.pool import clash
from ferrule.runtime.access import aliases, events
from ferrule.runtime.access.builtin import BUILTIN
from ferrule.runtime.access.calling import OnWait, OutsideCall
from ferrule.runtime.access.events import RunEvent
from ferrule.runtime.access.listings import Listing, Listings
from ferrule.runtime.factories import Reference
from ferrule.runtime.waiting import awaited_by

if TYPE_CHECKING:
    from ferrule.runtime.admin.runs import Cancelled
    from ferrule.runtime.callees.directory import Directory
    from ferrule.runtime.runtime import Runtime
    from ferrule.skills.library.library import Installed

MAX_RUNS = 1000
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_.-]{1,100}")


class Access:
    """What it may not call is neither listed nor found, and the only runs that it sees are its own."""

    def __init__(self, runtime: Runtime, listings: Listings, principal: Principal) -> None:
        self._runtime, self._listings = runtime, listings
        self.principal = derived.with_owner(principal)

    @property
    def inner(self) -> Access:
        """What code that runs for this principal reaches: its tools, and nothing that administers."""
        plain = replace(self.principal, mode="tools", scopes=self.principal.scopes - {"admin"}, person="")
        return Access(self._runtime, self._listings, plain)

    @property
    def selection(self) -> Selection:
        return selection_of(self._runtime.journal.db, self.principal)

    async def operations(self, *, ask: bool = True) -> Sequence[Operation]:
        """The same object until something changes. With `ask`, servers that never answered are asked."""
        listing = await self._listings.current(self.principal)
        if ask and any(each.listed is None for each in listing.servers):
            await self._runtime.servers.discover(self.principal.tenant, listing.servers)
            listing = await self._listings.current(self.principal)
        return listing.operations

    async def find(self, name: str) -> Operation:
        if found := self._listings.at_hand(self.principal, name):
            return found
        listing = await self._listings.current(self.principal)
        if found := listing.by_name.get(name):
            return found
        names = [name, *aliases.meanings(name)]
        if not any(each in listing.by_name for each in names):
            listing = await self._ask_servers(name, listing)
        for each in names:
            if found := listing.by_name.get(each):
                return found
            if claims := listing.clashes.get(each):
                raise ConfigError(clash(claims))
        # Comparing with thousands of names would hold the loop.
        alike = [each for each in listing.by_name if len(listing.by_name) < 200 or each[:4] == name[:4]]
        raise NotFound(f"there is no tool named {name[:200]}{nearest(name, alike[:200])}")

    async def bound(self, name: str) -> Operation:
        """As `find`, for a binding. Its services are no secret, so policy refuses them in its own words."""
        self._runtime.settings.refresh()
        catalog, me = await self._runtime.load(), self.principal
        for each in chain([name], aliases.meanings(name)):
            if (found := catalog.service(each)) and found.scope in me.scopes and me.covers(each):
                return found
            if off := self._runtime.services.why_not(each.partition(".")[0]):
                with suppress(NotFound):
                    return await self.find(name)
                raise NotFound(off)
        return await self.find(name)

    async def search(self, query: str, limit: int = 10) -> builtins.list[Operation]:
        return await self._runtime.retrieval.tools.search(await self.operations(), query, limit)

    async def call(
        self,
        name: str | Operation,
        args: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        patience_s: float = 0,
        observer: Callable[[Call], None] | None = None,
        on_item: Callable[[Any], None] | None = None,
        on_wait: OnWait | None = None,
        on_join: Callable[[str], None] | None = None,
        detach: bool | Callable[[], bool] = False,
        rejoin: str | None = None,
    ) -> Any:
        """The result. Inside a run this is one more of its calls, which waits as they do.

        Args:
            name: Or an operation that this `Access` has found.
            key: The same key gives the same run, which no other token can reach.
            patience_s: How long to wait for a person before raising `Waiting`.
            on_wait: Is told what is waited for, meanwhile.
            on_join: Is given the id of the earlier run that a call with no key turns out to belong to.
            detach: Cancelling this leaves the call running, and repeating it picks up its result.
                A function is asked at that moment.
            rejoin: The id of its own run that this same call began, with or without a key.
        """
        operation, runtime = await self.find(name) if isinstance(name, str) else name, self._runtime
        if enclosing_call():
            self.check()  # a run can go on for long after its token was looked at
            return await runtime.gate.call(operation, (), args or {}, RunOptions(on_item=on_item))
        target, factory = runtime.entry_for(operation)
        if operation.name in self._listings.builtin[self.principal.mode]:
            factory = Reference(BUILTIN, None, operation.name, self.principal.mode).dumps()
        options = RunOptions(
            id=self._own(rejoin).id if rejoin else None if key is None else self.run_id(key),
            principal=self.principal,
            wait=False,
            factory=factory,
            observer=observer,
            on_item=on_item,
            on_join=on_join,
        )
        if options.id is None and operation.effect is Effect.READ and not self._may_wait(operation):
            return await runtime.gate.call(target, (), args or {}, options)
        return await OutsideCall(runtime, patience_s, on_wait, detach).result(target, args or {}, options)

    async def skills(self) -> builtins.list[Installed]:
        return await asyncio.to_thread(self._listings.skills.of, self.principal, self.selection)

    @property
    def callees(self) -> Directory:
        """The agents that it can call."""
        from ferrule.runtime.callees.directory import Directory

        return Directory(self._runtime, self.inner)

    def messages(self, conversation: str | None, limit: int) -> builtins.list[dict[str, str]]:
        """The last of one of its conversations; with none named, of the one that it is in."""
        from ferrule.runtime.access.conversations import last_messages

        return last_messages(self._runtime, self, conversation, limit)

    def check(self) -> None:
        """For what outlasts a request: raises `Denied` once the token has expired or is revoked."""
        self._runtime.authentication.check(self.principal)

    def mint(
        self, *, ttl_s: float = 900, tools: Iterable[str] | None = None, agent: str = "", run: str = ""
    ) -> str:
        """A token that can do no more than this one, never administers, and dies with it.

        Args:
            tools: Globs that narrow it further.
            agent: Is added to its chain.
            run: The id of the run that it is for. Only tokens that were minted alike share their runs.
        """
        vault = self._runtime.journal.vault
        return derived.mint(vault, self.principal, ttl_s=ttl_s, tools=tools, agent=agent, run=run)

    def run_id(self, key: str) -> str:
        """The id of the run that an idempotency key names."""
        check_id("an idempotency key", key)
        return f"{self.principal.token}.{key if _PLAIN_KEY.fullmatch(key) else '~' + digest(key)}"

    async def run(self, id: str) -> RunInfo:
        await self._runtime.journal.sweep()
        return run_view(self._runtime.journal.values(), self._own(id))

    async def approvals(self, run_id: str) -> builtins.list[Approval]:
        """What one of its runs waits for."""
        return awaited_by(self._runtime.journal, self._own(run_id))

    async def runs(
        self, status: RunStatus | None = None, limit: int = 50, before: str | None = None
    ) -> builtins.list[RunInfo]:
        """Newest first. `before` is the id of the last run of the previous page."""
        journal, me = self._runtime.journal, self.principal
        await journal.sweep()
        found = runs.listing(
            journal.db,
            me.tenant,
            self._runtime.gate.project,
            status=status,
            before=None if before is None else self._own(before).key,
            limit=max(1, min(limit, MAX_RUNS)),
            token=me.token,
        )
        return [run_view(journal.values(), run) for run in found if self.owns(run)]

    async def cancel(self, id: str) -> Cancelled:
        from ferrule.runtime.admin.runs import cancel_run

        by = self.principal.person or "its caller"
        return await cancel_run(self._runtime.journal, self._own(id), by)

    def events(
        self, run_id: str, after: int | str | None = None, *, live: bool = True
    ) -> AsyncIterator[RunEvent]:
        """Its steps from `after` on, until it ends. A bad id is refused now, and not on the first event."""
        return self._while_valid(
            events.follow(self._runtime.journal, self._own(run_id), events.position(after), live=live)
        )

    async def _while_valid(self, found: AsyncIterator[RunEvent]) -> AsyncIterator[RunEvent]:
        async for event in found:
            self.check()
            yield event

    async def _ask_servers(self, name: str, listing: Listing) -> Listing:
        """A server's list may be unknown, or have changed. Only one that the name starts with is started."""
        named = [each for each in listing.servers if name.startswith(f"{each.name}.")]
        if not named or name in listing.clashes or not self.principal.covers(name):
            return listing
        if any(name[len(each.name) + 1 :] == tool["name"] for each in named for tool in each.listed or ()):
            return listing  # it is withheld or denied
        failures = await self._runtime.servers.refresh(self.principal.tenant, named)
        listing = await self._listings.current(self.principal)
        if failures and name not in listing.by_name:
            raise failures[0]
        return listing

    def _may_wait(self, operation: Operation) -> bool:
        policy = self._runtime.gate.policy
        return bool(operation.server) or policy.may_ask(operation.name, operation.approval, operation.server)

    def _own(self, id: str) -> RunRecord:
        check_id("a run id", id)
        run = runs.named(self._runtime.journal.db, self.principal.tenant, self._runtime.gate.project, id)
        if run is None or not self.owns(run):
            raise NotFound(f"there is no run {id}")
        return run

    def owns(self, run: RunRecord) -> bool:
        """Its own, and those of the tokens that were derived from it."""
        return str(json.loads(run.principal).get("token", "")).startswith(self.principal.token)
