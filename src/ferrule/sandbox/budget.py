"""A cell's time limit, which stands still while the cell waits for calls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable


class Budget:
    def __init__(self, seconds: float, spent: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._left = seconds
        self._spent = spent
        self._since: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def count(self, counting: bool) -> None:
        now = self._loop.time()
        if self._since is not None:
            self._left -= now - self._since
        self._since = now if counting else None
        # A pause only moves the deadline later, so one timer serves until it fires.
        if counting and self._timer is None:
            self._timer = self._loop.call_later(self._left, self._check)

    def charge_at_least(self, seconds: float) -> None:
        """Count the stretch since the last `count` as this long, even if it passed sooner."""
        if self._since is not None and seconds > self._loop.time() - self._since:
            self.close()
            self._left -= seconds
            self._check()

    def close(self) -> None:
        self._since = None
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _check(self) -> None:
        self._timer = None
        self.count(self._since is not None)
        if self._left <= 0:
            self.close()
            self._spent()
