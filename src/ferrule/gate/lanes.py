"""The threads that sync tools run on. A run keeps one, so that what it opened there works there."""

from __future__ import annotations

import contextvars
import queue
import sqlite3
import threading
from collections.abc import Callable
from typing import Any

from ferrule.core.bridge import Latch, wait
from ferrule.gate.paths import attributes_of

MAX_IDLE = 16
_MAX_SEARCHED = 200

_idle: list[Lane] = []


class Job:
    result: Any = None
    error: BaseException | None = None

    def __init__(self, function: Callable[[], Any]) -> None:
        self.done = Latch()
        self._function = function
        self._context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._fate = ""

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result

    def withdraw(self) -> bool:
        """True if it has not started, and now never will."""
        return self._decide("withdrawn")

    def _decide(self, fate: str) -> bool:
        with self._lock:
            self._fate = self._fate or fate
        return self._fate == fate

    def _run(self) -> None:
        if not self._decide("started"):
            return
        try:
            self.result = self._context.run(self._function)
        except BaseException as error:
            self.error = error
        self.done.set()


class Lane:
    """A daemon thread: a tool that hangs must not keep the process from ending."""

    def __init__(self) -> None:
        self.pinned = False
        """Whether the run's agent was built on it."""
        self.blocked = False
        """Whether a job that was abandoned may still be running."""
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="ferrule-tools", daemon=True)
        self._thread.start()

    @staticmethod
    def take() -> Lane:
        try:
            while not (lane := _idle.pop())._thread.is_alive():  # threads do not survive a fork
                pass
        except IndexError:
            return Lane()
        return lane

    def give_back(self) -> None:
        self.pinned = False
        if self.blocked or len(_idle) >= MAX_IDLE:
            self._jobs.put(None)
        else:
            _idle.append(self)

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, function: Callable[[], Any]) -> Job:
        job = Job(function)
        self._jobs.put(job)
        return job

    async def finished(self, function: Callable[[], Any], timeout_s: float | None) -> Job | None:
        """Its job, once that is done. None if the time runs out first, and the job then goes on."""
        job = self.submit(function)
        try:
            return job if await wait(job.done, timeout=timeout_s) else None
        finally:
            self.blocked = self.blocked or not job.done.is_set

    def _serve(self) -> None:
        while job := self._jobs.get():
            job._run()
            del job


def holds_foreign_connection(owner: object) -> bool:
    """Whether the object, or one near it, has a `sqlite3` connection that this thread may not use."""
    level: list[Any] = [owner]
    budget = _MAX_SEARCHED
    for _ in range(3):
        level = [value for holder in level for value in _attributes(holder)][:budget]
        budget -= len(level)
        for value in level:
            if issubclass(type(value), sqlite3.Connection):
                try:
                    sqlite3.Connection.cursor(value).close()
                except sqlite3.ProgrammingError as error:
                    if "thread" in str(error):
                        return True
    return False


def _attributes(holder: object) -> list[Any]:
    cls = type(holder)
    if cls.__module__ == "builtins" or cls.__module__.startswith("ferrule."):
        return []
    return list(attributes_of(holder).values())
