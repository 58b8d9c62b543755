"""The logical clock, which is the only time that the code can read."""

from __future__ import annotations

import ctypes
import datetime as dt
import gc
import threading
import time
from collections.abc import Callable
from typing import Any

_TICK_NS = 1_000


class Clock:
    def __init__(self) -> None:
        self.ns = 0
        self._thread = threading.get_ident()

    def advance(self, now: float | None) -> None:
        if now is not None:
            self.ns = max(self.ns, round(now * 1e6) * 1_000)

    def peek(self) -> float:
        return self.ns / 1e9

    def read_ns(self) -> int:
        # Other threads run at no fixed moment, so their reads must leave no trace.
        if threading.get_ident() == self._thread:
            self.ns += _TICK_NS
        return self.ns

    def read(self) -> float:
        return self.read_ns() / 1e9


CLOCK = Clock()


def install() -> None:
    for name in ("time", "monotonic", "perf_counter"):
        setattr(time, name, CLOCK.read)
        setattr(time, f"{name}_ns", CLOCK.read_ns)
    strftime, asctime = time.strftime, time.asctime
    vars(time).update(
        {name: _now_by_default(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
        strftime=lambda pattern, moment=None: strftime(pattern, moment or time.localtime()),
        asctime=lambda moment=None: asctime(moment or time.localtime()),
    )
    _replace(dt.date, "today", lambda cls: cls.fromtimestamp(CLOCK.read()))
    _replace(dt.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(CLOCK.read(), tz))
    _replace(dt.datetime, "utcnow", lambda cls: cls.now(dt.UTC).replace(tzinfo=None))


def _now_by_default(convert: Callable[[float], Any]) -> Callable[..., Any]:
    # A static method stays unbound as a class attribute, as `logging.Formatter.converter` needs.
    return staticmethod(lambda seconds=None: convert(CLOCK.read() if seconds is None else seconds))


def _replace(cls: type, name: str, method: Callable[..., Any]) -> None:
    """Change the built-in class itself: compiled libraries such as pandas break on a stand-in subclass."""
    gc.get_referents(vars(cls))[0][name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
