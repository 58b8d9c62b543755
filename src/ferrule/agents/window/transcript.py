"""The events that a model is shown, in order. A tool call and its results always stay together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ferrule.agents.events import Event, Feedback, LLMOutput, Summary, Task
from ferrule.agents.preview import clip
from ferrule.models.contract import ChatMessage
from ferrule.models.prices import estimate_tokens


class Transcript:
    """Adding an event and asking for the messages cost the same however long it is."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        """Only ever appended to. A summary makes a new list, so an earlier state can be had again."""
        self.tokens = 0
        self.task: Task | None = None
        """The task in hand, which no summary replaces."""
        self.unanswered: list[str] = []
        self._held: list[Event] = []
        self._messages: dict[bool, list[ChatMessage]] = {True: [], False: []}
        for event in events:
            self.add(event)
        self.task = None

    def add(self, event: Event) -> None:
        answers = _answers(event)
        if not event.shown:
            return
        if answers in self.unanswered:
            self.unanswered.remove(answers)
        elif self.unanswered:
            return self._held.append(event)
        elif answers:
            event = Feedback(event.text, tag=event.tag, call_id=event.call_id)
        self.events.append(event)
        self.tokens += tokens_of(event)
        self.unanswered += [call.id for call in getattr(event, "tool_calls", ())]
        if isinstance(event, Task) and self.task is None:
            self.task = event
        while self._held and not self.unanswered:
            self.add(self._held.pop(0))

    def messages(self, *, tools: bool, last: int | None = None) -> list[ChatMessage]:
        """With `last`, those of the task in hand and of about that many recent events."""
        made = self._messages[tools]
        made += [event.message if tools else event.as_text() for event in self.events[len(made) :]]
        if last is None or last >= len(made):
            return made
        start = self.boundary(len(made) - max(last, 1))
        if self.task and not any(event is self.task for event in self.events[start:]):
            return [self.task.message, *made[start:]]
        while start < len(made) and self.events[start].message.role != "user":
            start += 1
        return made[start:]

    def boundary(self, at: int) -> int:
        """The nearest place at or before `at` that parts no call from its results."""
        at = min(max(at, 0), len(self.events) - bool(self.unanswered))
        while 0 < at < len(self.events) and _answers(self.events[at]):
            at -= 1
        return at

    def span(self, kept: int, replaced: int | None) -> slice:
        end = self.boundary(len(self.events) - kept)
        return slice(0 if replaced is None else self.boundary(end - replaced), end)

    def apply(self, summary: Summary) -> None:
        span, task = self.span(summary.kept, summary.replaced), self.task
        pinned = [event for event in self.events[span] if event is task]
        events = [*self.events[: span.start], *pinned, summary, *self.events[span.stop :]]
        if task and summary.task_chars is not None:
            self.task = short = replace(task, prompt=clip(task.prompt, summary.task_chars), media=())
            events = [short if event is task else event for event in events]
        self._become(events)

    def drop_unanswered_media(self) -> None:
        """A model that would not take it would fail every later request that still held it."""
        at = len(self.events)
        while at and not isinstance(self.events[at - 1], LLMOutput):
            at -= 1
        if any(getattr(event, "media", ()) for event in self.events[at:]):
            self._become([*self.events[:at], *map(_without_media, self.events[at:])])

    def _become(self, events: list[Event]) -> None:
        self.events, self.tokens = events, sum(map(tokens_of, events))
        self._messages = {True: [], False: []}


def _without_media(event: Any) -> Any:
    return replace(event, media=()) if getattr(event, "media", ()) else event


def tokens_of(event: Event) -> int:
    return estimate_tokens((event.message,))


def _answers(event: Event) -> str:
    return getattr(event, "tool_call_id", "")
