"""A chat at a terminal. Ctrl-C stops the turn, and nothing that goes wrong in one ends the chat."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from contextlib import suppress

from ferrule.cli import exits, output
from ferrule.cli.chat.edits import diff_for
from ferrule.cli.chat.front import Front, Taking
from ferrule.cli.chat.keyboard import CtrlC, Keyboard
from ferrule.cli.chat.questions import Question
from ferrule.journal.records import FINISHED
from ferrule.journal.views import Approval
from ferrule.runtime.chats import turns
from ferrule.runtime.chats.turns import Turn

RECAP_TURNS = 5
STUCK_S = 3.0
"""A turn that has not stopped this long after Ctrl-C holds the event loop, so one more ends the program."""


class Terminal(Front):
    _stopped_at: float | None = None
    _asking: asyncio.Task[None] | None = None

    async def converse(self) -> int:
        runtime, loop = self.runtime, asyncio.get_running_loop()
        self._keyboard = Keyboard(self, turns.recent_messages(runtime, runtime.tenant))
        self._questions: asyncio.Queue[Approval] = asyncio.Queue()
        runtime.gate.ask = lambda approval, _: loop.call_soon_threadsafe(self._questions.put_nowait, approval)  # type: ignore[assignment]
        usual = signal.signal(signal.SIGINT, lambda *_: self._on_ctrl_c(loop))
        try:
            step = self.begin()
            while True:
                try:
                    await step
                except CtrlC:
                    pass
                except EOFError:
                    break
                except Exception as error:
                    exits.explain(error)
                step = self._next()
        finally:
            signal.signal(signal.SIGINT, usual)
            if self.chat.last:
                self.screen.note([(f"To reopen this chat: {self.reopening}", "dim")])
        output.result({"id": self.chat.id, "turns": self.chat.turns, "error": None, "approvals": []})
        return exits.DONE

    def greet(self) -> None:
        earlier = [turn for turn in self.chat.turns if turn.status in FINISHED]
        about = f"chat {self.chat.id}{', reopened' * bool(self.chat.last)}. /help lists the commands."
        self.screen.note([(type(self.chat.agent).__name__, "bold"), (f", {about}", "dim")], "")
        if len(earlier) > RECAP_TURNS:
            self.screen.note([("/history shows the earlier turns.", "dim")])
        self.screen.show_turns(earlier[-RECAP_TURNS:])

    async def take(self, taking: Taking) -> None:
        self.screen.begin_turn()
        turn = asyncio.create_task(taking(wait=True))
        asking = self._asking = asyncio.create_task(self._ask_all())
        try:
            await asyncio.wait([turn, asking], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._asking = None
            turn.cancel()
            asking.cancel()
            await asyncio.wait([turn, asking])
            self._stopped_at = None
        await self._conclude(turn, None if asking.cancelled() else asking.exception())

    async def _conclude(self, turn: asyncio.Task[Turn | None], at_question: BaseException | None) -> None:
        if not turn.cancelled() and (error := turn.exception()):
            self.screen.end_turn(None)
            if isinstance(error, EOFError):  # a tool's own, which is no Ctrl-D
                return exits.explain(error)
            if not self.chat.unfinished or self.chat.running:
                raise error
            exits.explain(error)
            self.screen.note([("/retry carries this turn on, and a new message gives it up.", "dim")])
        elif not turn.cancelled():
            self.screen.end_turn(turn.result())
        elif at_question is None or isinstance(at_question, CtrlC):
            await self._give_up()
        else:
            raise at_question  # after Ctrl-D the turn stays as it is, for the next time
        self.screen.note("")

    async def _give_up(self) -> None:
        if not self.chat.running:
            await self.chat.cancel()
        self.screen.note("", [("Stopped.", "yellow")])
        last = self.chat.last
        for doubt in self.runtime.handle(last.run_id).approvals if last else ():
            with suppress(CtrlC):
                await Question(self.runtime, self._keyboard, doubt).ask(optional=True)
        if last and self.runtime.handle(last.run_id).approvals:
            self.screen.note([("The agent will be told so. `ferrule approvals` lists it until then.", "dim")])

    async def _next(self) -> None:
        # What arrives must not start a turn while one is unfinished, for that would give it up.
        news = asyncio.Event().wait() if self.chat.unfinished else self.chat.news()
        if (line := await self._keyboard.message(news)) is not None:
            await self.enter(line)
        elif self.chat.has_news:
            await self.take(self.chat.respond)

    async def _ask_all(self) -> None:
        while True:
            approval = await self._questions.get()
            with self.screen.held():
                diff = await diff_for(self.chat.agent, approval)
                await Question(self.runtime, self._keyboard, approval).ask(diff)

    def _on_ctrl_c(self, loop: asyncio.AbstractEventLoop) -> None:
        """Not the loop's own handler, which never runs while user code holds the loop."""
        if self._stopped_at is not None and time.monotonic() - self._stopped_at > STUCK_S:
            os._exit(128 + signal.SIGINT)  # to the journal this is a crash, which it is built for
        if self._asking and self._stopped_at is None:
            self._stopped_at = time.monotonic()
            loop.call_soon_threadsafe(self._asking.cancel)
