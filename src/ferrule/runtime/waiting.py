"""What a run waits for."""

from __future__ import annotations

from ferrule.journal import approvals
from ferrule.journal.journal import Journal
from ferrule.journal.records import RunRecord
from ferrule.journal.views import Approval, approval_view


def awaited_by(journal: Journal, run: RunRecord) -> list[Approval]:
    """Its requests that no person has decided yet."""
    pending = (each for each in approvals.of_run(journal.db, run.key) if each.status == "pending")
    return [approval_view(journal.values(), each, run) for each in pending]
