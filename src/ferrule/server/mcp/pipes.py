"""This process's stdin and stdout, taken for the protocol alone."""

from __future__ import annotations

import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from ferrule.core.bridge import Latch, wait

FLUSH_S = 5.0


class Pipes:
    """From now on all that is printed goes to stderr, and stdin is empty, in child processes too.

    Each pipe has a thread, so a client that is slow to read holds up no call.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._unsent: queue.SimpleQueue[bytes | Latch | None] = queue.SimpleQueue()
        self._ended = Latch()
        self._writer = threading.Thread(target=self._write, name="ferrule-stdout", daemon=True)
        self._writer.start()

    def send(self, message: bytes) -> None:
        """From any thread."""
        self._unsent.put(message)

    async def flush(self) -> bool:
        """Until the client has been given all that was sent. False if it has gone first."""
        self._unsent.put(written := Latch())
        await wait(written, self._ended)
        return written.is_set

    def read(self, limit: int, take: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        """Both are called on the reading thread. A line over the limit is cut off just past it."""

        def read_all() -> None:
            with suppress(OSError, RuntimeError):  # the pipe, or the loop, has closed
                try:
                    for line in self._lines(limit):
                        take(line)
                finally:
                    on_end()

        threading.Thread(target=read_all, name="ferrule-stdin", daemon=True).start()

    def close(self) -> None:
        self._unsent.put(None)
        self._writer.join(FLUSH_S)

    def _lines(self, limit: int) -> Iterator[bytes]:
        while line := self._input.readline(limit + 1):
            rest = line
            while len(rest) > limit and not rest.endswith(b"\n"):
                rest = self._input.readline(limit + 1)
            if line.strip():
                yield line.removesuffix(b"\n")

    def _write(self) -> None:
        with suppress(OSError), open(self._output, "wb") as output:
            while (message := self._unsent.get()) is not None:
                if isinstance(message, Latch):
                    message.set()
                else:
                    output.write(message + b"\n")
                    output.flush()
        self._ended.set()
