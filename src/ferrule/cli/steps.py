"""A run's steps as lines: live while it runs, and as a tree afterwards."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ferrule.cli import output
from ferrule.cli.output import Line, Piece
from ferrule.gate.call import Call
from ferrule.journal.views import Approval, CallInfo, call_view, summary
from ferrule.runtime.admin.runs import RunDetail

MAX_LINES = 20
MAX_WIDTH = 200

_STYLES = {
    **dict.fromkeys(("completed", "approved", "done"), "green"),
    **dict.fromkeys(("failed", "diverged", "rejected"), "red"),
    **dict.fromkeys(("waiting", "pending", "unknown", "interrupted", "capped"), "yellow"),
}


def status(name: str) -> tuple[str, str]:
    return name, _STYLES.get(name, "")


def dollars(cost: Decimal) -> str:
    return f"${cost:.2f}" if cost >= 1 else f"${cost:.4f}"


class Live:
    """An observer for a run. It is shown each call as it starts and as it ends, from any thread."""

    def __init__(self) -> None:
        self._begun: set[Call] = set()

    def __call__(self, call: Call) -> None:
        if call.operation.kind == "timer":
            return
        info = call_view(call.run.values, call.record)
        indent, lines = "  " * call.depth, list[list[Piece]]()
        again: list[Piece] = [("  (replayed)", "cyan")] if call.replayed else []
        # A replayed cell runs again for its variables, so it is shown twice although it has its outcome.
        reentered = call.replayed and info.kind == "cell" and call not in self._begun
        if call.record.finish is None or reentered:
            if info.kind != "model" and call not in self._begun:
                lines = [[_title(info), *again], *_code(info, MAX_LINES)]
            self._begun.add(call)
        elif call in self._begun and info.kind != "model":
            self._begun.discard(call)
            ended: list[Piece] = [("  ← ", "dim"), info.name, *_outcome(info, MAX_WIDTH), *_measures(info)]
            lines = _printed(info, MAX_LINES) if info.kind == "cell" and not info.error else [ended]
        else:
            self._begun.discard(call)
            lines = [[_title(info), *_outcome(info, MAX_WIDTH), *(again or _measures(info))]]
            lines += _printed(info, MAX_LINES)
        if call.parent is not None or call.record.finish is None:
            output.note(*([indent, *line] for line in lines))


def tree(detail: RunDetail, *, full: bool) -> Iterator[Line]:
    """On a later page, a call whose parent was on an earlier one stands at the margin."""
    height, width = (None, None) if full else (MAX_LINES, MAX_WIDTH)
    shown = {call.id for call in detail.calls}
    children: dict[int | None, list[CallInfo]] = defaultdict(list)
    for call in detail.calls:
        if call.kind != "timer":
            children[call.parent if call.parent in shown else None].append(call)
    decisions: dict[int, list[Approval]] = defaultdict(list)
    for approval in detail.approvals:
        decisions[approval.call].append(approval)

    def branch(call: CallInfo, first: str, rest: str) -> Iterator[Line]:
        yield [(first, "dim"), _title(call, width), *_outcome(call, width), *_measures(call)]
        below = children[call.id]
        notes = [*_code(call, height), *_printed(call, height), *map(_decision, decisions[call.id])]
        for line in notes:
            yield [(rest + ("│" if below else " "), "dim"), *line]
        for child in below:
            last = child is below[-1]
            yield from branch(child, rest + ("└─ " if last else "├─ "), rest + ("   " if last else "│  "))

    for call in children[None]:
        yield from branch(call, "", "")


def _title(call: CallInfo, width: int | None = MAX_WIDTH) -> Piece:
    if call.kind == "model":
        return f"turn {call.arguments.get('turn', '')} of {call.name}", "magenta"
    if call.kind == "cell":
        return "cell", "blue"
    return summary(call.name, call.arguments, width or 2**62), "bold"


def _outcome(call: CallInfo, width: int | None) -> list[Piece]:
    if call.status == "failed":
        return [(f" failed: {_cut(call.error or '', width)}", "red")]
    if call.status == "running" and call.effect == "flow":
        return [("  unfinished", "dim")]  # which is also true of a run that waits, or was interrupted
    if call.status != "completed":
        return ["  ", status(call.status)]
    if call.kind in ("model", "cell") or (call.kind == "field" and call.result is None):
        return []
    return [(" → ", "dim"), _cut(json.dumps(call.result, ensure_ascii=False), width)]


def _measures(call: CallInfo) -> list[Piece]:
    parts = []
    if (ms := call.duration_ms) is not None:
        parts.append(f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:.1f} s")
    if call.input_tokens or call.output_tokens:
        parts.append(f"{call.input_tokens:,} tokens in, {call.output_tokens:,} out")
    if call.cost:
        parts.append(dollars(call.cost))
    return [(f"  [{', '.join(parts)}]", "dim")] if parts else []


def _code(call: CallInfo, height: int | None) -> list[list[Piece]]:
    return _block(call.arguments.get("code"), "  > ", "", height) if call.kind == "cell" else []


def _printed(call: CallInfo, height: int | None) -> list[list[Piece]]:
    """What a cell printed, or what a model said besides its code."""
    if call.kind not in ("cell", "model") or not isinstance(call.result, dict):
        return []
    text = call.result.get("text" if call.kind == "cell" else "content")
    return _block(text, "  : ", "red" if call.result.get("failed") else "dim", height)


def _block(text: Any, margin: str, style: str, height: int | None) -> list[list[Piece]]:
    lines = output.value_lines(text) if text else []
    kept = [_cut(line, height and MAX_WIDTH) for line in lines[:height]]
    if len(kept) < len(lines):
        kept.append(f"… {len(lines) - len(kept):,} more lines")
    return [[(margin, "dim"), (line, style)] for line in kept]


def _decision(approval: Approval) -> list[Piece]:
    what = "unknown outcome" if approval.kind == "unknown" else approval.kind
    by = f" by {approval.decided_by}" if approval.decided_by else ""
    why = approval.reason or (approval.rule if approval.status == "pending" else "")
    return [f"  {what} {approval.id}: ", status(approval.status), by, f" ({why})" if why else ""]


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[:width]}…"
