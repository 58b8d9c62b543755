import asyncio
import json
import re
import signal
from dataclasses import replace
from pathlib import Path

import pytest

import ferrule
from ferrule import InvalidCall, NotFound, ToolFailed, Waiting
from ferrule.catalog.schema_signature import SchemaSignature
from ferrule.core.operation import Operation
from ferrule.sandbox import jail_status
from ferrule.server.mcp.content import tool_result
from tests.support.serving import ServerProcess, http_client, serving
from tests.support.shop import access_for, ledger, make_project
from tests.support.waiting import until

LIVEMCP = Path(__file__).parents[4] / "shared/data/livemcp/tools.jsonl"
TWO_REFUNDS = """
import random
luck = random.random()
first = await tools.shop.refund(amount=5)
second = await tools.shop.refund(amount=80)
return [first, second]
"""


@pytest.fixture(params=["cpython", pytest.param("monty", marks=pytest.mark.slow)])
def project(request, tmp_path):
    if request.param == "cpython" and not jail_status().available:
        pytest.skip(jail_status().detail)
    return make_project(tmp_path, f'[sandbox]\nexecutor = "{request.param}"\ntimeout_s = 20')


@pytest.fixture
async def runtime(project):
    async with ferrule.Runtime(project=project) as opened:
        yield opened


@pytest.fixture
async def client(runtime):
    return await access_for(runtime, mode="code")


async def execute(access, code, **how):
    return await access.call("execute", {"code": code}, **how)


async def test_search_and_describe_lead_to_a_call_that_works(client):
    assert [each.name for each in await client.operations()] == ["search", "describe", "execute"]
    assert "shop (6)" in await client.call("search")
    line = (await client.call("search", {"query": "look up an order"})).splitlines()[0]
    assert line == "await tools.shop.order(order_id: str)  # Look an order up."
    for name in (line, "shop.order", "tools.shop.order", "order"):
        page = await client.call("describe", {"names": [name]})
        assert "order_id: Such as A-1." in page and "class Order(TypedDict)" in page and "card" not in page
    assert line in await client.call("describe", {"names": "shop"})
    with pytest.raises(NotFound, match="did you mean order"):
        await client.call("describe", {"names": ["shop.ordr"]})
    code = 'print("hi")\nreturn await asyncio.gather(tools.shop.order("A"), tools.shop.order(order_id="B"))'
    done = await execute(client, code)
    assert (done.output, done.result) == ("hi", [{"id": each, "total": "12.50"} for each in "AB"])


async def test_an_approval_inside_gives_ids_and_the_repeat_repeats_no_effect(runtime, client, project):
    for _ in range(2):
        with pytest.raises(Waiting) as waiting:
            await execute(client, TWO_REFUNDS)
    (asked,) = await runtime.approvals()
    assert (waiting.value.approvals[0].id, asked.tool, ledger(project)) == (
        asked.id,
        "shop.refund",
        ["refunded 5"],
    )
    await runtime.approve(asked.id)
    assert (await execute(client, TWO_REFUNDS)).result == ledger(project) == ["refunded 5", "refunded 80"]


async def test_a_failure_names_the_calls_that_took_effect(client):
    with pytest.raises(ToolFailed, match=r"(?s)no such order.*do not repeat them: shop.refund"):
        await execute(client, 'await tools.shop.refund(1)\nawait tools.shop.order("lost")')
    with pytest.raises(ToolFailed, match="amount must be"):
        await execute(client, 'await tools.shop.refund("eighty")')
    with pytest.raises(ToolFailed, match="SyntaxError"):
        await execute(client, "def (")
    with pytest.raises(InvalidCall, match=r"100,?000"):
        await execute(client, "#" * 100_001)


async def test_a_result_too_long_for_a_model_is_cut_and_says_so(client):
    done = await execute(client, "return [Decimal(n) for n in range(20_000)]")
    assert len(done.result) < 51_000 and done.result.startswith('["0","1"') and "Return less" in done.output


async def test_an_image_that_is_returned_reaches_an_mcp_client_as_one(runtime, client):
    done = await execute(client, 'return {"seen": await tools.shop.photo()}')
    said, image = tool_result(runtime.journal, done)["content"]
    assert json.loads(said["text"])["result"]["seen"].startswith("<Image") and image["type"] == "image"


async def test_code_has_only_what_its_token_has(runtime, project):
    narrow = await access_for(runtime, mode="code", scopes=["shop.order", "shop.safe"])
    assert "refund" not in await narrow.call("search", {"query": "refund money"})
    with pytest.raises(NotFound):
        await narrow.call("describe", {"names": ["shop.refund"]})
    for code in (
        "await tools.shop.refund(1)",
        "(await tools.shop.safe()).empty()",
        "tools.shop._ferrule_for_call",
    ):
        with pytest.raises(ToolFailed, match="AttributeError"):
            await execute(narrow, code)
    admin = runtime.access(
        replace((await access_for(runtime, scopes=["tools", "admin"])).principal, mode="code")
    )
    assert "admin" not in await admin.call("search")
    assert "shop" not in await (await access_for(runtime, "mcp-agent", mode="code")).call("search")
    assert ledger(project) == []


