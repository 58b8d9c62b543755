"""The gate: finds an operation, and sends the call through the stages as part of a run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ferrule.catalog.catalog import Catalog
from ferrule.core.errors import Denied
from ferrule.core.operation import Effect, Operation
from ferrule.core.principal import Principal
from ferrule.gate.ambient import CALLER, GATE, enclosing_call
from ferrule.gate.call import Call
from ferrule.gate.entry import Entry, Target
from ferrule.gate.options import DEFAULTS, Limits, RunOptions
from ferrule.gate.placement import Placement
from ferrule.gate.rules import Policy
from ferrule.gate.stages import through_the_gate
from ferrule.gate.unrecorded import carry_out, checked
from ferrule.journal.journal import Journal
from ferrule.journal.views import Approval

_NOTHING: Mapping[str, Any] = MappingProxyType({})


@dataclass(kw_only=True, eq=False)
class Gate:
    journal: Journal
    project: str
    """Its name in the journal, which on one machine is its path."""
    root: Path = field(default_factory=Path)
    catalog: Catalog = field(default_factory=Catalog)
    policy: Policy = field(default_factory=Policy)
    principal: Principal = field(default_factory=Principal)
    """Stands for a caller that names none."""
    revoked: Callable[[Principal], bool] = lambda _: False
    """Whether a caller's token has been revoked since its run began."""
    limits: Limits = field(default_factory=Limits)
    approval_expires_s: float | None = None
    idle_s: float = 2.0
    """How long a run waits for a person in place before it is released."""
    ask: Callable[[Approval, bool], None] | None = None
    """Is told once of all that starts to wait for a person, and whether the caller will wait too."""
    observers: list[Callable[[Call], None]] = field(default_factory=list)
    model: Callable[[], Any] = lambda: None
    """The client for agents that name none."""
    rehearsal: Callable[[Entry], Awaitable[Any]] | None = None
    """On the gate of a replay: is handed every run that would start."""
    placement: Placement | None = None
    """In a cluster's serving process: hands runs to the workers."""
    runtime: Any = None
    """The `Runtime` that made it."""
    prices: Mapping[str, Any] = field(default_factory=dict)

    async def call(
        self,
        target: Target | str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] = _NOTHING,
        options: RunOptions = DEFAULTS,
    ) -> Any:
        """Inside a run this is one more of its calls, unless it names a run of its own.

        It waits only on latches, so a sync caller passes it to `bridge.block`.
        """
        if isinstance(target, str):
            target = self.catalog.get(target)
        parent = enclosing_call()
        if isinstance(target, Operation):
            if target.scope == "admin":
                return await self._administer(target, args, kwargs, options)
            if parent and options.id is None:
                call = Call(parent.run, parent, target, target.signature.bind(target.name, args, kwargs))
                call.on_item, call.positional = options.on_item, len(args)
                return await through_the_gate(call)
        return await self._enter(Entry(self, target, args, kwargs, options))

    def _enter(self, entry: Entry) -> Awaitable[Any]:
        """Code that is being replayed starts no real run, whichever runtime it has got hold of."""
        for gate in (self, entry.outer.run.gate if entry.outer else None, GATE.get()):
            if gate and gate.rehearsal:
                return gate.rehearsal(entry)
        return entry.result()

    async def stream(
        self, operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> AsyncIterator[Any]:
        """A streaming operation's items as they come. A replayed call gives them all at once."""
        end = object()
        items: asyncio.Queue[Any] = asyncio.Queue()
        options = replace(DEFAULTS, on_item=items.put_nowait)
        task = asyncio.create_task(self.call(operation, args, kwargs, options))
        task.add_done_callback(lambda _: items.put_nowait(end))
        given = 0
        try:
            while (item := await items.get()) is not end:
                given += 1
                yield item
            for item in task.result()[given:]:
                yield item
        finally:
            if task.cancel():
                await asyncio.wait([task])

    async def _administer(
        self, operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any], options: RunOptions
    ) -> Any:
        """Runs ask as the agent, so nothing inside one may manage ferrule, or decide on its own requests."""
        principal = options.principal or self.principal
        if enclosing_call():
            raise Denied(f"{operation.name} cannot be called from inside a run")
        if "admin" not in principal.scopes:
            raise Denied(f"{operation.name} needs the admin scope")
        token = CALLER.set(principal)
        try:
            if operation.effect is not Effect.READ:
                return await self._enter(Entry(self, operation, args, kwargs, options))
            # Looking at the journal is not recorded, or every look would make it longer.
            return await carry_out(operation, checked(operation, args, kwargs))
        finally:
            CALLER.reset(token)
