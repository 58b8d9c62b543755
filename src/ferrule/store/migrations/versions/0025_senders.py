"""A finished run names the process that is sending its result, until it has."""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.add_column("runs", sa.Column("sender", sa.Text))
