"""The journal's rows. Values in them are stored text, which `journal.values` writes and reads."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from ferrule.core.errors import InvalidCall

CONSENT = "consent"
"""In place of a fingerprint, on an approval that its call asked for itself, with a prompt and options."""
MAX_ID_LENGTH = 200

RunStatus: TypeAlias = Literal[
    "running", "waiting", "interrupted", "capped", "diverged", "completed", "failed", "cancelled"
]
RUN_STATUSES: tuple[RunStatus, ...] = get_args(RunStatus)
FINISHED: tuple[RunStatus, ...] = ("completed", "failed", "cancelled")

CallStatus: TypeAlias = Literal[
    "waiting",  # for approval; not started
    "skipped",  # its intent was recorded, and it is known not to have started
    "running",
    "unknown",  # a `once` call that was cut off
    "completed",
    "failed",
    "cancelled",  # its caller stopped waiting for it, and went on
]

ApprovalStatus: TypeAlias = Literal[
    "pending", "approved", "rejected", "expired", "withdrawn", "done", "retry", "failed"
]


@dataclass(slots=True, kw_only=True)
class RunRecord:
    key: int = 0
    """The database's number for it; 0 until it is written. `id` is the name that users see."""
    id: str
    tenant: str
    project: str
    kind: Literal["run", "call", "admin"]
    name: str
    arguments: str
    fingerprint: str
    principal: str
    nonce: str
    """Random, for idempotency keys and the sandbox's seed."""
    status: RunStatus = "running"
    factory: str | None = None
    """Where `resume` finds the code that builds its agent."""
    result: str | None = None
    error: str | None = None
    owner: str | None = None
    joinable: str | None = None
    """Set while an outside caller has not had the result, so that its repeated call finds this run."""
    sender: str | None = None
    """The process that is sending it that result."""
    budget: str | None = None
    parent: int | None = None
    epoch: int = 1
    turns: int = 0
    tokens: int = 0
    cost: int = 0
    created_at: float
    updated_at: float
    due_at: float | None = None
    """When a waiting run can go on: something was decided then, or will expire."""
    restored_at: float | None = None
    """Set if it came out of a backup unfinished, and so may have done more than the journal says."""


@dataclass(slots=True, kw_only=True)
class CallRecord:
    """`id` and `finish` are ticks of the run's one counter, so they order every start and outcome."""

    run: int = 0
    id: int
    parent: int | None
    finish: int | None = None
    identity: str
    kind: str
    name: str
    effect: str
    status: CallStatus
    arguments: str
    facts: str | None = None
    """What else policy saw of the tool, and its verdict, for `policy test`."""
    attempt: str | None = None
    """Names the latest try of a `once` call. Its unknown outcome, if it comes to one, has this id."""
    result: str | None = None
    error: str | None = None
    state: str | None = None
    epoch: int = 1
    input_tokens: int = 0
    output_tokens: int = 0
    cost: int | None = None
    started_at: float
    finished_at: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRecord:
    """Something that waits for a person: a call to approve, an unknown outcome, or a tool's question."""

    id: str
    run: int
    call: int
    kind: Literal["approval", "unknown", "question"]
    tool: str
    agent: str = ""
    arguments: str
    fingerprint: str = ""
    rule: str
    """Why it waits."""
    status: ApprovalStatus = "pending"
    decided_by: str | None = None
    reason: str | None = None
    result: str | None = None
    error: str | None = None
    attempt_owner: str | None = None
    """The process in which the call that was cut off may still be running."""
    created_at: float
    expires_at: float | None = None
    decided_at: float | None = None
    used_at: float | None = None


def new_run_id() -> str:
    """Ids that grow with time keep the index's writes on one page."""
    return f"{int(time.time()):08x}{os.urandom(4).hex()}"


def check_id(what: str, id: object) -> None:
    if not (isinstance(id, str) and 0 < len(id) <= MAX_ID_LENGTH and id.isprintable() and id.strip()):
        shown = repr(id)[:60]
        raise InvalidCall(f"{what} must be text of 1 to {MAX_ID_LENGTH} printable characters, got {shown}")


def insert_sql(table: str, record: type, *, without: str = "") -> str:
    names = [name for name in record.__slots__ if name != without]  # type: ignore[attr-defined]
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
