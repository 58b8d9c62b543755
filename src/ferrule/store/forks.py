"""A forked child closes the connections that it inherited, before it can open any of its own.

SQLite keeps one set of file locks for each process, and a fork copies its note of them but not the locks.
A child that opened the database would believe that it held them. Its parent, on closing, would see no other
user and remove the write-ahead log, and all that the child wrote after that would be lost.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol


class Inheritable(Protocol):
    def stilled(self) -> AbstractContextManager[Callable[[], None]]:
        """Holds every connection idle, and gives the function that drops them in a child."""


watched: weakref.WeakSet[Inheritable] = weakref.WeakSet()

_forking = threading.Lock()
_held = ExitStack()
_drops: list[Callable[[], None]] = []


def _before() -> None:
    _forking.acquire()
    _drops.extend(_held.enter_context(each.stilled()) for each in list(watched))


def _after() -> None:
    _drops.clear()
    _held.close()
    _forking.release()


def _after_in_child() -> None:
    try:
        for drop in _drops:
            drop()
        watched.clear()
    finally:
        _after()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
