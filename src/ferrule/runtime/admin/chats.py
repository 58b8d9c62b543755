"""A person's chat with a companion. A session has one, which the console and the command line share."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.companions import companions, derived, sessions
from ferrule.core.errors import ConfigError, InvalidCall, NotFound
from ferrule.core.principal import Principal
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.journal import calls
from ferrule.journal.records import CallStatus, RunRecord, RunStatus
from ferrule.journal.views import Approval, call_view, moment, summary
from ferrule.runtime.admin.choosing import Name
from ferrule.runtime.admin.sessions import Sessions
from ferrule.runtime.chats import turns
from ferrule.runtime.chats.chat import MAX_MESSAGE
from ferrule.runtime.chats.companion import CompanionChat, chat_id
from ferrule.runtime.delegation.reports import is_going
from ferrule.runtime.waiting import awaited_by

MAX_STEPS = 50
MAX_TITLE = 60


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    id: int
    call: str
    """The tool and its arguments, on one line."""
    status: CallStatus
    error: str | None
    duration_ms: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnInfo:
    run_id: str
    status: RunStatus
    """`waiting` only while a person is needed; one that is about to carry on is `running`."""
    message: str
    steps: tuple[Step, ...]
    """The last 50 of its `calls`."""
    calls: int
    replies: tuple[str, ...]
    approvals: tuple[Approval, ...]
    error: str | None
    tokens: int
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Transcript:
    companion: str
    session: str | None
    model: str | None
    """What would answer the next message."""
    turns: tuple[TurnInfo, ...]
    earlier: int
    """How many turns came before these."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sent:
    session: str
    run_id: str


class Chats:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._journal = gate, gate.journal

    @tool(effect="once")
    async def send(
        self,
        companion: Name,
        text: Annotated[str, Field(max_length=MAX_MESSAGE)],
        session: Name | None = None,
    ) -> Sent:
        """Start a turn, which goes on in the background. The companion has its tools, and never yours.

        Args:
            session: With none, a new one.
        """
        if not text.strip():
            raise InvalidCall("the message is empty")
        if self._model(companion) is None:
            raise ConfigError(
                f"{companion} has no model: give it one, set FERRULE_MODEL, or put model in ferrule.toml"
            )
        if session is None:
            title = "".join(filter(str.isprintable, " ".join(text[: 10 * MAX_TITLE].split())))[:MAX_TITLE]
            session = (await Sessions(self._gate).create(companion=companion, title=title)).id
        me = self._principal(companion, session)
        chat = await CompanionChat.open(self._gate.runtime, me, self._chat_id(me))
        return Sent(session=session, run_id=await chat.start(text))

    @tool(effect="read")
    async def show(
        self, companion: Name, session: Name | None = None, last: Annotated[int, Field(ge=1, le=1000)] = 20
    ) -> Transcript:
        """A session's last turns, oldest first. With no session there are none."""
        model, found = self._model(companion), list[RunRecord]()
        if session is not None:
            me = self._principal(companion, session)
            await self._journal.sweep()
            found = turns.runs_of(self._gate.runtime, me.tenant, self._chat_id(me))
        shown = tuple(map(self._view, found[-last:]))
        return Transcript(
            companion=companion, session=session, model=model, turns=shown, earlier=len(found) - len(shown)
        )

    def _model(self, companion: str) -> str | None:
        own = companions.get(self._journal.db, CALLER.get().tenant, companion).model
        return own or self._gate.runtime.model_name

    def _principal(self, companion: str, session: str) -> Principal:
        me = CALLER.get()
        if sessions.get(self._journal.db, me.tenant, session).companion != companion:
            raise NotFound(f"session {session} is not one of {companion}'s")
        return derived.with_owner(
            Principal(tenant=me.tenant, companion=companion, session=session, front=me.front)
        )

    def _chat_id(self, me: Principal) -> str:
        """A session that takes the id of a removed one does not take its chat."""
        return chat_id(me, f"{me.session} {sessions.get(self._journal.db, me.tenant, me.session).created_at}")

    def _view(self, run: RunRecord) -> TurnInfo:
        journal, values = self._journal, self._journal.values()
        turn, own = turns.turn_view(journal, run), run.name.rpartition(".")[0] + "."
        made = [each for each in calls.tool_calls(journal.db, run) if not each.name.startswith(own)]
        pending = awaited_by(journal, run)
        steps = (call_view(values, each) for each in made[-MAX_STEPS:])
        return TurnInfo(
            run_id=run.id,
            status=("waiting" if pending else "running") if is_going(run) else run.status,
            message="\n\n".join(turns.messages_in(journal, run)),
            steps=tuple(
                Step(
                    id=s.id,
                    call=summary(s.name, s.arguments),
                    status=s.status,
                    error=s.error,
                    duration_ms=s.duration_ms,
                )
                for s in steps
            ),
            calls=len(made),
            replies=tuple(turn.replies),
            approvals=tuple(pending),
            error=turn.error,
            tokens=turn.tokens,
            created_at=moment(run.created_at),
        )