async def test_policy_sees_the_caller_of_each_inner_call(tmp_path):
    rule = {"tool": "shop.refund", "when": "caller.companion == 'ada' && args.amount > 1", "then": "deny"}
    async with ferrule.Runtime(project=make_project(tmp_path), policy=[rule]) as runtime:
        await runtime.admin("companions.create", name="ada")
        with pytest.raises(ToolFailed, match="denied"):
            await execute(
                await access_for(runtime, mode="code", companion="ada"), "await tools.shop.refund(2)"
            )
        await execute(await access_for(runtime, mode="code"), "await tools.shop.refund(3)")
    assert ledger(tmp_path) == ["refunded 3"]


async def test_revoking_a_token_stops_code_that_is_running(runtime, client, project):
    (project / "hold").touch()
    running = asyncio.create_task(execute(client, "await tools.shop.pause()\nawait tools.shop.refund(1)"))
    await until((project / "paused").exists)
    await runtime.admin("tokens.revoke", id=client.principal.token)
    (project / "hold").unlink()
    with pytest.raises(ToolFailed, match="revoked"):
        await running
    assert ledger(project) == []


async def test_each_call_of_a_served_flow_has_an_agent_of_its_own(client):
    assert (await execute(client, "return [await tools.shop.visit(), await tools.shop.visit()]")).result == [
        1,
        1,
    ]


@pytest.mark.slow
@pytest.mark.skipif(not LIVEMCP.exists(), reason="the livemcp data is not beside the repository")
def test_527_real_tools_are_listed_in_under_4_kb_and_each_can_be_called(project):
    tools = [json.loads(line) for line in LIVEMCP.read_text().splitlines()]

    async def handler(**_):
        return ferrule.current_call().name

    with serving(project) as server:
        catalog = server.run(server.runtime.load())
        others = {f"tools.{each.name}" for each in catalog}
        for each in tools:
            about = {"description": each["description"] or "", "server": each["server"], "handler": handler}
            signature = SchemaSignature({**each["inputSchema"], "required": []})
            catalog.add(Operation(name=f"{each['server']}.{each['name']}", signature=signature, **about))
        http = server.http(server.token(mode="code"))
        accept = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-06-18"}
        listing = http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=accept)
        assert b'"execute"' in listing.content and len(listing.content) < 4000
        assert len(http.get("/v1/tools").content) < 4000

        def call(name, **arguments):
            return http.post(f"/v1/tools/{name}", json=arguments).raise_for_status().json()["result"]

        groups = re.findall(r"(\w+) \(\d+\)", call("search"))
        paths = [
            path
            for each in groups
            for path in re.findall(r"^await (\S+?)\(", call("describe", names=each), re.M)
        ]
        paths = [path for path in paths if path not in others]
        for start in range(0, len(paths), 5):
            assert call("describe", names=paths[start : start + 5]).count("async def tools.") == len(
                paths[start : start + 5]
            )
        called = call("execute", code=f"return [{', '.join(f'await {path}()' for path in paths)}]")["result"]
        assert sorted(called) == sorted(f"{each['server']}.{each['name']}" for each in tools)


@pytest.mark.slow
async def test_code_that_waits_outlives_kill_9(project):
    def post(server):
        with http_client(server.url, token) as http:
            return http.post("/v1/tools/execute", json={"code": TWO_REFUNDS})

    with ServerProcess(project) as server:
        token = server.token("--mode", "code")
        assert post(server).status_code == 202
        server.stop(signal.SIGKILL)
    with ServerProcess(project) as server:
        server.command("approve", server.command("approvals")[0]["id"])
        await until(lambda: len(ledger(project)) == 2)
        assert post(server).json()["result"]["result"] == ledger(project) == ["refunded 5", "refunded 80"]


@pytest.mark.parametrize(
    ("name", "arguments", "limit"),
    [
        ("execute", lambda n: {"code": "pass #".ljust(n, "x")}, 100_000),
        ("search", lambda n: {"query": "refund".ljust(n)}, 2000),
        ("search", lambda n: {"limit": n}, 50),
        ("describe", lambda n: {"names": ["shop"] * n}, 20),
    ],
    ids=["code", "query", "matches", "names"],
)
@pytest.mark.parametrize("project", ["cpython"], indirect=True)
async def test_each_argument_is_taken_up_to_its_limit(client, name, arguments, limit):
    assert await client.call(name, arguments(limit))
    with pytest.raises(InvalidCall, match=str(limit)):
        await client.call(name, arguments(limit + 1))
