import asyncio
import sys
import time

import pytest

from ferrule import MCPManager, OutcomeUnknown, TimedOut, Unavailable
from ferrule.mcp import connection as connecting
from ferrule.mcp.connection import Connection
from ferrule.mcp.servers import Server, Stdio
from tests.support.mcp_mocks import SDK_SCRIPT
from tests.support.waiting import until

everywhere = pytest.mark.parametrize("over", ["stdio", "http", "sse"])


@everywhere
async def test_one_connection_serves_every_call(mocks, over):
    server = await mocks.connect(over=over)
    assert await asyncio.gather(*(server.echo(str(n)) for n in range(10))) == list("0123456789")
    assert len(mocks.sent("initialize")) == 1


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_each_revision_with_a_handshake_is_spoken(mocks, revision):
    server = await mocks.connect(f"revision={revision}")
    assert (await server.echo("hi"), server._connection.protocol_version) == ("hi", revision)


async def test_the_newest_revision_has_tools_resources_prompts_and_list_changes(mocks):
    notes = mocks.keep(await MCPManager.create_stdio_server("notes", sys.executable, [SDK_SCRIPT]))
    assert notes._connection.protocol_version == "2026-07-28"
    assert await notes.greet("Ada") == "Hello, Ada"
    listed = await notes.list_resources()
    assert [each.get("uri") or each["uriTemplate"] for each in listed] == ["note://first", "scan://{name}"]
    assert await notes.read_resource("note://first") == "the first note"
    assert (await notes.read_resource("scan://abc")).media[0].data == b"abc"
    assert [each["name"] for each in await notes.list_prompts()] == ["review"]
    assert await notes.get_prompt("review", {"topic": "x"}) == [{"role": "user", "content": "Review x."}]
    await notes.grow()
    await until(lambda: hasattr(notes, "sprout"))
    assert await notes.sprout() == "sprouted"


async def test_a_server_that_exits_at_an_unknown_first_request_is_greeted_the_old_way(mocks):
    assert await (await mocks.connect("touchy")).echo("hi") == "hi"


async def test_r02_a_paged_tool_list_is_read_to_its_end(mocks):
    server = await mocks.connect("paged")
    assert list(server.__ferrule_operations__()) == ["echo", "get_sum", "reply", "arguments", "process"]
    assert (await server.process())["pid"] > 0
    cursors = [each.get("params", {}).get("cursor") for each in mocks.sent("tools/list")]
    assert cursors == [None, " 2 +/=é", " 4 +/=é"]


async def test_r03_a_forgotten_session_is_replaced_and_the_refused_call_sent_again(mocks):
    server = await mocks.connect(over="http")
    await server.echo("one")
    mocks.post("/forget")
    assert await server.echo("two") == "two"
    assert [each["session"] for each in mocks.sent("initialize")] == [None, None]
    first, refused, resent = (each["session"] for each in mocks.called("echo"))
    assert first == refused != resent


async def test_r03_a_second_404_is_one_error(mocks, runtime):
    server = await mocks.connect(over="http")
    mocks.post("/status/404")
    with pytest.raises(Unavailable, match=r"mock.*404"):
        await server.echo("hi")
    assert (len(mocks.called("echo")), await runtime.approvals()) == (2, [])


@everywhere
async def test_r04_a_server_that_dies_fails_every_pending_call_and_none_is_resent(mocks, runtime, over):
    server = await mocks.connect(over=over, trusted=True, tool_call_timeout=600)
    pending = [asyncio.create_task(call()) for call in (server.hang, server.peek)]
    await until(lambda: len(mocks.sent("tools/call")) == 2)
    errors = await asyncio.gather(*pending, server.exit(), return_exceptions=True)
    assert [isinstance(each, OutcomeUnknown) for each in errors] == [True, False, True]
    assert isinstance(errors[1], Unavailable)
    assert all("lost the connection to MCP server mock" in str(each) for each in errors)
    assert {each.tool for each in await runtime.approvals()} == {"mock.hang", "mock.exit"}
    if over == "stdio":
        assert "status 3" in str(errors[2]) and "out of cheese" in str(errors[2])
    else:
        mocks.restart()
    assert await server.echo("back") == "back"
    assert [len(mocks.called(name)) for name in ("hang", "peek", "exit")] == [1, 1, 1]


@pytest.mark.parametrize("over", ["http", "sse"])
async def test_a_call_to_a_server_that_is_down_was_not_sent(mocks, runtime, over):
    server = await mocks.connect(over=over)
    mocks.stop()
    await until(lambda: over == "http" or not server._connection.connected)
    with pytest.raises(Unavailable, match="could not be reached"):
        await server.echo("hi")
    assert await runtime.approvals() == []


@pytest.mark.parametrize(
    ("status", "error"),
    [(403, Unavailable), (429, Unavailable), (500, OutcomeUnknown), (504, OutcomeUnknown)],
)
async def test_an_http_error_leaves_doubt_only_if_the_call_may_have_run(mocks, status, error):
    server = await mocks.connect(over="http")
    mocks.post(f"/status/{status}")
    with pytest.raises(error, match=str(status)):
        await server.echo("hi")
    assert len(mocks.called("echo")) == 1


