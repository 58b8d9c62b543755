"""What a replay found."""

from __future__ import annotations

import json
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, Literal, TypeAlias

from ferrule.journal.records import RunStatus
from ferrule.journal.views import printable

MAX_ROWS = 60
CONTEXT_ROWS = 4
MAX_LINE = 400

Kind: TypeAlias = Literal["added", "missing", "arguments", "refused", "outcome", "result"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One side of a difference: a call, and its outcome where that is what differs."""

    name: str
    arguments: dict[str, Any] | None = None
    result: Any = None
    error: str | None = None

    def lines(self) -> list[str]:
        lines = [self.name]
        for name, value in (self.arguments or {}).items():
            lines += _lines(name, value)
        if self.error is not None:
            lines += _lines("raised", self.error)
        elif self.arguments is None:
            lines += _lines("returned", self.result)
        return [printable(line) for line in lines]


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    kind: Kind
    message: str
    within: list[str]
    """The calls that it is inside, outermost first."""
    call_id: int | None = None
    """Of the recorded call, as `show` numbers it."""
    recorded: Step | None = None
    today: Step | None = None

    def side_by_side(self, width: int = 100) -> str:
        column = max((width - 5) // 2, 20)
        left, right = (step.lines() if step else ["(no call)"] for step in (self.recorded, self.today))
        rows = [(" ", "recorded", "today"), (" ", "-" * column, "-" * column)]
        for change, a, b, c, d in SequenceMatcher(None, left[:5000], right[:5000]).get_opcodes():
            pairs = list(zip_longest(left[a:b], right[c:d], fillvalue=""))
            if change == "equal" and len(pairs) > 2 * CONTEXT_ROWS + 1:
                pairs[CONTEXT_ROWS:-CONTEXT_ROWS] = [("  …", "  …")]
            for pair in pairs:
                old, new = (_wrapped(line, column) for line in _around_the_change(*pair))
                rows += [
                    (" " if change == "equal" else "!", *row) for row in zip_longest(old, new, fillvalue="")
                ]
        if len(rows) > MAX_ROWS:
            rows[MAX_ROWS:] = [(" ", f"… {len(rows) - MAX_ROWS:,} more lines", "")]
        return "\n".join(f"{mark} {old:<{column}} | {new}".rstrip() for mark, old, new in rows)


@dataclass(frozen=True, slots=True, kw_only=True)
class Replay:
    run_id: str
    status: RunStatus
    """Of the run when it was recorded. One that had not finished is replayed as far as it had come."""
    same: bool
    compared: int
    """How many recorded calls today's code made again."""
    unchecked: int
    """How many were made from inside a tool that is not a flow, whose code a replay does not run."""
    difference: Difference | None

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        return self.describe()

    def describe(self, width: int = 100) -> str:
        if found := self.difference:
            place = f"\nin {' > '.join(found.within)}" if found.within else ""
            heading = printable(f"run {self.run_id} differs: {found.message}")
            return f"{heading}{place}\n\n{found.side_by_side(width)}"
        text = f"run {self.run_id} replays with no difference: {_calls(self.compared)} compared"
        if self.status not in ("completed", "failed"):
            text += f", up to where it was {self.status}"
        if self.unchecked:
            text += f". Not checked: {_calls(self.unchecked)} made inside tools that are not flows"
        return printable(text)


def _calls(count: int) -> str:
    return f"{count:,} call{'' if count == 1 else 's'}"


def _lines(name: str, value: Any) -> list[str]:
    if isinstance(value, str) and "\n" in value:
        return [f"  {name}:", *(f"    {line}" for line in value.split("\n"))]
    if isinstance(value, dict) and value:
        return [f"  {name}:", *(f"  {line}" for key, item in value.items() for line in _lines(key, item))]
    if isinstance(value, list) and len(value) > 3:
        return [f"  {name}:", *(f"  {line}" for item in value for line in _lines("-", item))]
    return [f"  {name}{'' if name == '-' else ' ='} {json.dumps(value, ensure_ascii=False)}"]


def _around_the_change(old: str, new: str) -> list[str]:
    if max(len(old), len(new)) <= MAX_LINE:
        return [old, new]
    first = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    start = max(first - MAX_LINE // 4, 0)
    end = start + MAX_LINE // 2
    return ["…" * bool(start) + line[start:end] + "…" * (len(line) > end) for line in (old, new)]


def _wrapped(line: str, column: int) -> list[str]:
    return [line[start : start + column] for start in range(0, len(line), column)]
