"""The journal. Times are seconds since the epoch, costs are billionths of a dollar, values typed JSON."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: type[sa.types.TypeEngine[object]] | type = sa.Text) -> sa.Column[object]:
    return sa.Column(name, kind, nullable=False)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *map(_required, ("id", "tenant", "project", "kind", "name", "arguments", "fingerprint")),
        *map(_required, ("principal", "nonce", "status")),
        *(sa.Column(name, sa.Text) for name in ("factory", "result", "error", "owner", "joinable", "budget")),
        sa.Column("parent", sa.BigInteger),
        *(_required(name, sa.BigInteger) for name in ("epoch", "turns", "tokens", "cost")),
        *(_required(name, sa.Double) for name in ("created_at", "updated_at")),
        sa.Column("due_at", sa.Double),
    )
    op.create_index("runs_by_id", "runs", ["id", "tenant", "project"], unique=True)
    op.create_index("runs_by_project", "runs", ["tenant", "project", "key"])
    _partial_index("runs_by_status", "runs", ["status", "key"], "status <> 'completed'")
    _partial_index("runs_by_owner", "runs", ["owner"], "owner IS NOT NULL")
    _partial_index("runs_by_parent", "runs", ["parent"], "parent IS NOT NULL")
    _partial_index("runs_due", "runs", ["due_at"], "due_at IS NOT NULL AND status = 'waiting'")
    _partial_index("runs_to_join", "runs", ["joinable"], "joinable IS NOT NULL")

    op.create_table(
        "calls",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger) for name in ("parent", "finish", "cost")),
        *map(_required, ("identity", "kind", "name", "effect", "status", "arguments")),
        *(sa.Column(name, sa.Text) for name in ("facts", "attempt", "result", "error", "state")),
        *(_required(name, sa.BigInteger) for name in ("epoch", "input_tokens", "output_tokens")),
        _required("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sqlite_with_rowid=False,
    )

    op.create_table(
        "approvals",
        sa.Column("id", sa.Text, primary_key=True),
        *(_required(name, sa.BigInteger) for name in ("run", "call")),
        *map(_required, ("kind", "tool", "agent", "arguments", "fingerprint", "rule", "status")),
        *(sa.Column(name, sa.Text) for name in ("decided_by", "reason", "result", "error", "attempt_owner")),
        _required("created_at", sa.Double),
        *(sa.Column(name, sa.Double) for name in ("expires_at", "decided_at", "used_at")),
    )
    op.create_index("approvals_by_run", "approvals", ["run", "call"])
    _partial_index("approvals_pending", "approvals", ["created_at"], "status = 'pending'")

    op.create_table(
        "standing_approvals",
        sa.Column("id", sa.Text, primary_key=True),
        *map(_required, ("tenant", "project", "agent", "tool", "granted_by")),
        _required("created_at", sa.Double),
        sa.UniqueConstraint("tenant", "project", "agent", "tool"),
    )

    op.create_table("blobs", sa.Column("hash", sa.Text, primary_key=True), _required("data", sa.LargeBinary))
    op.create_table(
        "blob_uses",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("hash", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("blob_uses_by_hash", "blob_uses", ["hash"])

    op.create_table(
        "budgets",
        sa.Column("id", sa.Text, primary_key=True),
        *(_required(name, sa.BigInteger) for name in ("cap", "spent")),
    )
    op.create_table(
        "reservations",
        sa.Column("id", sa.Text, primary_key=True),
        *map(_required, ("budget", "owner")),
        _required("amount", sa.BigInteger),
    )

    op.create_table("signals", _required("count", sa.BigInteger))
    op.execute("INSERT INTO signals (count) VALUES (0)")
