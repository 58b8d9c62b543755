import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ferrule import FakeLLMClient, LLMResponse
from ferrule.server.mcp import protocol
from tests.support.mcp_front import STATELESS, Wire, text_of
from tests.support.serving import serving

PROGRESS = {"progressToken": "p"}


def test_annotations_follow_the_effect_class(connect, revision):
    tools = connect(revision).tools()
    hints = {
        name: list(tools[f"desk_{name}"]["annotations"].values()) for name in ("echo", "label", "refund")
    }
    assert list(tools["desk_echo"]["annotations"]) == ["readOnlyHint", "idempotentHint", "destructiveHint"]
    assert hints == {
        "echo": [True, True, False],
        "label": [False, True, False],
        "refund": [False, False, True],
    }


@pytest.mark.parametrize("name", ["desk_echo", "desk.echo", "novaos.desk.echo"])
def test_a_tool_answers_to_its_listed_name_its_own_and_an_alias(connect, name):
    assert text_of(connect().call(name, {"text": "é\u2028"})) == "é\u2028"


def test_a_record_is_structured_and_keeps_the_digits_it_was_sent(connect):
    body = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"desk_refund","arguments":%s}}'
    reply = connect().http.post("/mcp", content=body % '{"order":"digits","amount":1.000000000000000000001}')
    assert reply.json()["result"]["structuredContent"] == {
        "order": "digits",
        "amount": "1.000000000000000000001",
    }


def test_bad_arguments_are_a_result_the_model_can_mend_and_a_bad_name_is_an_error(connect, revision):
    client = connect(revision)
    result = client.call("desk_refund", {"order": "bad", "amount": "eighty"})
    assert result["isError"] and "amount" in text_of(result)
    error = client.send("tools/call", {"name": "desk_eco"})["error"]
    assert error["code"] == -32602 and "did you mean desk_echo?" in error["message"]


def test_what_a_token_may_not_call_it_cannot_list_or_reach_by_any_name(connect, served, desk):
    connect().tools()
    client = connect(token=served.token(scopes=["desk.echo"]))
    assert list(client.tools()) == ["desk_echo"]
    for name in ("desk_label", "desk.label", "admin.tokens.list"):
        assert (
            client.send("tools/call", {"name": name, "arguments": {"order": "no"}})["error"]["code"] == -32602
        )
    assert client.result("prompts/list")["prompts"] == client.result("resources/list")["resources"] == []
    assert "error" in client.send("resources/read", {"uri": "desk://orders/1"})
    assert not desk.noted("label no")


def test_the_agent_front_offers_only_what_does_work(connect):
    client = connect(path="/mcp-agent")
    assert "agent_run" in (tools := client.tools()) and "desk_echo" not in tools
    assert "served at /mcp" in client.send("tools/call", {"name": "desk.echo"})["error"]["message"]


def test_code_mode_is_chosen_by_the_query_and_a_code_token_cannot_leave_it(connect, served):
    assert set(connect(path="/mcp?mode=code").tools()) == {"search", "describe", "execute"}
    assert len(connect(path="/mcp?mode=tools", token=served.token(mode="code")).tools()) == 3
    assert connect().http.post("/mcp?mode=cod", json={}).status_code == 400


@pytest.mark.parametrize(
    ("revision", "kinds"),
    [
        ("2024-11-05", "text image resource text"),
        ("2025-03-26", "text image audio text"),
        (STATELESS, "text image audio resource_link"),
    ],
)
def test_media_comes_as_blocks_that_the_revision_knows(connect, revision, kinds):
    blocks = connect(revision).call("desk_media")["content"]
    assert [each["type"] for each in blocks] == kinds.split() and blocks[1]["data"] == "iVBORw0K"


def test_what_a_tool_yields_is_progress_and_then_its_result(connect, revision):
    client = connect(revision)
    assert text_of(client.call("desk_count", meta=PROGRESS)) == '["one", "two"]'
    assert [(n["params"]["progress"], n["params"]["message"]) for n in client.notices] == [
        (1, "one"),
        (2, "two"),
    ]


def test_a_client_gets_the_log_levels_that_it_set(connect):
    client, other = connect(), connect()
    client.result("logging/setLevel", {"level": "error"})
    for each, levels in ((client, ["error"]), (other, ["info", "error"])):
        each.call("desk_chatter")
        assert [notice["params"]["level"] for notice in each.notices] == levels


def test_an_idempotency_key_in_the_header_or_in_meta_runs_the_call_once(connect, desk, revision):
    client, arguments, key = connect(revision), {"order": revision, "amount": 5}, {"Idempotency-Key": "k"}
    assert client.call("desk_refund", arguments, headers=key) == client.call(
        "desk_refund", arguments, meta=key
    )
    assert client.call("desk_refund", arguments | {"amount": 6}, meta=key)["isError"]
    differing = client.send("tools/call", {"name": "desk_refund"}, headers=key, meta={"Idempotency-Key": "j"})
    assert "differ" in differing["error"]["message"]
    assert desk.noted(f"refund {revision}") == 1


def test_a_call_that_waits_says_how_to_decide_and_runs_once_when_repeated(connect, served, desk, revision):
    client, arguments = connect(revision), {"order": f"big {revision}", "amount": 80}
    first, again = client.call("desk_refund", arguments), client.call("desk_refund", arguments)
    [approval] = first["_meta"]["ferrule/waiting"]["approvals"]
    assert "structuredContent" not in first  # a client may show its model that, and not the text
    assert first == again and first["isError"] and f"`ferrule approve {approval['id']}`" in text_of(first)
    assert not desk.noted(f"refund big {revision}")
    served.admin("approvals.approve", id=approval["id"])
    assert client.call("desk_refund", arguments)["structuredContent"]["amount"] == "80"
    assert desk.noted(f"refund big {revision}") == 1


