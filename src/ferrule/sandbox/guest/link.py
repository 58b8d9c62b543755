"""The guest's end of the channel: it sends requests, and hands out answers one at a time, in order."""

from __future__ import annotations

import contextvars
import itertools
import json
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ferrule.core.codec import Json
from ferrule.sandbox.guest.clock import CLOCK
from ferrule.sandbox.guest.errors import host_error
from ferrule.sandbox.wire import HEADER, MAX_MESSAGE, MAX_OUTSTANDING, frame

Receiver: TypeAlias = Callable[[Json, BaseException | None], None]

_CELL = contextvars.ContextVar("cell", default=0)
_decode = json.JSONDecoder().raw_decode


class CellEnded(BaseException):
    """Unwinds code whose cell already has its result."""


class Link:
    def __init__(self) -> None:
        self.descriptor = -1
        self.cell = 0
        self.ended = True
        self.calls_answered = 0
        """While this stands still, no call can have changed a field on the host."""
        self.activity = 0
        """While this stands still, nothing has been asked of the host or heard from it."""
        self._thread = threading.get_ident()
        self._numbers = itertools.count()
        self._unread = bytearray()
        self._unsent: list[bytes] = []
        self._receivers: dict[int, Receiver] = {}
        self._queued: deque[Json] = deque()
        self._read_count = 0

    @property
    def expecting(self) -> bool:
        return bool(self._receivers)

    def on_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def next_cell(self) -> tuple[str, dict[str, Json], float]:
        while (message := self._read())[0] != "run":
            pass
        self._receivers.clear()
        self._queued.clear()
        self._read_count = 0
        self.calls_answered += 1
        self.activity += 1
        self.cell += 1
        self.ended = False
        _CELL.set(self.cell)
        return message[1], message[2], message[3]

    def check_running(self) -> None:
        """Stop code that has outlived its cell, as a task left from an earlier one has."""
        if self.on_own_thread() and (self.ended or _CELL.get() not in (0, self.cell)):
            raise CellEnded

    def check_may_ask(self) -> None:
        if not self.on_own_thread():
            raise RuntimeError("tools cannot be used from a thread; use asyncio.gather to call several")
        self.check_running()

    def start(self, receiver: Receiver, action: str, *parts: Json, **named: Json) -> int:
        """Make a request whose answer the event loop will pass to `receiver`."""
        number = self._request(action, *parts, **named)
        self._receivers[number] = receiver
        return number

    def ask(self, action: str, *parts: Json, **named: Json) -> Json:
        """Make a request and wait for it. Other answers keep their order until the loop wants them."""
        number = self._request(action, *parts, **named)
        while (answer := self._await_answer())[1] != number:
            self._queued.append(answer)
        CLOCK.advance(answer[4])
        if answer[3]:
            raise host_error(*answer[3])
        return answer[2]

    def cancel(self, number: int) -> None:
        if self._receivers.pop(number, None) and not self.ended:
            self.send(["cancel", number])

    def deliver_one(self) -> None:
        _, number, value, error, now = self._queued.popleft() if self._queued else self._await_answer()
        # Whether a cancelled sleep is still answered is a race, so its answer must change nothing.
        if receiver := self._receivers.pop(number, None):
            self.activity += 1
            CLOCK.advance(now)
            receiver(value, error and host_error(*error))

    def send(self, message: Json) -> None:
        data = frame(message)
        if len(data) > MAX_MESSAGE:
            raise ValueError(f"the value takes {len(data):,} bytes, and at most {MAX_MESSAGE:,} can be sent")
        self._unsent.append(data)

    def flush(self) -> None:
        data = memoryview(b"".join(self._unsent))
        self._unsent.clear()
        while data:
            data = data[os.write(self.descriptor, data) :]

    def _request(
        self,
        action: str,
        ref: str = "",
        name: str = "",
        args: Sequence[Json] = (),
        kwargs: Json = None,
        path: Sequence[Json] = (),
        method: str = "",
    ) -> int:
        self.check_may_ask()
        if len(self._receivers) >= MAX_OUTSTANDING:
            raise RuntimeError(f"at most {MAX_OUTSTANDING:,} calls and timers can wait at once; use batches")
        number = next(self._numbers)
        self.activity += 1
        self.send(["request", number, action, ref, name, args, kwargs or {}, path, method])
        return number

    def _await_answer(self) -> Json:
        self.send(["idle", self._read_count])
        self.flush()
        answer = self._read()
        self._read_count += 1
        return answer

    def _read(self) -> Json:
        unread = self._unread
        while len(unread) < (end := HEADER + int.from_bytes(unread[:HEADER])):
            if not (data := os.read(self.descriptor, 65536)):
                os._exit(0)
            unread += data
        text = unread[HEADER:end].decode()
        del unread[:end]
        return _decode(text)[0]


LINK = Link()