@everywhere
async def test_a_timeout_is_an_unknown_outcome_unless_the_call_is_safe_to_repeat(mocks, over):
    server = await mocks.connect(over=over, trusted=True, tool_call_timeout=0.2)
    with pytest.raises(OutcomeUnknown, match=r"no answer from MCP server mock in 0\.2 s"):
        await server.hang()
    with pytest.raises(TimedOut):
        await server.peek()
    await until(lambda: len(mocks.sent("notifications/cancelled")) == 2)


@everywhere
async def test_cancelling_a_call_tells_the_server(mocks, runtime, over):
    server = await mocks.connect(over=over)
    call = asyncio.create_task(server.hang())
    (request,) = await until(lambda: mocks.called("hang"))
    call.cancel()
    await asyncio.wait([call])
    (notice,) = await until(lambda: mocks.sent("notifications/cancelled"))
    assert notice["params"]["requestId"] == request["id"]
    assert [each.kind for each in await runtime.approvals()] == ["unknown"]
    assert await server.echo("still here") == "still here"


async def test_a_call_that_is_cancelled_while_reconnecting_leaves_no_doubt(mocks, runtime, tmp_path):
    script = 'if [ -e started ]; then touch again; exec cat >/dev/null; fi; touch started; exec "$@"'
    args = ["-c", script, "sh", sys.executable, *mocks.args()]
    server = mocks.keep(await MCPManager.create_stdio_server("mock", "sh", args, cwd=tmp_path))
    await server._connection.disconnect()
    call = asyncio.create_task(server.echo("hi"))
    await until((tmp_path / "again").exists)
    call.cancel()
    await asyncio.wait([call])
    assert await runtime.approvals() == []


@everywhere
async def test_progress_and_list_changes_arrive(mocks, over):
    updates = []
    server = await mocks.connect(over=over, on_progress=updates.append)
    await server.progress()
    await until(lambda: len(updates) == 2)
    assert updates[1] == {"tool": "mock.progress", "progress": 2, "total": 2, "message": None}
    await server.grow()
    await until(lambda: hasattr(server, "sprout"))
    assert await server.sprout(depth=2) == '{"depth": 2}'


async def test_a_failing_server_is_not_started_again_until_its_back_off_is_over(tmp_path, monkeypatch):
    monkeypatch.setattr(connecting, "FIRST_DELAY_S", 3600)
    monkeypatch.setattr(connecting, "MAX_DELAY_S", 3600)
    starts = tmp_path / "starts"
    connection = Connection(Server("bad", Stdio("sh", ["-c", f"echo >> {starts}; exit 1"])))
    counts = []
    for _ in range(3):
        with pytest.raises(Unavailable, match="status 1"):
            await connection.open()
        counts.append(starts.stat().st_size)
    assert counts[0] == counts[2]
    connection._retry_at = time.monotonic()
    with pytest.raises(Unavailable):
        await connection.open()
    assert starts.stat().st_size > counts[0]


async def test_a_dead_server_delays_no_other(mocks):
    dead = asyncio.create_task(mocks.connect("mute", connect_timeout=600))
    await until(lambda: mocks.sent("server/discover"))
    others = await asyncio.gather(*(mocks.connect() for _ in range(3)))
    assert ([await each.echo("hi") for each in others], dead.done()) == (["hi"] * 3, False)
    dead.cancel()
    await asyncio.wait([dead])


async def test_a_closed_connection_stays_closed(mocks):
    server = await mocks.connect()
    await server.close()
    with pytest.raises(Unavailable, match="has been closed"):
        await server.echo("hi")


@pytest.mark.slow
async def test_a_url_with_no_type_is_tried_with_both_transports(mocks):
    origin = mocks.serve()
    for path, wrong in (("/events", "http"), ("/moved/sse", "sse")):
        assert await mocks.keep(await MCPManager.create_url_server("mock", origin + path)).echo("hi") == "hi"
        with pytest.raises(Unavailable, match="HTTP 404"):
            await MCPManager.create_url_server("mock", origin + path, transport=wrong)
    with pytest.raises(Unavailable, match=r"HTTP 404.*try the type sse"):
        await MCPManager.create_url_server("mock", origin + "/nothing")


@pytest.mark.slow
@pytest.mark.parametrize("cursor", ["cursor=", "cursor=next"])
async def test_a_cursor_may_be_empty_or_repeat_but_a_circle_ends_the_list(mocks, cursor):
    assert dir(await mocks.connect(cursor)) == ["close", "t1", "t2", "t3"]
    assert dir(await mocks.connect(cursor, "circle")) == ["close", "t0"]


@pytest.mark.slow
async def test_a_result_of_an_unknown_type_is_not_taken_for_success(mocks):
    with pytest.raises(OutcomeUnknown, match="unknown type 'later'"):
        await (await mocks.connect()).reply({"resultType": "later", "content": []})
