"""The host's exceptions as classes that the code can catch, and tracebacks of the code's own lines."""

from __future__ import annotations

import ast
import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterable, Sequence
from types import FrameType

CELL_FILE = "<cell "

_classes: dict[str, type[BaseException]] = {}
KEYS: dict[type, str] = {}


def error_class(key: str, bases: Sequence[str] = ()) -> type[BaseException]:
    if key not in _classes:
        name = key.rpartition(":")[2].rpartition(".")[2]
        _classes[key] = _real(key) or _derive(name, map(error_class, bases))
        KEYS[_classes[key]] = key
    return _classes[key]


def host_error(key: str, message: str, bases: Sequence[str]) -> BaseException:
    cls = error_class(key, bases)
    ancestors = [error_class(base) for base in bases]
    if not all(issubclass(cls, ancestor) for ancestor in ancestors):
        # It was first met as another error's base, when its own bases were not known.
        cls = _derive(cls.__name__, [cls, *ancestors])
    if cls is KeyError:
        with contextlib.suppress(ValueError, SyntaxError):
            return KeyError(ast.literal_eval(message))
    try:
        return cls(message)
    except Exception:
        return _derive(cls.__name__, [cls])(message)


def _real(key: str) -> type[BaseException] | None:
    module, _, name = key.partition(":")
    if module.partition(".")[0] in sys.stdlib_module_names or module == "ferrule.core.errors":
        with contextlib.suppress(ImportError):
            cls = getattr(importlib.import_module(module), name, None)
            if isinstance(cls, type) and issubclass(cls, BaseException):
                return cls
    return None


def _derive(name: str, candidates: Iterable[type[BaseException]]) -> type[BaseException]:
    every = list(dict.fromkeys([*candidates, Exception]))
    bases = [base for base in every if not any(o is not base and issubclass(o, base) for o in every)]
    body = {"__module__": "__main__", "__init__": BaseException.__init__, "__str__": BaseException.__str__}
    while True:
        try:
            return type(name, tuple(bases), body)
        except TypeError:
            bases.pop()


def format_error(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    pending = [report]
    while pending:
        each = pending.pop()
        each.stack[:] = [frame for frame in each.stack if frame.filename.startswith(CELL_FILE)]
        # Carets and further lines differ between Pythons, and carets would measure a masked secret.
        for frame in each.stack:
            frame.colno, frame.end_colno, frame.end_lineno = None, None, frame.lineno
        pending += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])
    return "".join(report.format()).rstrip()


def format_position(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The start of a traceback, for a cell that is being stopped."""
    own = [entry for entry in frames if entry[0].f_code.co_filename.startswith(CELL_FILE)][-10:]
    lines = traceback.StackSummary.extract(iter(own)).format()
    return "".join(["Traceback (most recent call last):\n", *lines]) if own else ""
