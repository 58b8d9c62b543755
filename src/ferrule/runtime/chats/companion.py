"""A chat with a companion. Its agent is made from the caller's rights and a turn's record, in any process."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable
from contextvars import Context
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from ferrule.agents.strategies import CodeActConfig
from ferrule.companions import companions
from ferrule.companions.agent import CompanionAgent
from ferrule.core.bridge import Latch, wait
from ferrule.core.errors import ConfigError, NotFound, Unavailable
from ferrule.core.operation import Operation
from ferrule.core.plain import digest
from ferrule.core.principal import Principal
from ferrule.gate.call import Call
from ferrule.gate.options import RunOptions
from ferrule.gate.run import Run
from ferrule.journal.records import FINISHED, RunRecord
from ferrule.runtime.chats import turns, workspaces
from ferrule.runtime.chats.chat import Chat

if TYPE_CHECKING:
    from ferrule.runtime.access.access import Access
    from ferrule.runtime.runtime import Runtime

MAX_TURNS_ON_THE_LOOP = 20
"""Every earlier turn is read back, so a longer chat is reopened on a thread, and holds up no other caller."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    """What a turn records of its agent, besides who called."""

    model: str | None = None
    """With none: the companion's, or else the project's."""
    workspace: str | None = None
    knowledge: tuple[str, ...] = ()
    """Collections to look in first, before those that are selected."""
    key: str = ""
    """For a caller that may be entered again, to know its own turn by."""


class CompanionChat(Chat):
    """Made by `open`. A turn can be resumed like any other run."""

    _joinable: str | None = None
    _budget: str | None = None
    _on_open: Callable[[Run], None] | None = None

    @classmethod
    async def open(
        cls,
        runtime: Runtime,
        principal: Principal,
        id: str | None = None,
        brief: Brief = Brief(),
        *,
        observer: Callable[[Call], None] | None = None,
    ) -> Self:
        """With no `id`: the chat of the principal's session, or a new one if it has none.

        Raises `NotFound` for a chat that another token has taken part in.
        """
        access = runtime.access(principal).inner
        id = id or chat_id(access.principal, principal.session or secrets.token_hex(16))
        for run in (earlier := turns.runs_of(runtime, principal.tenant, id)):
            if run.factory != turns.COMPANION or not access.owns(run):
                raise NotFound(f"there is no chat {id}")
        agent = await _agent(runtime, access, brief)
        reopen = partial(cls, agent, id=id, runtime=runtime, tenant=principal.tenant, observer=observer)
        chat = await asyncio.to_thread(reopen) if len(earlier) > MAX_TURNS_ON_THE_LOOP else reopen()
        chat._principal, chat._source = (
            replace(access.principal, session=principal.session or id),
            asdict(brief),
        )
        return chat

    async def start(self, text: str, *, joinable: str | None = None, budget: str | None = None) -> str:
        """Begin a turn that goes on whatever becomes of its caller. Gives its run's id, once recorded."""
        gate = self.runtime.gate  # in a cluster only the workers need a model, and its key
        if gate.placement is None and self.agent.llm is None and gate.model() is None:
            raise ConfigError('there is no model: set FERRULE_MODEL, or put model = "..." in ferrule.toml')
        background, settled, opened = self.runtime.background, Latch(), list[str]()

        def on_open(run: Run) -> None:
            opened.append(run.record.id)
            background.adopt(task, self._tenant, run.record.id)
            settled.set()

        self._joinable, self._budget, self._on_open = joinable, budget, on_open
        # In a context of its own it is no part of the caller's run.
        task = Context().run(background.attend, self.send(text, wait=False))
        task.add_done_callback(lambda _: settled.set())
        background.look_after(turns.COMPANION)
        await wait(settled)
        if opened:
            return opened[0]
        if task.cancelled():
            raise Unavailable("the turn was not started, as ferrule is shutting down")
        finished: turns.Turn = task.result()
        return finished.run_id

    async def cancel(self) -> None:
        """As its caller, who may be inside a run, where nothing administers."""
        for run in self._runs()[-1:]:
            if run.status not in FINISHED:
                await self.runtime.access(self._principal).cancel(run.id)
        self._catch_up(self._runs())

    def _options(self, **chosen: Any) -> RunOptions:
        told = [each for each in (chosen.pop("on_open", None), self._on_open) if each]
        chosen["detached"] = self._on_open is not None
        joinable, self._joinable, self._on_open = self._joinable, None, None

        def on_open(run: Run) -> None:
            while told:
                told.pop()(run)

        if self._budget:
            chosen["budget"] = self._budget
        return super()._options(
            factory=turns.COMPANION, join=False, joinable=joinable, on_open=on_open, **chosen
        )


def chat_id(principal: Principal, name: str) -> str:
    """Each token has its own, since a history holds what its tools returned. Its runs are found by its id."""
    return f"{principal.token[:43]}.{digest(f'{principal.token} {principal.companion} {name}')[:20]}"


def brief_of(runtime: Runtime, run: RunRecord) -> Brief:
    return Brief(**runtime.journal.values().read_result(run.arguments)["agent"])


async def reopened(runtime: Runtime, run: RunRecord) -> tuple[Operation, dict[str, Any]]:
    """What a turn's run is carried on with."""
    place = turns.place_of(run)
    assert place is not None
    principal = Principal(tenant=run.tenant).as_stored_in(run.principal)
    chat = await CompanionChat.open(runtime, principal, place[0], brief_of(runtime, run))
    return chat._operation, chat._arguments(run)


async def _agent(runtime: Runtime, access: Access, brief: Brief) -> CompanionAgent:
    me, sandbox = access.principal, runtime.project.sandbox
    companion = companions.find(runtime.journal.db, me.tenant, me.companion) if me.companion else None
    # It delegates through the `agents` service, which keeps count of the chain.
    builtin = runtime.listings.builtin["tools"]
    operations = [each for each in await access.operations() if builtin.get(each.name) is not each]
    workspace = None
    if brief.workspace is not None:
        workspace, shell = await asyncio.to_thread(workspaces.opened, runtime, me, brief.workspace)
        operations += shell
    agent = CompanionAgent(
        companion,
        operations,
        skills=[each.skill for each in await access.skills()],
        knowledge=list(dict.fromkeys([*brief.knowledge, *access.selection.knowledge])),
        workspace=workspace,
        config=CodeActConfig(
            executor=sandbox.executor, cell_timeout=sandbox.timeout_s, memory_mb=sandbox.memory_mb
        ),
        for_call=runtime.for_call,
        check=access.check,
    )
    if model := brief.model or (companion and companion.model):
        agent.llm = runtime.client_named(model)
    return agent
