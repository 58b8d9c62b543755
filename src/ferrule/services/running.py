"""One runtime's services. They need no kernel, so using one boots nothing else."""

from __future__ import annotations

import threading
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import NotFound, nearest
from ferrule.core.operation import Operation
from ferrule.services import SERVICES
from ferrule.services.settings import Configured, service_class

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate
    from ferrule.kernel.member import Member
    from ferrule.kernel.meter import Meter


class Services:
    def __init__(self, gate: Gate, configured: Configured) -> None:
        self._gate, self._configured = gate, configured
        self.names = [name for name in SERVICES if name not in configured.off]
        self._members: dict[str, Member] = {}
        self._building = threading.RLock()
        self._closed = False
        for name, settings in configured.settings.items():
            if settings.starts_unasked and name in self.names:
                self.member(name).wake()

    @cached_property
    def meter(self) -> Meter:
        from ferrule.kernel.meter import Meter

        return Meter()

    def member(self, name: str) -> Member:
        """Built, and not yet started."""
        if name not in self.names:
            raise NotFound(self.why_not(name) or f"there is no service {name[:60]}{nearest(name, SERVICES)}")
        with self._building:
            if name not in self._members:
                self._members[name] = self._build(name)
            return self._members[name]

    def built(self) -> list[Member]:
        return list(self._members.values())

    def settings(self, name: str) -> Any:
        """They hold for what it shares with other services, even while it is switched off."""
        return self._configured.settings.get(name) or service_class(name).settings_type()

    def why_not(self, name: str) -> str | None:
        if name in self._configured.off:
            return f"{name} is switched off: set enabled = true under [services.{name}] in ferrule.toml"
        return None

    def operations(self, name: str) -> list[Operation]:
        return list(self.member(name).operations.values())

    async def close(self) -> None:
        """It waits only on latches."""
        self._closed = True
        for member in reversed(list(self._members.values())):
            if member.ready:
                from ferrule.core.loop import on_loop

                await on_loop(partial(member.try_hook, "shutdown"))
                member.ready, member.message = False, "its runtime has been closed"

    def _build(self, name: str) -> Member:
        from ferrule.kernel.member import Member
        from ferrule.kernel.proxy import attach, govern

        raw = service_class(name)(self._gate, self.settings(name))
        member = Member(name, "ferrule", raw, bundled=True, start=self._start)
        member.description = raw.get_interface_description()
        attach(member, self._gate, self.meter)
        govern(member)
        return member

    def _start(self, member: Member) -> None:
        if self._closed:
            member.message = "its runtime has been closed"
            return
        if member.raw.one_loop:
            from ferrule.core.loop import background

            member.loop = background()
        member.raw.setup()
        member.ready = True