def test_a_decision_made_while_the_call_waits_with_progress_lets_it_finish(connect, served, revision):
    params = {"name": "desk_refund", "arguments": {"order": "quick", "amount": 80}}
    with connect(revision).stream("tools/call", params, meta=PROGRESS) as messages:
        id = next(messages)["params"]["message"].split("ferrule approve ")[1].rstrip("`.")
        served.admin("approvals.approve", id=id)
        assert list(messages)[-1]["result"]["structuredContent"]["order"] == "quick"


def test_r21_a_cancelled_call_is_stopped_and_gets_no_reply(connect, desk, revision):
    client, params = connect(revision), {"name": "desk_watch", "arguments": {"name": f"r21-{revision}"}}
    with client.stream("tools/call", params, id=77, meta=PROGRESS) as messages:
        next(messages)
        client.tell(method="notifications/cancelled", params={"requestId": 77})
        assert list(messages) == []
    desk.until_noted(f"stopped r21-{revision}")
    assert text_of(client.call("desk_echo", {"text": "next"})) == "next"


def test_r21_a_cancel_that_is_late_unknown_or_anothers_does_no_harm(connect, desk):
    client, other = connect(), connect()
    other.headers = client.headers
    for id in (78, None, [], {}):
        client.tell(method="notifications/cancelled", params={"requestId": id})
    with client.stream(
        "tools/call", {"name": "desk_watch", "arguments": {"name": "kept"}}, id=78, meta=PROGRESS
    ) as messages:
        next(messages)
        other.tell(method="notifications/cancelled", params={"requestId": 78})
        client.call("desk_echo", {"text": "meanwhile"})
        desk.release("kept")
        assert [text_of(each["result"]) for each in messages] == ["kept"]
    with client.stream(
        "tools/call", {"name": "desk_watch", "arguments": {"name": "race"}}, id=79, meta=PROGRESS
    ) as messages:
        next(messages)
        desk.release("race")
        client.tell(method="notifications/cancelled", params={"requestId": 79})
        assert len(list(messages)) <= 1
    assert text_of(client.call("desk_echo", {"text": "next"})) == "next"


def test_a_stateless_client_cancels_by_hanging_up(connect, desk):
    with connect(STATELESS).stream(
        "tools/call", {"name": "desk_watch", "arguments": {"name": "left"}}, meta=PROGRESS
    ) as messages:
        next(messages)
    desk.until_noted("stopped left")


def test_a_call_whose_line_was_lost_goes_on_and_repeating_it_gets_its_result(connect, desk, served):
    client, params = connect(), {"name": "desk_ship", "arguments": {"name": "parcel"}}
    with client.stream("tools/call", params, meta=PROGRESS) as messages:
        next(messages)
    desk.until(lambda: not served.app._allowance.open)
    desk.release("parcel")
    desk.until_noted("end parcel")
    assert text_of(client.result("tools/call", params)) == "parcel"
    assert desk.noted("start parcel") == 1


def test_r22_blocking_tools_run_side_by_side_and_hold_up_no_ping(connect, desk):
    client = connect()
    with ThreadPoolExecutor(2) as pool:
        calls = [
            pool.submit(client.call, "desk_block", {"name": name}) for name in ("left-hand", "right-hand")
        ]
        try:
            desk.until(lambda: desk.noted("start left-hand") and desk.noted("start right-hand"))
            assert client.result("ping") == {}
        finally:
            desk.release("left-hand")
            desk.release("right-hand")
        assert [text_of(each.result()) for each in calls] == ["left-hand", "right-hand"]


@pytest.mark.slow
def test_an_agents_steps_are_progress(desk):
    model = FakeLLMClient(["print(self.desk.echo('hi'))", LLMResponse(content="It said hi.")])
    with serving(desk.folder, only=("mcp-agent",), model=model) as served:
        client = Wire(served.http(served.token()), path="/mcp-agent")
        result = client.call("agent_run", {"goal": "Echo hi."}, meta=PROGRESS)["structuredContent"]
    assert (result["status"], result["text"]) == ("completed", "It said hi.")
    steps = [each["params"] for each in client.notices]
    assert [each["progress"] for each in steps] == [1, 2, 3] and "desk.echo" in steps[1]["message"]


@pytest.mark.parametrize("written", [b'"caf\xc3\xa9"', b"caf\xc3\xa9"])
def test_a_key_is_the_same_however_its_header_writes_it(connect, desk, written):
    client, arguments = connect(), {"order": f"keyed {len(written)}", "amount": 5}
    client.call("desk_refund", arguments, headers={"Idempotency-Key": written})
    client.call("desk_refund", arguments, meta={"Idempotency-Key": "café"})
    assert desk.noted(f"refund {arguments['order']}") == 1


def test_half_a_surrogate_pair_is_replaced_and_the_rest_is_kept():
    sent = protocol.encode({"caf\udce9": ["a\ud800b", "\U0001f600 \\ud800"]})
    assert json.loads(sent) == {"caf\ufffd": ["a\ufffdb", "\U0001f600 \\ud800"]}
