"""What an executor must do, and what it may ask of the host.

All values here are typed JSON (`ferrule.core.codec`), with these further kinds:

record    `{"$": "record", "type": KEY, "fields": {...}}`: a pydantic model, dataclass or named tuple
          (`"tuple": true`). KEY is `module:QualifiedName`. An `"origin"` goes back as it came.
enum      `{"$": "enum", "type": KEY, "name": "PAID", "v": "paid"}`
handle    `{"$": "handle", "ref": "self", "type": "Support", "methods": {"order": "sync"}}`: an object
          that stays on the host. A method is `sync`, `async` or `stream`; any other name is read with
          a `get` request. It goes back as `{"$": "handle", "ref": ...}`.
dict      may have `"missing"`, for a `Counter` (`"count"`) or a `defaultdict` (one of `FACTORIES`).
secret    `{"$": "secret", "ref": "3"}`: prints as a mask, and goes back as it came.
function  `{"$": "function", "ref": "module", "name": "tax", "mode": "sync"}`: one method of a handle.
import    `{"$": "import", "module": "decimal", "name": "Decimal"}`: imported inside the sandbox; with
          no `name`, the module itself. For one that is not installed, `"file"` is the `__file__` of its
          top-level package, which `read` must grant.
type      `{"$": "type", "type": KEY, "kind": ...}`, a class for the code to use. By `kind`: `record`
          has `fields` (names in order) and `defaults`; `enum` has `members`; `dict` is a TypedDict;
          `error` has `bases`, as in `Raised`. It goes back as `{"$": "type", "type": KEY}`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal, Protocol

from ferrule.core.codec import Json

FACTORIES: dict[str, type] = {cls.__name__: cls for cls in (list, dict, set, int, float, str, Decimal)}


def missing_of(value: object) -> str | None:
    """What a dict gives for a key that it lacks, if the code's copy can do the same."""
    if isinstance(value, defaultdict):
        return next((name for name, cls in FACTORIES.items() if cls is value.default_factory), None)
    return "count" if isinstance(value, Counter) else None


@dataclass(frozen=True, slots=True)
class Request:
    """One message from the code to the host. Its shape has been checked; its content is untrusted.

    get     read the field `name` of the handle `ref`
    set     assign `args[0]` to that field
    delete  delete that field
    change  change that field in place: follow `path` (keys, indexes, record fields) and call `method`,
            a mutating method of list, dict or set (`__setitem__` and `__delitem__` too), `__setattr__`
            on a record, or `__replace__`, which gives a container the new contents `args[0]`
    call    call the method `name` of the handle `ref`; a `stream` method answers with a list of its items
    doc     document `args`, with the options in `kwargs`
    show    show `args` to the model
    sleep   answer after `args[0]` seconds; every timer of the code is one of these
    """

    action: Literal["get", "set", "delete", "change", "call", "doc", "show", "sleep"]
    ref: str = ""
    name: str = ""
    args: Sequence[Json] = ()
    kwargs: Mapping[str, Json] = field(default_factory=dict)
    path: Sequence[Json] = ()
    method: str = ""


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception of the host, to be raised in the code as a class of the same name."""

    type: str
    """Its KEY. `builtins:ValueError` is the real `ValueError`."""
    message: str
    bases: Sequence[str] = ()
    """The KEYs of its base classes, nearest first, so that `except` works on any of them."""


@dataclass(frozen=True, slots=True)
class Answer:
    value: Json = None
    error: Raised | None = None
    now: float | None = None
    """The time that the code's clock moves on to."""


class Host(Protocol):
    async def answer(self, request: Request) -> Answer:
        """Answer one request. It may take hours, as when a person has to approve.

        Requests are started in the order the code made them, and answers reach the code in the order
        they are returned. Only a `sleep` is ever cancelled on the code's behalf. An exception from
        here ends the sandbox and is raised by `Sandbox.run`; the code never sees it.
        """


@dataclass(frozen=True, slots=True, kw_only=True)
class SandboxSpec:
    executor: Literal["cpython", "monty"] | None = None
    """With none: `cpython` where the OS has a jail, and `monty` elsewhere."""
    confine: bool = True
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    home: Path | None = None
    """Stays out of reach, whatever is granted."""
    seed: int = 0
    """With the same seed, times and answers, the code takes the same course."""
    timeout_s: float = 30.0
    """For one cell: the time it computes or sleeps, not the time it waits for calls."""
    memory_mb: int = 1024
    max_stdout: int = 50_000
    max_stderr: int = 2_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    """What running one piece of code came to."""

    stdout: str = ""
    """What it printed, then the value of a last bare expression."""
    stderr: str = ""
    error: str | None = None
    """A traceback of the code's own lines, or why it was stopped."""
    returned: bool = False
    """Whether it ended with `return_result(value)` or `return value`."""
    value: Json = None
    stopped: bool = False
    """Whether the sandbox was ended, by a limit or a crash. It takes no more cells."""


class Sandbox(Protocol):
    """One Python session. Variables persist from cell to cell."""

    @property
    def computing(self) -> bool:
        """False when no cell is running, or the code can do nothing until the host answers."""

    async def run(self, code: str, names: Mapping[str, Json], now: float) -> Cell:
        """Define `names`, set the clock to `now`, and run `code`.

        It returns only when every call that the cell started has been answered, even if the cell was
        stopped. Cancelling it ends the sandbox and cancels those calls.
        """

    async def close(self) -> None: ...
