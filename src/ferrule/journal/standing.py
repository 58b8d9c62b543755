"""The `standing_approvals` table: tools that a person lets one agent use without asking."""

from __future__ import annotations

import time
from dataclasses import astuple, dataclass

from ferrule.journal.approvals import new_id
from ferrule.journal.records import RunRecord, insert_sql
from ferrule.store.database import Database
from ferrule.store.writer import Transaction


@dataclass(frozen=True, slots=True)
class StandingApproval:
    id: str
    tenant: str
    project: str
    agent: str
    tool: str
    granted_by: str
    created_at: float


def grant(tx: Transaction, run: RunRecord, agent: str, tool: str, by: str) -> None:
    standing = StandingApproval(new_id(), run.tenant, run.project, agent, tool, by, time.time())
    tx.execute(
        insert_sql("standing_approvals", StandingApproval) + " ON CONFLICT DO NOTHING", astuple(standing)
    )


def revoke(tx: Transaction, tenant: str, id: str) -> StandingApproval | None:
    rows = tx.execute("SELECT * FROM standing_approvals WHERE tenant = ? AND id = ?", (tenant, id)).fetchall()
    tx.execute("DELETE FROM standing_approvals WHERE tenant = ? AND id = ?", (tenant, id))
    return StandingApproval(**rows[0]) if rows else None


def covering(db: Database, run: RunRecord, agent: str, tool: str) -> StandingApproval | None:
    rows = db.read(
        "SELECT * FROM standing_approvals"
        " WHERE tenant = :tenant AND project = :project AND agent = :agent AND tool = :tool",
        {"tenant": run.tenant, "project": run.project, "agent": agent, "tool": tool},
    )
    return StandingApproval(**rows[0]) if rows else None


def listing(db: Database, tenant: str) -> list[StandingApproval]:
    sql = "SELECT * FROM standing_approvals WHERE tenant = :tenant ORDER BY created_at"
    return [StandingApproval(**row) for row in db.read(sql, {"tenant": tenant})]
