"""An interactive agent's named queues. Whatever is put on them is the notification of its next turn."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ferrule.core.bridge import Latch, wait
from ferrule.core.errors import InvalidCall, LimitExceeded, NotFound, nearest

USER_MESSAGES, SLASH_COMMANDS = "user_messages", "slash_commands"
FROM_THE_USER = (USER_MESSAGES, SLASH_COMMANDS)
MAX_ITEMS = 10_000


class Channel:
    """One queue. `put` works from any thread, and never waits."""

    def __init__(self, name: str, queues: Queues) -> None:
        self.name = name
        self._items: deque[Any] = deque()
        self._queues = queues

    def put(self, item: Any) -> None:
        with self._queues._lock:
            if len(self._items) >= MAX_ITEMS:
                raise LimitExceeded(f"the queue {self.name} is full: {MAX_ITEMS:,} items wait for a turn")
            self._items.append(item)
        self._queues._wake()

    async def get(self) -> Any:
        """Wait for the oldest item and take it. It is for a host that calls `handle` itself."""
        while True:
            await self._queues.wait([self.name])
            with self._queues._lock:
                if self._items:
                    return self._items.popleft()

    def qsize(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<Channel {self.name}: {self.qsize()} waiting>"


class Queues:
    def __init__(self) -> None:
        self._lock, self._arrival = threading.Lock(), Latch()
        self._channels: dict[str, Channel] = {}
        for name in FROM_THE_USER:
            self.queue(name)

    def queue(self, name: str) -> Channel:
        """The queue of that name, which is made if there is none."""
        if not (isinstance(name, str) and name.strip()):
            raise InvalidCall(f"a queue's name must be text, got {repr(name)[:60]}")
        with self._lock:
            return self._channels.setdefault(name, Channel(name, self))

    def get_channel(self, name: str) -> Channel:
        if name not in self._channels:
            known = nearest(str(name), self.names())
            raise NotFound(f"there is no queue {str(name)[:60]}{known}; queue(name) makes one")
        return self._channels[name]

    def names(self) -> list[str]:
        return list(self._channels)

    def any_waiting(self, among: Collection[str] | None = None) -> bool:
        return any(self._channels[name].qsize() for name in among or self.names())

    async def wait(self, among: Collection[str] | None = None) -> None:
        """Until one of the queues has an item. Nothing is taken, so cancelling this loses nothing."""
        while True:
            arrival = self._arrival
            if self.any_waiting(among):
                return
            await wait(arrival)

    def drain(self) -> dict[str, list[Any]]:
        """Take all that waits, by queue."""
        with self._lock:
            taken = {name: list(each._items) for name, each in self._channels.items() if each._items}
            for name in taken:
                self._channels[name]._items.clear()
        return taken

    def put_back(self, taken: Mapping[str, Sequence[Any]]) -> None:
        """For items whose turn never started. They keep their place before later ones."""
        with self._lock:
            for name, items in taken.items():
                self._channels[name]._items.extendleft(reversed(items))

    def __deepcopy__(self, memo: object) -> Queues:
        """A copy of an agent has the same queues, empty."""
        twin = Queues()
        for name in self.names():
            twin.queue(name)
        return twin

    def _wake(self) -> None:
        with self._lock:
            arrival, self._arrival = self._arrival, Latch()
        arrival.set()
