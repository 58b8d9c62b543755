"""An agent that is talked to: each turn handles what has arrived on its queues."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ferrule.agents.agent import Agent
from ferrule.agents.events import Message
from ferrule.agents.interactive_queues import USER_MESSAGES, Channel, Queues
from ferrule.gate.call import Call
from ferrule.gate.governed import Governed, tool


class RespondReason(StrEnum):
    DONE = "DONE"
    NEED_INPUT = "NEED_INPUT"
    WAIT = "WAIT"
    GET_USER_INPUT = "GET_USER_INPUT"


class RespondResult(BaseModel):
    """DONE: finished. NEED_INPUT: you asked a question. WAIT: for another queue. GET_USER_INPUT: over to
    the user."""

    kind: RespondReason
    explanation: str = ""

    @classmethod
    def __ferrule_from_prose__(cls, text: str) -> RespondResult:
        """A reply in plain text is the answer, and ends the turn."""
        return cls(kind=RespondReason.DONE, explanation=text)


class Variables(Governed):
    """`vars`, with its keys as attributes."""

    def __ferrule_save__(self) -> None:
        """Nothing: the agent's own field is what is saved."""

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__

    def __repr__(self) -> str:
        return f"<variables: {', '.join(map(str, self.__dict__))}>"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class _VariablesOf:
    """Made for each use, because a field whose value is also held elsewhere is not restored as the agent's.

    It is no property, since reading one of those is a recorded call.
    """

    def __get__(self, agent: InteractiveAgent | None, cls: type) -> Any:
        if agent is None:
            return self
        variables = Variables()
        variables.__dict__ = agent.vars
        return variables

    def __set__(self, agent: object, value: object) -> None:
        raise AttributeError("v cannot be assigned; set v.name, or assign vars")


class InteractiveAgent(Agent):
    """You are a helpful assistant in a conversation with a user."""

    __ferrule_hidden__ = frozenset({"handle", "queue_manager", "user_messages"})

    vars: dict[str, Any] = {}
    """Data that is kept from turn to turn. The code's own variables are not."""
    v: Variables = _VariablesOf()  # type: ignore[assignment]
    """`self.v.name` is `self.vars["name"]`."""

    @property
    def queue_manager(self) -> Queues:
        queues: Queues = self.__dict__.get("_ferrule_queues") or self.__dict__.setdefault(
            "_ferrule_queues", Queues()
        )
        return queues

    @property
    def user_messages(self) -> Channel:
        return self.queue_manager.get_channel(USER_MESSAGES)

    def __ferrule_narrow__(self, call: Call) -> Sequence[Callable[[Call], None]]:
        if "notification" not in call.arguments:
            return ()
        from ferrule.agents.skills.commands import begin_turn

        return begin_turn(self, call)

    @tool(effect="read", inline=True)
    def message(self, text: str, *, echo: bool = False) -> str | None:
        """Show the user some text now, and go on working. With `echo`, it is also returned."""
        self.event_manager.add(Message(text))
        return text if echo else None

    async def handle(self, notification: dict[str, list[Any]]) -> RespondResult:  # type: ignore[empty-body]
        """Respond to what has arrived. The user reads your plain text, and a reply that is only text ends
        the turn."""
        ...
