"""An agent's events, over all its generation calls."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ferrule.agents.events import Event, Message, Summary, type_name
from ferrule.agents.window.query import EventQuery, is_a
from ferrule.agents.window.transcript import Transcript
from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall, NotFound
from ferrule.gate.ambient import enclosing_call

if TYPE_CHECKING:
    from ferrule.gate.call import Call


@dataclass(eq=False)
class Episode:
    """One generation call's part of the history."""

    transcript: Transcript
    """What its model is shown: the agent's own transcript, unless it is nested or has a query."""
    call: Call | None = None
    call_id: str = ""
    nested: bool = True
    events: list[Event] = field(default_factory=list)
    """What would bring another agent's history to the same state."""
    before: tuple[Sequence[Event], int, int] = ((), 0, 0)
    """The agent's transcript as the call found it, that list's length, and the log's."""


class History:
    """What has passed between you and your model, also where a summary now stands in for it."""

    __ferrule_hidden__ = frozenset({"add", "begin", "earlier", "end", "forget", "recall", "record", "view"})

    def __init__(self) -> None:
        self._log: list[Event] = []
        self._tags = 0
        self._transcript = Transcript()
        self._known: set[str] = set()
        """The finished calls whose events it has."""
        self._open: dict[str, Episode] = {}

    @tool(effect="read")
    def query(
        self,
        *,
        type: Any = None,
        call_id: str | None = None,
        query: str | None = None,
        regex: bool = False,
        limit: int | None = None,
    ) -> list[Event]:
        """Events, oldest first. `type` is a name such as "PythonOutput"; `limit` keeps the latest."""
        name = None if type is None else type_name(type)
        if regex and (call := enclosing_call()) and call.operation.owner is self:
            raise InvalidCall("search for plain text here, and use `re` on the events that come back")
        try:
            pattern = re.compile((query or "") if regex else re.escape(query or ""), re.IGNORECASE)
        except re.error as error:
            raise InvalidCall(f"events.query: {query!r:.60} is no regular expression: {error}") from None
        found: list[Event] = []
        for event in reversed(self._log):
            if limit is not None and len(found) >= limit:
                break
            fits = (name is None or is_a(event, name)) and call_id in (None, event.call_id)
            if fits and pattern.search(event.text):
                found.append(event)
        return found[::-1]

    @tool(effect="idempotent")
    def collapse(self, start_tag: str | int, end_tag: str | int, summary_text: str | None = None) -> str:
        """Show a summary in place of the events from one tag to another. Gives the summary's tag."""
        episode = self._enclosing()
        transcript = episode.transcript if episode else self._transcript
        tags = [event.tag for event in transcript.events]
        for tag in (start_tag, end_tag):
            if str(tag) not in tags:
                raise NotFound(f"events.collapse: the model is shown no event with the tag {tag!r:.20}")
        start, end = tags.index(str(start_tag)), tags.index(str(end_tag)) + 1
        if start >= end:
            raise InvalidCall(f"events.collapse: {start_tag} comes after {end_tag}")
        while end < len(tags) and transcript.boundary(end) != end:
            end += 1
        end = transcript.boundary(end)
        text = summary_text or f"Events {start_tag} to {end_tag} are no longer shown."
        self.add(summary := Summary(text, len(tags) - end, max(end - start, 0)))
        return summary.tag

    def __iter__(self) -> Iterator[Event]:
        return iter(list(self._log))

    def __len__(self) -> int:
        return len(self._log)

    def __copy__(self) -> History:
        twin = History()
        twin._log = [event for event in self._log if event.call_id not in self._open]
        twin._tags, twin._known = self._tags, set(self._known)
        twin._transcript = Transcript(self.earlier())
        return twin

    def __deepcopy__(self, memo: object) -> History:
        return self.__copy__()

    def earlier(self) -> list[Event]:
        """What the model is shown of the calls that have finished."""
        for episode in self._open.values():
            if not episode.nested:
                return list(episode.before[0][: episode.before[1]])
        return list(self._transcript.events)

    def add(self, event: Event) -> None:
        """An event of the application's. The tool that adds it is not run on a resume, so it is noted."""
        episode, call = self._enclosing(), enclosing_call()
        if call and not episode:
            event.call_id = f"@{call.run.record.nonce[:8]}-{call.record.id}"
            self._known.add(event.call_id)
        if isinstance(event, Message) and call and call.parent and call.parent.operation.kind == "cell":
            event.from_code |= event.content in map(str, call.supplied.values())
        self.record(event, episode)
        owner = call.operation.owner if call and call.operation.kind == "tool" else None
        if call and (owner is self or getattr(owner, "_ferrule_history", None) is self):
            call.note = call.note or {"added": []}
            call.note["added"].append(event)

    def record(self, event: Event, episode: Episode | None) -> None:
        self._tags += 1
        event.tag = str(self._tags)
        self._log.append(event)
        own = episode.transcript if episode else self._transcript
        if isinstance(event, Summary):
            own.apply(event)
        else:
            own.add(event)
        if episode:
            event.call_id = episode.call_id
            if own is self._transcript or not isinstance(event, Summary):
                episode.events.append(event)
                if own is not self._transcript and not episode.nested:
                    self._transcript.add(event)

    def view(self, query: EventQuery | None) -> Transcript:
        """A transcript apart from the agent's, which starts with what the query chooses of that."""
        return Transcript((query or EventQuery()).select(self._transcript.events))

    def begin(self, call: Call, call_id: str, *, nested: bool, query: EventQuery | None) -> Episode:
        shared = self._transcript
        if not nested:
            shared.task = None
        apart = query is not None and (query.own or query.type is not None)
        transcript = Transcript() if nested else self.view(query) if apart else shared
        before = (shared.events, len(shared.events), len(self._log))
        episode = self._open[call_id] = Episode(transcript, call, call_id, nested, before=before)
        return episode

    def end(self, episode: Episode) -> None:
        self._open.pop(episode.call_id, None)
        if not episode.nested:
            self._known.add(episode.call_id)
            self._transcript.drop_unanswered_media()
            self._transcript.task = None

    def forget(self, episode: Episode) -> None:
        """The call was unwound. If it is resumed, its events and summaries come again."""
        self._open.pop(episode.call_id, None)
        events, length, logged = episode.before
        others = [event for event in self._log[logged:] if event.call_id != episode.call_id]
        self._log[logged:] = others
        if not episode.nested:
            outside = (each for each in others if each.call_id[:1] in ("", "@") and type(each) is not Summary)
            self._transcript = Transcript([*events[:length], *outside])
        self._tags = int(self._log[-1].tag) if self._log else 0

    def recall(self, note: Sequence[Event] | dict[str, list[Event]]) -> None:
        """Take in the events of a call that was answered from the journal."""
        events = note["added"] if isinstance(note, dict) else note
        call_id = events[0].call_id if events else ""
        if episode := self._open.get(call_id):
            for event in events:
                self.record(event, episode)
        # What a tool added under a finished generation call is in that call's note too.
        elif events and call_id not in self._known and (events is note or call_id.startswith("@")):
            self._known.add(call_id)
            task, self._transcript.task = self._transcript.task, None
            for event in events:
                self.record(replace(event), None)
            self._transcript.task = task
            if task is None:
                self._transcript.drop_unanswered_media()

    __ferrule_recall__ = recall

    def __ferrule_save__(self) -> None:
        """Nothing to compare after each call: notes bring it back."""

    def _enclosing(self) -> Episode | None:
        call = enclosing_call()
        by_call = {episode.call: episode for episode in list(self._open.values())}
        above = [call, *call.ancestors()] if call and by_call else []
        return next((by_call[each] for each in above if each in by_call), None)
