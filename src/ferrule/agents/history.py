"""An agent's events, over all its generation calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ferrule.agents.events import Event


class History:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._tags = 0
        self._shared: set[str] = set()
        """The finished top-level calls, whose events later calls see."""

    def __iter__(self) -> Iterator[Event]:
        return iter(list(self._events))

    def __len__(self) -> int:
        return len(self._events)

    def __copy__(self) -> History:
        twin = History()
        twin._events, twin._tags, twin._shared = self.earlier(), self._tags, set(self._shared)
        return twin

    def add(self, event: Event) -> None:
        self._tags += 1
        event.tag = str(self._tags)
        self._events.append(event)

    def earlier(self) -> list[Event]:
        return [event for event in self._events if event.call_id in self._shared]

    def share(self, call_id: str) -> None:
        self._shared.add(call_id)

    def forget(self, call_id: str) -> None:
        """The call was unwound. If it is resumed, its events come again."""
        self._events = [event for event in self._events if event.call_id != call_id]

    def recall(self, events: Sequence[Event]) -> None:
        """Take in the events of a call that was answered from the journal."""
        if events and events[0].call_id not in self._shared:
            for event in events:
                self.add(event)
            self.share(events[0].call_id)
