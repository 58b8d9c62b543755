import sqlite3
from contextlib import closing

import pytest

from ferrule import ConfigError
from ferrule.kernel.bundled.migrations import migrate
from ferrule.kernel.bundled.sql import Connection, statements_in
from tests.support.kernels import write


async def test_a_name_in_brackets_neither_hides_a_placeholder_nor_is_one(tmp_path):
    db = Connection(tmp_path / "db")
    row = await db.run("query_one", "SELECT 0 AS [it's], $2 AS [$1], $1 AS a, '' AS b", [1, 2])
    await db.close()
    assert row == {"it's": 0, "$1": 2, "a": 1, "b": ""}


def test_a_statement_is_not_read_again_for_each_semicolon_in_its_text(monkeypatch):
    asked, complete = [], sqlite3.complete_statement
    monkeypatch.setattr(sqlite3, "complete_statement", lambda sql: asked.append(sql) or complete(sql))
    insert = f"INSERT INTO pages VALUES ('{'&amp;' * 100}');"
    assert list(statements_in(insert)) == [insert, ""] and asked == [insert]


def test_a_migration_that_rolls_back_leaves_nothing_behind(tmp_path):
    write(tmp_path / "domains/d/migrations/1.sql", "CREATE TABLE a (x); ROLLBACK; CREATE TABLE b (x);")
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        with pytest.raises(ConfigError, match="take the ROLLBACK out"):
            migrate(db, tmp_path)
        assert not db.execute("SELECT 1 FROM sqlite_master WHERE name IN ('a', 'b')").fetchall()
