"""Tells waiters that a person has decided something, in this process or another.

A signal is only a hint to look again: take `next`, then read the database, then wait on the latch.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ferrule.core.bridge import Latch
from ferrule.core.errors import Unavailable

POLL_S = 0.02


class Signals:
    def __init__(self, count: Callable[[], int]) -> None:
        self.next = Latch()
        self._count = count
        self._changed = threading.Condition()
        self._listeners = 0
        self._closed = False
        self._thread: threading.Thread | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Other processes' signals are polled for only while somebody listens."""
        with self._changed:
            self._listeners += 1
            if self._thread is None:
                self._thread = threading.Thread(target=self._poll, name="ferrule-signals", daemon=True)
                self._thread.start()
            if self._listeners == 1:
                self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._listeners -= 1

    def wake(self) -> None:
        with self._changed:
            latch, self.next = self.next, Latch()
        latch.set()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join()
        self.wake()

    def _poll(self) -> None:
        seen = None
        while True:
            with self._changed:
                if not self._closed:
                    self._changed.wait(POLL_S if self._listeners else None)
                if self._closed:
                    return
            with suppress(Unavailable):
                if (count := self._count()) != seen:
                    seen = count
                    self.wake()
