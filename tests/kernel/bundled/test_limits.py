import asyncio
import sqlite3
from contextlib import closing

import pytest

from ferrule import ConfigError, InvalidCall
from ferrule.core.errors import Unavailable
from ferrule.kernel.bundled import event_bus, migrations, sql, state
from tests.support.kernels import write

COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i != $1) SELECT {} FROM n"


@pytest.fixture
async def tools(kernel):
    await kernel.boot()
    return kernel.container.get


@pytest.mark.parametrize("statement", ["PRAGMA Query_Only = OFF", "ATTACH '{}' AS other", "VACUUM INTO '{}'"])
async def test_a_query_can_neither_unlock_its_connection_nor_make_a_file(tools, tmp_path, statement):
    with pytest.raises(InvalidCall, match="only reads"):
        await tools("db").query(statement.format(tmp_path / "other.db"))
    assert not (tmp_path / "other.db").exists()


async def test_an_endless_query_that_is_cancelled_holds_up_no_other(tools):
    db = tools("db")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(db.query(COUNT.format("count(*)"), [0]), 0.1)
    assert await asyncio.wait_for(db.query_one("SELECT 1 AS a"), 30) == {"a": 1}


async def test_rows_of_a_query(tools, monkeypatch):
    monkeypatch.setattr(sql, "MAX_ROWS", 5)
    assert len(await tools("db").query(COUNT.format("i"), [5])) == 5
    with pytest.raises(InvalidCall, match="limit of 5 rows"):
        await tools("db").query(COUNT.format("i"), [6])


def test_the_size_of_a_migration(tmp_path, monkeypatch):
    monkeypatch.setattr(migrations, "MAX_BYTES", 50)
    for name, size in (("a", 50), ("b", 51)):
        write(path := tmp_path / f"domains/d/migrations/{name}.sql", "")
        path.write_text(f"CREATE TABLE {name} (x);".ljust(size))
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        with pytest.raises(ConfigError, match=r"b\.sql.*limit"):
            migrations.migrate(db, tmp_path)
        assert db.execute("SELECT name FROM sqlite_master WHERE name IN ('a', 'b')").fetchall() == [("a",)]


async def test_keys_of_a_namespace(tools, monkeypatch):
    monkeypatch.setattr(state, "MAX_KEYS", 2)
    for key in "aba":
        await tools("state").set(key, 1)
    with pytest.raises(InvalidCall, match="limit of 2 keys"):
        await tools("state").set("c", 1)
    assert await tools("state").keys() == ["a", "b"]


async def test_a_key_that_is_set_again_and_again_takes_no_more_memory(tools):
    for number in range(300):
        await tools("state").set("a", number, ttl=3600)
    assert len(tools("state")._expiries) < 150 and await tools("state").get("a") == 299


async def test_deliveries_under_way_and_retries(tools, monkeypatch):
    monkeypatch.setattr(event_bus, "MAX_IN_FLIGHT", 2)
    bus, go = tools("event_bus"), asyncio.Event()

    async def held(event):
        await go.wait()

    await bus.subscribe("a", held, retries=100)
    with pytest.raises(InvalidCall, match="100"):
        await bus.subscribe("a", held, retries=101)
    for number in range(2):
        await bus.publish("a", number)
    with pytest.raises(Unavailable, match="limit"):
        await bus.publish("a", 2)
    go.set()
