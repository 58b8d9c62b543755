import asyncio
import sqlite3

import pytest

import ferrule
from ferrule import Agent, Conflict, Denied, InvalidCall, Kernel, ToolNotFoundError, Waiting, tool
from tests.support.kernels import write

TABLE = "CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT UNIQUE);"
ADD = "INSERT INTO notes (text) VALUES ($1)"


@pytest.fixture
async def db(kernel, tmp_path):
    write(tmp_path / "domains/d/migrations/1_notes.sql", TABLE)
    await kernel.boot()
    return kernel.container.get("db")


async def texts(db):
    return [row["text"] for row in await db.query("SELECT text FROM notes ORDER BY id")]


async def test_placeholders_bind_by_number_and_not_inside_text(db):
    row = await db.query_one("SELECT $2 AS b, $1 AS a, $2 AS c, 'costs $1' AS d -- $3", [1, "'; --"])
    assert row == {"b": "'; --", "a": 1, "c": "'; --", "d": "costs $1"}


async def test_execute_gives_an_id_a_returned_value_or_a_count(db):
    assert await db.execute(ADD, ["a"]) == 1
    assert await db.execute(ADD + " RETURNING text", ["b"]) == "b"
    assert await db.execute_many(ADD, [["c"], ["d"]]) == 2
    assert await db.execute("DELETE FROM notes WHERE id > $1", [1]) == 3
    assert await db.query_one("SELECT * FROM notes WHERE id = 9") is None
    assert [c["name"] for c in (await db.describe_schema())["notes"]["columns"]] == ["id", "text"]


async def test_a_comment_or_a_with_clause_does_not_change_what_execute_gives(db):
    await db.execute(ADD, ["a"])
    assert await db.execute("-- update the list\n/* (again */ " + ADD, ["b"]) == 2
    assert await db.execute("WITH n(t) AS (SELECT 'c') INSERT INTO notes (text) SELECT t FROM n") == 3
    assert await db.execute("WITH n AS (SELECT 1) DELETE FROM notes WHERE id NOT IN n") == 2
    assert await db.execute("CREATE TABLE other (a)") == 0


async def test_a_callers_mistakes_change_nothing_and_do_not_kill_the_tool(db, kernel):
    for _ in range(2):
        with pytest.raises(InvalidCall, match="only reads"):
            await db.query(ADD, ["a"])
        with pytest.raises(InvalidCall, match="no such table"):
            await db.query("SELECT * FROM absent")
        with pytest.raises(InvalidCall, match=r"db\.transaction"):
            await db.execute("BEGIN")
        with pytest.raises(sqlite3.IntegrityError):
            await db.execute_many(ADD, [["a"], ["a"]])
    assert kernel.container.registry.get_system_dump()["tools"]["db"]["status"] == "OK"
    assert await texts(db) == []


async def test_a_transaction_is_whole_and_unseen_until_it_commits(db):
    with pytest.raises(ZeroDivisionError):
        async with db.transaction() as tx:
            await tx.execute(ADD, ["lost"])
            raise ZeroDivisionError
    async with db.transaction() as tx:
        await tx.execute(ADD, ["kept"])
        assert (await texts(tx), await texts(db)) == (["kept"], [])
        with pytest.raises(Conflict, match="inside"):
            await db.execute(ADD, ["would wait for ever"])
    assert await texts(db) == ["kept"]


async def test_concurrent_transactions_lose_no_update(db):
    async def add():
        async with db.transaction() as tx:
            await tx.execute(ADD, [str(len(await texts(tx)))])

    await asyncio.gather(*(add() for _ in range(20)))
    assert await texts(db) == [str(n) for n in range(20)]


async def test_rules_hold_inside_a_transaction(tmp_path):
    rules = [{"tool": "db.execute", "when": "args.sql.startsWith('DROP')", "then": "deny"}]
    async with ferrule.Runtime(project=tmp_path, policy=rules) as runtime:
        with pytest.raises(Denied):
            async with runtime.kernel.container.get("db").transaction() as tx:
                await tx.execute("DROP TABLE notes")


class Writer(Agent):
    def __init__(self, db):
        super().__init__()
        self.db = db

    @tool(approval=True)
    async def sign(self) -> None:
        pass

    async def plain(self) -> None:
        async with self.db.transaction() as tx:
            await tx.execute(ADD, ["plain"])

    @tool(effect="flow")
    async def write(self, pause: str) -> None:
        async with self.db.transaction() as tx:
            await tx.execute(ADD, ["one"])
            if pause == "inside":
                await self.sign()
            await tx.execute(ADD, ["two"])
        if pause == "after":
            await self.sign()
        await self.plain()


