"""Each tenant's managed MCP servers. `launch` is sealed, and `version` changes with every write."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "mcp_servers",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("launch", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
