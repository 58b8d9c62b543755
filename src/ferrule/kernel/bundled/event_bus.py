from __future__ import annotations

import asyncio
import contextvars
import inspect
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from ferrule.catalog.marks import hidden, tool
from ferrule.core.errors import InvalidCall, NotFound, OutcomeUnknown, TimedOut, ToolFailed, Unavailable
from ferrule.core.frames import located
from ferrule.core.response import describe
from ferrule.core.tracing import carrier, continue_trace, span
from ferrule.gate.ambient import GATE
from ferrule.kernel.bundled.base import BundledTool
from ferrule.kernel.member import log
from ferrule.kernel.threads import invoke

DEAD_LETTERS = "_dlq."
MAX_IN_FLIGHT = 100_000
MAX_THREADS = 32
MAX_BACKOFF_S = 60.0
DRAIN_S = 5.0


@dataclass(frozen=True, slots=True)
class BusEvent:
    event: str
    payload: Any
    id: str
    """The same for every subscriber and on every attempt."""
    timestamp: float
    attempt: int = 1


@dataclass(frozen=True, slots=True)
class _Subscription:
    callback: Callable[[BusEvent], Any]
    group: str | None
    retries: int
    backoff: float


class EventBusTool(BundledTool):
    """Events between plugins, within this process. A callback is given an event and reads `event.payload`.

    Every subscriber gets each event, except that those of one `group` take turns. A callback that still
    fails after its `retries` sends the event on to `_dlq.<event>`.
    """

    name = "event_bus"

    def setup(self) -> None:
        self._subscriptions: dict[str, list[_Subscription]] = {}
        self._turns: Counter[tuple[str, str]] = Counter()
        self._deliveries: set[asyncio.Task[Any]] = set()
        self._threads = asyncio.Semaphore(MAX_THREADS)

    async def shutdown(self) -> None:
        await self._drain()

    @hidden
    @tool(effect="idempotent")
    async def subscribe(
        self,
        event_name: str,
        callback: Callable[[BusEvent], Any],
        group: str | None = None,
        retries: Annotated[int, Field(ge=0, le=100)] = 0,
        backoff: Annotated[float, Field(ge=0)] = 0.5,
    ) -> None:
        """Have the callback called with each such event. The wait before a retry doubles each time."""
        await self.unsubscribe(event_name, callback)
        self._subscriptions.setdefault(event_name, []).append(
            _Subscription(callback, group, retries, backoff)
        )

    @hidden
    @tool(effect="idempotent")
    async def unsubscribe(self, event_name: str, callback: Callable[[BusEvent], Any]) -> None:
        """Give it no more of them."""
        if others := [s for s in self._subscriptions.pop(event_name, ()) if s.callback != callback]:
            self._subscriptions[event_name] = others

    async def publish(self, event_name: str, data: Any) -> None:
        """Hand an event to its subscribers, without waiting for them."""
        self._send(event_name, data)

    async def request(self, event_name: str, data: Any, timeout: Annotated[float, Field(gt=0)] = 5) -> Any:
        """Publish an event, and give the first answer that is not None."""
        if not (waiting := self._send(event_name, data)):
            raise NotFound(f"event_bus.request: nothing subscribes to {event_name[:100]}")
        deadline, failure = time.monotonic() + timeout, None
        while waiting:
            left = deadline - time.monotonic()
            done, waiting = await asyncio.wait(waiting, timeout=left, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                raise Unanswered(f"event_bus.request: no answer to {event_name[:100]} in {timeout:g} s")
            for answer, error in (delivery.result() for delivery in done):
                if answer is not None:
                    return answer
                failure = failure or error
        if failure:
            raise ToolFailed(f"event_bus.request: the subscriber to {event_name[:100]} failed: {failure}")
        return None

    def _send(self, name: str, data: Any) -> set[asyncio.Task[Any]]:
        if len(self._deliveries) >= MAX_IN_FLIGHT:
            raise Unavailable(f"event_bus: {MAX_IN_FLIGHT:,} deliveries are under way, which is its limit")
        try:
            event = BusEvent(name, deepcopy(data), uuid.uuid4().hex, time.time())
        except TypeError as error:
            raise InvalidCall(f"event_bus: the data of {name[:100]} cannot be copied: {error}") from None
        # A delivery outlives its publisher, so it is no part of the publisher's run or transaction.
        started = {
            asyncio.create_task(self._deliver(each, event, carrier()), context=contextvars.Context())
            for each in self._recipients(name)
        }
        self._deliveries |= started
        for delivery in started:
            delivery.add_done_callback(self._deliveries.discard)
        return started

    def _recipients(self, name: str) -> list[_Subscription]:
        chosen: list[_Subscription] = []
        groups: dict[str, list[_Subscription]] = {}
        for each in self._subscriptions.get(name, ()):
            (chosen if each.group is None else groups.setdefault(each.group, [])).append(each)
        for group, members in groups.items():
            chosen.append(members[self._turns[name, group] % len(members)])
            self._turns[name, group] += 1
        return chosen

    async def _deliver(self, to: _Subscription, event: BusEvent, trace: dict[str, str]) -> tuple[Any, str]:
        """The answer, or why there is none."""
        GATE.set(self._container.gate)
        continue_trace(trace)
        for attempt in range(1, to.retries + 2):
            if attempt > 1:
                await asyncio.sleep(min(to.backoff * 2 ** (attempt - 2), MAX_BACKOFF_S))
            own = replace(event, payload=deepcopy(event.payload), attempt=attempt)
            try:
                with span(f"process {event.event}", kind="CONSUMER"):
                    if inspect.iscoroutinefunction(to.callback):
                        return await to.callback(own), ""
                    async with self._threads:
                        return await invoke(to.callback, own), ""
            except (Exception, SystemExit) as error:
                failure = error
        subscriber = getattr(to.callback, "__qualname__", type(to.callback).__name__)
        log.error("%s failed on the event %s: %s", subscriber, event.event, located(failure))
        if not event.event.startswith(DEAD_LETTERS):
            original = {"event": event.event, "id": event.id, "payload": event.payload}
            letter = {"original": original, "subscriber": subscriber, "error": describe(failure)}
            with suppress(Unavailable):  # the bus is full, and the failure has been logged
                self._send(DEAD_LETTERS + event.event, letter | {"attempts": attempt})
        return None, describe(failure)

    async def _drain(self) -> None:
        """Deliveries have a moment to finish, and so have those that they lead to."""
        deadline = time.monotonic() + DRAIN_S
        while self._deliveries and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._deliveries, timeout=left)
        if unfinished := list(self._deliveries):
            log.warning("event_bus: %d deliveries were cancelled by the shutdown", len(unfinished))
            for delivery in unfinished:
                delivery.cancel()
            await asyncio.wait(unfinished, timeout=1)


class Unanswered(OutcomeUnknown, TimedOut):
    """The subscriber has the event, and may yet act on it."""
