"""Each limit admits what is at it, and refuses what is just beyond."""

import asyncio
import re

import pytest

import ferrule
from ferrule import ConfigError, InvalidCall, LimitExceeded
from ferrule.runtime import batch, project_file, rows
from ferrule.runtime.delegation import operations as delegation
from ferrule.runtime.project import load_project


class Counter(ferrule.Agent):
    @ferrule.tool(effect="flow")
    async def count(self, text: str = "") -> int:
        return len(text)


def names(count):
    return [f"n{number}" for number in range(count)]


@pytest.mark.parametrize(
    ("operation", "arguments", "limit"),
    [
        ("companions.create", lambda n: {"name": "a" * n}, 64),
        ("companions.create", lambda n: {"name": "ada", "instructions": "a" * n}, 100_000),
        ("sessions.create", lambda n: {"id": "a" * n}, 64),
        ("sessions.create", lambda n: {"knowledge": names(n)}, 1000),
        ("tokens.create", lambda n: {"scopes": names(n)}, 100),
        ("tokens.create", lambda n: {"scopes": ["a." + "a" * (n - 2)]}, 200),
        ("runs.stats", lambda n: {"steps": n}, 1_000_000),
        ("tenants.create", lambda n: {"name": "a" * n}, 200),
    ],
)
async def test_an_admin_operation_names_its_limit(runtime, operation, arguments, limit):
    with pytest.raises(InvalidCall, match=f"{limit}|{limit:,}"):
        await runtime.admin(operation, **arguments(limit + 1))
    await runtime.admin(operation, **arguments(limit))


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("runs.show", {"id": "a", "after": 2**63}),
        ("approvals.approve", {"id": "\ud800"}),
        ("approvals.revoke", {"id": "a\0"}),
        ("connectors.remove", {"id": "\ud800"}),
        ("credentials.set", {"name": "crm", "value": "\udcff"}),
    ],
)
async def test_what_no_database_can_hold_is_a_mistake_in_the_call(runtime, operation, arguments):
    with pytest.raises(InvalidCall):
        await runtime.admin(operation, **arguments)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (lambda n: "id,text\n1," + "a" * (n - 3) + "\n", rows.MAX_ROW_CHARACTERS),
        (lambda n: ",".join(["id", *names(n - 1)]) + "\n1\n", rows.MAX_COLUMNS),
        (lambda n: "id\n" + "a" * n, 200),
        (lambda n: "\n".join(["id", *names(n)]), 3),
    ],
    ids=["row", "columns", "id", "rows"],
)
async def test_a_batch_over_a_limit_runs_nothing(runtime, tmp_path, monkeypatch, content, limit):
    monkeypatch.setattr(batch, "MAX_ROWS", 3)
    (path := tmp_path / "rows.csv").write_text(content(limit + 1))
    with pytest.raises(ConfigError, match=f"{limit:,} "):
        await runtime.run_each(Counter, "count", path)
    assert await runtime.runs() == []
    path.write_text(content(limit))
    assert {row.status for row in await runtime.run_each(Counter, "count", path)} == {"completed"}


@pytest.mark.parametrize("above", ["A title\n", "\n"])
async def test_a_header_is_looked_for_only_near_the_top(runtime, tmp_path, above):
    (path := tmp_path / "rows.csv").write_text(above * rows.MAX_LINES_BEFORE_HEADER + "id\n1\n")
    with pytest.raises(ConfigError, match="first 50 lines"):
        await runtime.run_each(Counter, "count", path)
    path.write_text(path.read_text().removeprefix(above))
    assert (await runtime.run_each(Counter, "count", path)).total == 1


async def test_a_batchs_concurrency_has_a_limit(runtime):
    with pytest.raises(ConfigError, match="1 to 256"):
        await runtime.run_each(Counter, "count", [{"id": 1}], concurrency=257)
    assert (await runtime.run_each(Counter, "count", [{"id": 1}], concurrency=256)).counts["completed"] == 1


def test_settings_may_fill_their_limit(tmp_path):
    (tmp_path / "ferrule.toml").write_text(
        'approval_expires = "36525d"'.ljust(project_file.MAX_SETTINGS_BYTES)
    )
    assert load_project(tmp_path).approval_expires_s == 36_525 * 86_400


async def test_a_chats_id_and_message_have_limits(runtime):
    scripted = ferrule.FakeLLMClient([ferrule.LLMResponse(content="Read.")])
    with pytest.raises(InvalidCall, match="1 to 64"):
        ferrule.Chat(ferrule.InteractiveAgent(scripted), id="a" * 65)
    chat = ferrule.Chat(ferrule.InteractiveAgent(scripted), id="a" * 64)
    with pytest.raises(InvalidCall, match="1,000,000"):
        await chat.send("a" * 1_000_001)
    assert (await chat.send("a" * 1_000_000)).text == "Read."


async def test_a_token_has_only_so_many_goals_at_work(tmp_path, monkeypatch):
    monkeypatch.setattr(delegation, "MAX_AT_WORK", 1)
    asked, released = asyncio.Event(), asyncio.Event()

    class Held(ferrule.FakeLLMClient):
        async def complete(self, *args, **kwargs):
            asked.set()
            await released.wait()
            return await super().complete(*args, **kwargs)

    scripted = Held(respond=lambda _: ferrule.LLMResponse(content="Done."))
    async with ferrule.Runtime(project=tmp_path, model=scripted) as runtime:
        caller = runtime.access(runtime.authenticate((await runtime.admin("tokens.create")).token))
        with pytest.raises(InvalidCall, match=re.compile("100,?000")):
            await caller.call("agent_run", {"goal": "a" * 100_001})
        first = asyncio.create_task(caller.call("agent_run", {"goal": "a" * 100_000}))
        await asyncio.wait_for(asked.wait(), 60)
        with pytest.raises(LimitExceeded, match="1 of this token's tasks"):
            await caller.call("agent_run", {"goal": "Another"})
        released.set()
        assert (await first).text == (await caller.call("agent_run", {"goal": "Another"})).text == "Done."
