import sqlite3
from contextlib import closing

import pytest

from ferrule.store.sqlite import SqliteDatabase

pytestmark = pytest.mark.sqlite


async def test_a_reader_holds_up_no_write_to_a_database_that_came_from_a_backup(tmp_path, _empty_journal):
    with closing(sqlite3.connect(_empty_journal)) as original:
        original.execute("VACUUM INTO ?", [str(copy := tmp_path / "copy.db")])
    with closing(SqliteDatabase(copy)) as db, closing(sqlite3.connect(copy, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        [(before,)] = reader.execute("SELECT count FROM signals")
        await db.write(db.signal)
        assert db.read("SELECT count FROM signals")[0][0] == before + 1
