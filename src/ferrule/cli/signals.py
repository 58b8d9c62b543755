"""Ctrl-C and SIGTERM cancel the command, so that its run is wound down and recorded as it stands."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ferrule.cli.exits import Interrupted

_received: list[int] = []


def run_until_signalled(command: Coroutine[Any, Any, Any]) -> Any:
    try:
        return asyncio.run(_cancellable(command))
    except asyncio.CancelledError:
        raise interruption() from None


def interruption() -> Interrupted:
    """What a command that was cancelled reports."""
    return Interrupted(_received[0] if _received else signal.SIGINT)


async def _cancellable(command: Coroutine[Any, Any, Any]) -> Any:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    # Not the loop's own handler, which never runs while user code holds the loop.
    def stop(number: int, frame: object) -> None:
        if _received:
            os._exit(128 + number)  # to the journal this is a crash, which it is built for
        _received.append(number)
        if number == signal.SIGINT:
            with suppress(OSError):
                os.write(2, b"\nStopping. Press Ctrl-C again to stop at once.\n")
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, stop)
    return await command
