"""Where nothing else handles SIGTERM, it shuts the kernels down before it ends the process."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Awaitable, Callable

from ferrule.core.bridge import block
from ferrule.core.tracing import flush

Stop = Callable[[], Awaitable[None]]

_stops: dict[Stop, int] = {}


def handle_sigterm() -> None:
    """Only the main thread can."""
    on_main = threading.current_thread() is threading.main_thread()
    if on_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


def remember(stop: Stop) -> None:
    _stops[stop] = os.getpid()  # a forked child inherits the handler, but not the kernel
    handle_sigterm()


def forget(stop: Stop) -> None:
    _stops.pop(stop, None)


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once

    def stop_all() -> None:
        try:
            for stop, process in reversed(list(_stops.items())):
                if process == os.getpid():
                    block(stop())  # type: ignore[arg-type]
            flush()
        finally:
            os.kill(os.getpid(), number)

    # This thread may be the one whose loop has to run the hooks.
    threading.Thread(target=stop_all, name="ferrule-sigterm").start()
