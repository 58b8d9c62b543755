"""Calls in this process, straight to the gate."""

from __future__ import annotations

import asyncio
import hashlib
from dataclasses import replace
from typing import Any

from ferrule.bindings.data import data_of
from ferrule.bindings.request import AwaitingApproval, Request, as_requested, check_tenant
from ferrule.core.errors import Denied
from ferrule.core.operation import Operation
from ferrule.core.principal import Principal
from ferrule.gate.ambient import current, enclosing_call
from ferrule.gate.gate import Gate
from ferrule.gate.inbox import Waiting
from ferrule.gate.options import RunOptions
from ferrule.journal.records import check_id
from ferrule.services._filing import AT_HAND

MAX_FOUND = 256


class Local:
    """Inside a run a call is one more of that run's, and has its caller. Elsewhere it is a run of its own."""

    def __init__(self, token: str | None, tenant: str | None) -> None:
        if tenant:
            check_id("a tenant", tenant)
        self._token, self._tenant = token, tenant
        self._last: tuple[Gate, Principal, Any] | None = None
        self._found: dict[tuple[object, ...], Operation] = {}
        """A service's operations never change, so a run looks each up once."""

    async def send(self, request: Request) -> Any:
        gate, parent = current(), enclosing_call()
        if parent and self._token:
            raise Denied("inside a run the caller is the run's own, so give ToolBindings no token")
        access = self._access(gate, parent.principal if parent else self._outside(gate))
        wanted = (access, request.name, request.timeout_s, request.direct)
        if not parent or (operation := self._found.get(wanted)) is None:
            found = await access.bound(request.name)
            operation = as_requested(gate.catalog, found, request.timeout_s, request.direct)
            if parent and len(self._found) < MAX_FOUND and gate.catalog.is_service(operation):
                self._found[wanted] = operation
        if parent:
            return data_of(await gate.call(operation, (), request.arguments))
        target, factory = gate.runtime.entry_for(operation)
        options = RunOptions(principal=access.principal, wait=request.patient, factory=factory)
        try:
            return data_of(await gate.call(target, (), request.arguments, options))
        except Waiting as waiting:
            raise AwaitingApproval(str(waiting)) from None

    async def upload(self, request: Request, content: bytes) -> Any:
        sha256 = (await asyncio.to_thread(hashlib.sha256, content)).hexdigest()
        earlier = AT_HAND.set(content)
        try:
            return await self.send(replace(request, arguments=request.arguments | {"staged": sha256}))
        finally:
            AT_HAND.reset(earlier)

    async def download(self, request: Request) -> tuple[Any, bytes]:
        file, gate, parent = await self.send(request), current(), enclosing_call()
        tenant = (parent.principal if parent else self._outside(gate)).tenant
        store = gate.journal.files(tenant)
        return file, b"".join([chunk async for chunk in store.read(store.get(file["file_id"]))])

    def _outside(self, gate: Gate) -> Principal:
        """With no token the caller is the host's own code, which may act for any tenant."""
        if self._token:
            return gate.runtime.authenticate(self._token, "bindings")  # type: ignore[no-any-return]
        if self._tenant in (None, "", gate.principal.tenant):
            return gate.principal
        return replace(gate.principal, tenant=self._tenant or "")

    def _access(self, gate: Gate, principal: Principal) -> Any:
        check_tenant(self._tenant, principal.tenant)
        if not ((last := self._last) and last[0] is gate and (last[1] is principal or last[1] == principal)):
            last = self._last = gate, principal, gate.runtime.access(principal).inner
        return last[2]