async def paused(runtime, db, pause):
    with pytest.raises(Waiting) as waiting:
        await ferrule.run(Writer(db).write, pause, run_id="r", wait=False)
    await runtime.approve(waiting.value.approvals[0].id)


@pytest.mark.parametrize(("pause", "meanwhile"), [("inside", []), ("after", ["one", "two"])])
async def test_a_resumed_flow_commits_its_transaction_whole_and_once(db, runtime, pause, meanwhile):
    await paused(runtime, db, pause)
    assert await texts(db) == meanwhile
    await ferrule.run(Writer(db).write, pause, run_id="r")
    assert await texts(db) == ["one", "two", "plain"]


async def test_a_resumed_transaction_is_rolled_back_if_its_data_has_changed(db, runtime):
    await paused(runtime, db, "inside")
    await db.execute(ADD, ["other"])
    with pytest.raises(Conflict, match="changed"):
        await ferrule.run(Writer(db).write, "inside", run_id="r")
    assert await texts(db) == ["other"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_migrations_apply_once_in_number_order_however_they_were_saved(runtime, tmp_path, encoding):
    folder = write(tmp_path / "domains/d/migrations/2_notes.sql", TABLE).parent
    script = """-- a comment; with a semicolon
        BEGIN TRANSACTION;
        CREATE TRIGGER t AFTER INSERT ON notes BEGIN SELECT 1; END;
        INSERT INTO notes (text) VALUES ('café; $1');
        COMMIT"""
    (folder / "10_rows.sql").write_text(script, encoding=encoding, newline="\r\n")
    for _ in range(2):
        async with Kernel() as kernel:
            assert await texts(kernel.container.get("db")) == ["café; $1"]


async def test_a_failed_migration_is_named_and_leaves_nothing_behind(runtime, tmp_path):
    path = write(tmp_path / "domains/d/migrations/1_notes.sql", TABLE + "NONSENSE;")
    async with Kernel() as kernel:
        with pytest.raises(ToolNotFoundError, match=r"1_notes\.sql was not applied"):
            kernel.container.get("db")
    path.write_text(TABLE)
    async with Kernel() as kernel:
        assert await texts(kernel.container.get("db")) == []


async def test_a_migration_stays_whole_with_comments_around_its_own_transaction(runtime, tmp_path):
    script = f"/* Notes. */ BEGIN /* all */; {TABLE} /* done */ COMMIT;"
    path = write(tmp_path / "domains/d/migrations/1_notes.sql", f"{TABLE} /* done */ COMMIT; NONSENSE;")
    async with Kernel() as kernel:
        with pytest.raises(ToolNotFoundError, match="NONSENSE"):
            kernel.container.get("db")
    path.write_text(script)
    async with Kernel() as kernel:
        assert await texts(kernel.container.get("db")) == []


async def test_a_migration_with_its_suffix_in_capitals_is_applied(kernel, tmp_path):
    write(tmp_path / "domains/d/migrations/1_NOTES.SQL", TABLE)
    await kernel.boot()
    assert await texts(kernel.container.get("db")) == []


async def test_a_migration_with_a_nul_character_is_named(kernel, tmp_path):
    write(tmp_path / "domains/d/migrations/1_notes.sql", TABLE + "SELECT 'a\0b';")
    await kernel.boot()
    with pytest.raises(ToolNotFoundError, match=r"1_notes\.sql was not applied"):
        kernel.container.get("db")


async def test_parked_migrations_are_not_applied(kernel, tmp_path):
    write(tmp_path / "domains/_old/migrations/1_notes.sql", TABLE)
    write(tmp_path / "domains/d/migrations/_2_draft.sql", "CREATE TABLE draft (a);")
    await kernel.boot()
    assert await kernel.container.get("db").describe_schema() == {}


async def test_the_environment_moves_the_database_and_switches_migrations_off(kernel, tmp_path, monkeypatch):
    write(tmp_path / "domains/d/migrations/1_notes.sql", TABLE)
    monkeypatch.setenv("SQLITE_DB_PATH", "data/own.db")
    monkeypatch.setenv("DB_AUTO_MIGRATE", "false")
    await kernel.boot()
    assert await kernel.container.get("db").describe_schema() == {}
    assert (tmp_path / "data/own.db").exists()
