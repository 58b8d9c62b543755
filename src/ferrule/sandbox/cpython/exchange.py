"""The host's side of one cell: requests come in, answers go out, and limits hold."""

from __future__ import annotations

import asyncio
import contextvars
from dataclasses import dataclass

from ferrule.core.codec import Json
from ferrule.sandbox.budget import Budget
from ferrule.sandbox.contract import Answer, Host, Request, SandboxSpec
from ferrule.sandbox.cpython.process import GuestProcess
from ferrule.sandbox.messages import Breach, Inbox, printable, request_from
from ferrule.sandbox.wire import MAX_ERROR, MAX_OUTSTANDING, MAX_OUTSTANDING_BYTES, MAX_UNREAD_BYTES, frame

LAST_WORDS_S = 0.5
SPARE_NOTICES = 100
"""Beyond the one `idle` and one `cancel` that each request can lead to."""


@dataclass(slots=True)
class _Outstanding:
    task: asyncio.Task[None]
    sleep: bool
    size: int
    wanted: bool = True
    started: bool = False


class Exchange:
    """`over` is set once the guest has finished or been given up, and every request has ended."""

    def __init__(self, guest: GuestProcess, spec: SandboxSpec, host: Host, now: float) -> None:
        self.over = asyncio.Event()
        self.stdout = self.stderr = ""
        self.error: str | None = None
        self.returned = False
        self.value: Json = None
        self.stopping = False
        self.reason = ""
        """Why the host stopped the guest. Empty if the guest died by itself."""
        self.failure: BaseException | None = None
        """What `Host.answer` raised."""
        self._guest, self._spec, self._host, self._now = guest, spec, host, now
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._descriptor = guest.channel.fileno()
        self._inbox = Inbox()
        self._unsent = bytearray()
        self._budget = Budget(spec.timeout_s, self._time_out)
        self._outstanding: dict[int, _Outstanding] = {}
        self._calls = self._bytes = self._unstarted = self._answered = 0
        self._notices_left = SPARE_NOTICES
        self._idle = self._ended = False

    @property
    def computing(self) -> bool:
        # Until the host has seen a request, or the cell's end, the next move is not the host's.
        if self._ended:
            return self._unstarted > 0 or not self._calls
        return self._unstarted > 0 or not self._idle

    def begin(self, order: bytes) -> None:
        self._loop.add_reader(self._descriptor, self._read)
        self._budget.count(True)
        self._guest.renew_time()
        self._send(order)

    def abandon(self) -> None:
        """Kill the guest and cancel its calls."""
        self.stop("The sandbox was closed.")
        for outstanding in self._outstanding.values():
            self._loop.call_soon(outstanding.task.cancel)

    def stop(self, reason: str = "") -> None:
        self.stopping = True
        self.reason = self.reason or reason
        self._guest.kill()
        self._end()

    def _time_out(self) -> None:
        self.stopping = True
        self.reason = f"TimeoutError: the cell timed out after its limit of {self._spec.timeout_s:g} s."
        self._idle = False
        self._guest.ask_last_words()
        self._loop.call_later(LAST_WORDS_S, self.stop)

    def _end(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._budget.close()
        self._loop.remove_reader(self._descriptor)
        if self._unsent:
            self._loop.remove_writer(self._descriptor)
        for number in self._outstanding:
            self._cancel_sleep(number)
        if not self._outstanding:
            self.over.set()

    @property
    def unsent(self) -> bytes:
        """The rest of answers that the guest had no use for, which must precede the next order."""
        return bytes(self._unsent)

    def _read(self) -> None:
        try:
            data = self._guest.channel.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            return self.stop()
        self._inbox.add(data)
        try:
            while not self._ended and (taken := self._inbox.take()):
                self._take(*taken)
        except Breach as breach:
            self.stop(f"The sandbox broke its protocol with {breach}.")
        self._count_time()

    def _take(self, message: list[Json], size: int) -> None:
        kind, *parts = message
        if kind in ("done", "dying"):
            self.stdout = printable(parts[0], self._spec.max_stdout)
            self.stderr = printable(parts[1], self._spec.max_stderr)
            self.error = parts[2] and printable(parts[2], MAX_ERROR)
            if kind == "done":
                self._end()
            elif not self.stopping:
                self.stop(out_of_memory(self._spec))
            else:
                self.stop()
        elif self.stopping:
            return
        elif kind in ("idle", "cancel"):
            self._notice(kind, parts[0])
        elif self.returned:
            raise Breach("a message after the result")
        elif kind == "request":
            self._start(parts[0], request_from(parts[1:]), size)
        elif kind == "returned":
            self.returned, self.value, self._idle = True, parts[0], False
        else:
            raise Breach("a message out of turn")

    def _notice(self, kind: str, number: int) -> None:
        self._notices_left -= 1
        if self._notices_left < 0:
            raise Breach("a flood of messages that ask for nothing")
        if kind == "idle":
            self._idle = number == self._answered
        else:
            self._cancel_sleep(number)

    def _start(self, number: int, request: Request, size: int) -> None:
        if number in self._outstanding:
            raise Breach("two requests of one number")
        # A cancelled sleep stays here a moment longer than the guest counts it.
        if self._calls >= MAX_OUTSTANDING or len(self._outstanding) >= 2 * MAX_OUTSTANDING:
            raise Breach(f"more than {MAX_OUTSTANDING:,} requests at once")
        if self._bytes + size > MAX_OUTSTANDING_BYTES:
            raise Breach(f"more than {MAX_OUTSTANDING_BYTES:,} bytes of requests at once")
        if len(self._unsent) > MAX_UNREAD_BYTES:
            raise Breach(f"more than {MAX_UNREAD_BYTES:,} bytes of answers left unread")
        # Not `create_task`: an application's eager task factory would start it before it is counted.
        task = asyncio.Task(self._answer(number, request), loop=self._loop, context=self._context.copy())
        task.add_done_callback(lambda _: self._release(number))
        self._notices_left += 2
        self._outstanding[number] = outstanding = _Outstanding(task, request.action == "sleep", size)
        self._calls += not outstanding.sleep
        self._bytes += size
        self._unstarted += 1
        self._idle = False

    def _cancel_sleep(self, number: int) -> None:
        outstanding = self._outstanding.get(number)
        if outstanding and outstanding.sleep and outstanding.wanted:
            outstanding.wanted = False
            # Not at once: the host sees every request, however the bytes happened to arrive.
            self._loop.call_soon(outstanding.task.cancel)

    async def _answer(self, number: int, request: Request) -> None:
        outstanding = self._outstanding[number]
        outstanding.started = True
        self._unstarted -= 1
        try:
            answer = await self._host.answer(request)
            if outstanding.wanted and not self._ended:
                self._deliver(number, request, answer)
        except BaseException as error:
            if not (isinstance(error, asyncio.CancelledError) and outstanding.task.cancelling()):
                self.failure = self.failure or error
                self.stop()
            elif outstanding.wanted:
                self.stop("The sandbox was closed.")
        finally:
            self._calls -= not outstanding.sleep
            self._bytes -= outstanding.size
            self._count_time()

    def _release(self, number: int) -> None:
        # A loop that is shutting down cancels tasks before their first step.
        if not self._outstanding.pop(number).started:
            self.stop("The sandbox was closed.")
        if self._ended and not self._outstanding:
            self.over.set()

    def _deliver(self, number: int, request: Request, answer: Answer) -> None:
        if answer.now is not None:
            if request.action == "sleep":
                # A replayed sleep is answered at once, and must use up the limit as it first did.
                self._budget.charge_at_least(min(request.args[0], answer.now - self._now))
            self._now = answer.now
        if not self.stopping:
            error = answer.error and [answer.error.type, answer.error.message, list(answer.error.bases)]
            self._send(frame(["answer", number, answer.value, error, answer.now]))
            self._answered += 1
            self._idle = False

    def _count_time(self) -> None:
        if not self._ended and not self.stopping:
            self._budget.count(not (self._idle and self._calls))

    def _send(self, data: bytes) -> None:
        if not self._unsent:
            data = data[self._write(data) :]
            if data:
                self._loop.add_writer(self._descriptor, self._drain)
        self._unsent += data

    def _drain(self) -> None:
        del self._unsent[: self._write(self._unsent)]
        if not self._unsent:
            self._loop.remove_writer(self._descriptor)

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return self._guest.channel.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            # The guest is gone, which the reader is about to learn.
            return len(data)


def out_of_memory(spec: SandboxSpec) -> str:
    return f"MemoryError: the cell needed more than its limit of {spec.memory_mb:,} MB of memory."
