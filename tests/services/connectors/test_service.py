import pytest

import ferrule
from ferrule.core.errors import (
    ConfigError,
    Conflict,
    Denied,
    InvalidCall,
    NotFound,
    OutcomeUnknown,
    ToolFailed,
    Unavailable,
)
from ferrule.gate.inbox import Waiting
from tests.support.commands import Commands
from tests.support.sites import HANG_UP, Answer, redirect

SHOP = """
id: shop
base_url: https://shop.test/v1
auth: {scheme: header, name: X-Key}
operations:
  order:
    description: Look up a customer's purchase.
    path: /orders/{id}
    params: {id: string, note: string}
  refund:
    method: POST
    path: /refunds
    params:
      amount: {type: number, required: true}
      note: string
  charge: {method: POST, path: /charges, idempotency_header: Idempotency-Key}
  drop: {method: DELETE, path: /orders}
"""


async def shop(platform, site, policy=(), **more):
    ctx = await platform.open(services={"http": {"allow": [site.host]}}, policy=policy)
    await platform.runtime.admin("connectors.add", document=SHOP, base_url=site.url, **more)
    await platform.runtime.admin("credentials.set", name="shop", value="the-secret")
    site.routes["*"] = lambda seen: {"key": seen.headers["X-Key"]}
    return ctx


async def test_operations_join_the_tenants_catalog_with_their_effects(runtime, connect):
    await connect(document=SHOP)
    listed = {each.name: each for each in await runtime.admin("tools.list") if ".shop." in each.name}
    assert [(name, each.effect, each.destructive) for name, each in listed.items()] == [
        ("connector.shop.order", "read", False),
        ("connector.shop.refund", "once", False),
        ("connector.shop.charge", "idempotent", False),
        ("connector.shop.drop", "once", True),
    ]
    assert listed["connector.shop.refund"].input_schema["required"] == ["amount"]
    assert (await runtime.call("connectors.list", {"connector_id": "shop"}))[0].params["required"] == ["id"]
    assert await runtime.call("connectors.list", tenant="acme") == []
    with pytest.raises(NotFound):
        await runtime.call("connector.shop.order", {"id": "1"}, tenant="acme")
    with pytest.raises(Conflict, match="--replace"):
        await connect(document=SHOP)
    await runtime.admin("connectors.remove", id="shop")
    assert not [each for each in await runtime.admin("tools.list") if ".shop." in each.name]


async def test_a_binding_reaches_the_same_operations_under_the_same_policy(platform, site):
    rule = {"tool": "connector.shop.refund", "when": "args.amount > 50", "then": "deny"}
    call = (await shop(platform, site, [rule])).tools.connectors.call
    assert (await call("shop", "refund", {"amount": 5})).data == {"key": "*" * 10}
    assert "was denied" in (await call("shop", "refund", {"amount": 51})).error
    assert [(each.json, each.headers["X-Key"]) for each in site.seen] == [({"amount": 5}, "the-secret")]


@pytest.mark.slow
async def test_a_tier_needs_its_name_and_its_scope(platform, site):
    call = (await shop(platform, site, tier="licensed")).tools.connectors.call
    assert 'tier="licensed"' in (await call("shop", "drop")).error
    assert "connectors:licensed" in (await call("shop", "drop", tier="licensed")).error
    narrow = await platform.context(scopes=["connectors.call", "connector.*.order", "connectors:licensed"])
    assert (
        "not among the tools" in (await narrow.tools.connectors.call("shop", "drop", tier="licensed")).error
    )
    assert site.seen == []
    assert (await narrow.tools.connectors.call("shop", "order", {"id": "1"}, tier="licensed")).success


async def test_a_path_parameter_stays_text(connect, site):
    call, site.routes["*"] = await connect(document=SHOP), {}
    await call("order", id="a/b?c=d#e%2F é", note="x&y=z")
    assert site.seen[0].target == "/api/orders/a%2Fb%3Fc%3Dd%23e%252F%20%C3%A9?note=x%26y%3Dz"
    for id in ("", ".", "..", "../admin", "a\\.."):
        with pytest.raises(InvalidCall, match="another resource"):
            await call("order", id=id)
    assert len(site.seen) == 1


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({}, "amount"),
        ({"amount": "eighty"}, "number"),
        ({"amount": 1, "notes": ""}, "did you mean note"),
        ({"amount": 1, "note": "é" * 131_072}, "256 KiB"),
    ],
)
async def test_params_are_checked_before_anything_is_sent(connect, site, params, problem):
    with pytest.raises(InvalidCall, match=problem):
        await (await connect(document=SHOP))("refund", **params)
    assert site.connections == 0


