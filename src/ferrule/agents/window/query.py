"""`EventQuery`: which part of its history an agent's model is shown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ferrule.agents.events import Event, Feedback, LLMOutput, type_name
from ferrule.core.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class EventQuery:
    type: str | None = None
    """Of the earlier calls, only events of this type."""
    own: bool = False
    """Nothing of the earlier calls."""
    limit: int | None = None
    """Only the task in hand and this many recent events."""

    def __post_init__(self) -> None:
        if self.type is not None:
            object.__setattr__(self, "type", type_name(self.type))
        if self.limit is not None and not (isinstance(self.limit, int) and self.limit > 0):
            raise ConfigError(f"EventQuery: limit must be a whole number above 0, got {self.limit!r}")

    @classmethod
    def current_call(cls, limit: int | None = None) -> EventQuery:
        return cls(own=True, limit=limit)

    @classmethod
    def by_type(cls, event_type: Any, limit: int | None = None) -> EventQuery:
        return cls(type=type_name(event_type), limit=limit)

    @classmethod
    def last_n(cls, n: int) -> EventQuery:
        return cls(limit=n)

    def select(self, earlier: Iterable[Event]) -> Iterator[Event]:
        """A tool call or a result that is chosen without the other becomes text."""
        for event in () if self.own else earlier:
            if self.type is None:
                yield event
            elif is_a(event, self.type) and isinstance(event, LLMOutput):
                yield Feedback(f"[You replied]\n{event.text}", tag=event.tag, call_id=event.call_id)
            elif is_a(event, self.type):
                yield replace(event, tool_call_id="") if hasattr(event, "tool_call_id") else event  # type: ignore[call-arg]


def is_a(event: Event, name: str) -> bool:
    return any(cls.__name__ == name for cls in type(event).__mro__)
