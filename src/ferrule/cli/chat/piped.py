"""A chat with no terminal: each line is a message, and the first turn that cannot finish ends it."""

from __future__ import annotations

import asyncio
import codecs
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import suppress

from ferrule.agents.interactive_queues import FROM_THE_USER
from ferrule.cli import exits, output
from ferrule.cli.chat.front import Front, Taking
from ferrule.cli.signals import interruption
from ferrule.cli.waiting import requests
from ferrule.core.errors import InvalidCall
from ferrule.core.response import describe
from ferrule.core.texts import evident_encoding
from ferrule.gate.inbox import Waiting
from ferrule.runtime.chats.chat import MAX_MESSAGE

WAIT_S = 60.0
"""How long an agent that waits for one of its queues holds up the next line."""


class Piped(Front):
    _before = 0

    async def converse(self) -> int:
        error: BaseException | None = None
        try:
            await self.begin()
            await self._settle()
            async for line in _lines():
                await self.enter(line)
                await self._settle()
        except EOFError:
            pass
        except asyncio.CancelledError:
            error = interruption()
        except Exception as failure:
            error = failure
        return self._conclude(error)

    def greet(self) -> None:
        self._before = len(self.chat.turns) - self.chat.unfinished
        self.screen.note(f"chat {self.chat.id}")

    async def take(self, taking: Taking) -> None:
        self.screen.begin_turn()
        turn = None
        try:
            turn = await taking(wait=False)
        finally:
            self.screen.end_turn(turn)

    async def _settle(self) -> None:
        chat = self.chat
        while True:
            others = set(chat.agent.queue_manager.names()) - set(FROM_THE_USER)
            if others and (last := chat.last) and last.kind == "WAIT":
                with suppress(TimeoutError):
                    await asyncio.wait_for(chat.news(), WAIT_S)
            if not chat.has_news:
                return
            await self.take(chat.respond)

    def _conclude(self, error: BaseException | None) -> int:
        waiting = error.approvals if isinstance(error, Waiting) else []
        if error and not waiting:
            exits.explain(error)
        output.note(*requests(waiting))
        if self.chat.unfinished:
            output.note(f"Any later lines were not sent. To carry on: {self.reopening}")
        problem = describe(error) if error and not waiting else None
        turns = self.chat.turns[self._before :]
        output.result({"id": self.chat.id, "turns": turns, "error": problem, "approvals": waiting})
        return exits.status_of(error) if error else exits.DONE


async def _lines() -> AsyncIterator[str]:
    """As they arrive, so that a program at the other end can wait for each reply."""
    data = await _read()
    encoding = evident_encoding(data)
    # Without a mark, each line is UTF-8 if it can be: Latin-1 carries its bytes until then.
    decoder, rest = codecs.getincrementaldecoder(encoding or "latin-1")("replace"), ""
    while True:
        *lines, rest = (rest + decoder.decode(data, final=not data)).replace("\r", "\n").split("\n")
        for line in lines if data else [*lines, rest]:
            yield _checked(line if encoding else _decoded(line.encode("latin-1")))
        if not data:
            return
        if len(rest) > 4 * MAX_MESSAGE:
            raise InvalidCall(f"a line of stdin is longer than the limit of {MAX_MESSAGE:,} characters")
        data = await _read()


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")


def _checked(line: str) -> str:
    if "\0" in line:
        raise InvalidCall("stdin is not text; send it as UTF-8")
    return line.removeprefix("\ufeff").rstrip("\x1a")


async def _read() -> bytes:
    """On a thread that Python does not wait for at exit, since the pipe may stay open."""
    read: Future[bytes] = Future()
    read.set_running_or_notify_cancel()

    def work() -> None:
        try:
            read.set_result(os.read(0, 65536))
        except OSError:
            read.set_result(b"")

    threading.Thread(target=work, name="ferrule-stdin", daemon=True).start()
    return await asyncio.wrap_future(read)