@pytest.mark.parametrize(
    ("answer", "of_write", "of_read"),
    [
        (Answer({"error": "no"}, 422), ToolFailed, ToolFailed),
        (Answer("", 429, {"Retry-After": "1"}), Unavailable, Unavailable),
        (Answer("", 403, {"X-RateLimit-Remaining": "0"}), Unavailable, Unavailable),
        (Answer({"message": "You have exceeded a secondary rate limit"}, 403), Unavailable, Unavailable),
        (Answer({"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}, 403), Unavailable, Unavailable),
        (Answer("Not yours", 403, {"X-RateLimit-Remaining": "9"}), ToolFailed, ToolFailed),
        (Answer("", 502, {"X-RateLimit-Remaining": "0"}), OutcomeUnknown, ToolFailed),
        (Answer("", 502), OutcomeUnknown, ToolFailed),
        (HANG_UP, OutcomeUnknown, ToolFailed),
    ],
)
async def test_a_failure_is_classed_truly_and_never_retried(
    runtime, connect, site, answer, of_write, of_read
):
    call, site.routes["*"] = await connect(document=SHOP), answer
    with pytest.raises(of_write):
        await runtime.call("connectors.call", {"connector_id": "shop", "operation": "drop"})
    with pytest.raises(of_read):
        await call("order", id="1")
    assert len(site.seen) == 2
    assert [each.tool for each in await runtime.approvals()] == ["connector.shop.drop"] * (
        of_write is OutcomeUnknown
    )


async def test_an_idempotent_operation_sends_the_calls_key(connect, site):
    call, site.routes["*"] = await connect(document=SHOP), Answer("", 204)
    assert [await call("charge"), await call("charge")] == [None, None]
    assert len({each.headers["Idempotency-Key"] for each in site.seen}) == 2


async def test_adding_a_connector_opens_neither_a_private_address_nor_other_hosts(
    runtime, connect, site, other, names
):
    names["shop.test"], site.routes["*"] = ["127.0.0.1"], redirect(f"http://else.test:{site.port}")
    with pytest.raises(Denied, match=r"else\.test:\d+ is not on the allow-list"):
        await (await connect(document=SHOP))("order", id="1")
    await runtime.admin(
        "connectors.add", document=SHOP, base_url=f"http://shop.test:{other.port}", replace=True
    )
    with pytest.raises(Denied, match="private address"):
        await runtime.call("connector.shop.drop")
    assert other.connections == 0


async def test_a_missing_credential_is_named(runtime, site):
    assert not (await runtime.admin("connectors.add", document=SHOP, base_url=site.url)).ready
    with pytest.raises(ConfigError, match="ferrule credentials set shop"):
        await runtime.call("connector.shop.drop")


async def test_an_approved_call_is_resumed_by_another_runtime(connect, site, tmp_path):
    await connect(document=SHOP)
    site.routes["*"] = {"ok": 1}
    options = {"project": tmp_path, "services": {"http": {"allow": [site.host]}}}
    async with ferrule.Runtime(policy=[{"tool": "connector.*", "then": "ask"}], **options) as first:
        with pytest.raises(Waiting) as waiting:
            await first.call("connector.shop.drop", wait=False)
        await first.approve(waiting.value.approvals[0].id)
    async with ferrule.Runtime(**options) as second:
        assert await second.resume(waiting.value.run_id) == {"ok": 1}
    assert len(site.seen) == 1


@pytest.mark.slow
async def test_repeating_a_call_picks_up_its_approval_and_then_its_resolution(platform, site):
    await shop(platform, site, [{"tool": "connector.*", "then": "ask"}])
    runtime, site.routes["*"] = platform.runtime, HANG_UP

    def drop():
        return runtime.call("connectors.call", {"connector_id": "shop", "operation": "drop"}, wait=False)

    with pytest.raises(Waiting) as waiting:
        await drop()
    await runtime.approve(waiting.value.approvals[0].id)
    for _ in range(2):
        with pytest.raises(OutcomeUnknown):
            await drop()
    await runtime.resolve((await runtime.approvals())[0].id, "done", {"dropped": 1})
    assert await drop() == {"dropped": 1}
    assert len(site.seen) == 1


@pytest.mark.slow
def test_the_commands_add_list_search_call_and_remove(tmp_path, site):
    command, site.routes["/orders/7"] = Commands(tmp_path), {"id": 7}
    (tmp_path / "shop.yaml").write_text(SHOP)
    (tmp_path / "ferrule.toml").write_text(f'[services.http]\nallow = ["{site.host}"]')
    assert "credentials set shop" in command("connectors", "add", "shop.yaml", "--base-url", site.url).out
    assert "shop (missing)" in command("connectors", "list").out
    command("credentials", "set", "shop", stdin="the-secret\n")
    assert command.json("tools", "customer's purchase")[0]["name"] == "connector.shop.order"
    assert command.json("call", "connector.shop.order", "--args", '{"id": "7"}')["data"] == {"id": 7}
    assert command.json("connectors", "remove", "shop")["id"] == "shop"


async def test_a_spent_rate_limit_says_when_it_ends(connect, site):
    site.routes["*"] = Answer("", 429, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1800000000"})
    with pytest.raises(Unavailable, match="X-RateLimit-Reset: 1800000000"):
        await (await connect(source="clickup"))("list_comments", task_id="a", start=5, start_id="9")


async def test_an_outage_reported_inside_a_200_is_unavailable(connect, site):
    site.routes["*"] = Answer({"ok": False, "error": "service_unavailable"})
    with pytest.raises(Unavailable, match="service_unavailable"):
        await (await connect(source="slack"))("post_message", channel="C1", text="Hello")


@pytest.mark.parametrize("source", ["a" * 5000, "a" * 5000 + ".yaml", "~nobody-here/a.yaml"], ids=len)
async def test_a_source_that_cannot_be_a_file_is_refused_plainly(runtime, source):
    with pytest.raises(ConfigError):
        await runtime.admin("connectors.add", source=source)
