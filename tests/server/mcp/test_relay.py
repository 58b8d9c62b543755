import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ferrule.mcp import stdio
from tests.support.mcp_front import STATELESS, text_of

pytestmark = pytest.mark.slow

WHOLE = {
    "content": [
        {"type": "image", "data": "AAEC", "mimeType": "image/png"},
        {"type": "text", "text": "after", "annotations": {"audience": ["user"]}, "_meta": {"a": 1}},
        {"type": "resource_link", "uri": "note://c", "name": "c", "description": "A note."},
    ],
    "structuredContent": {"total": 7, "none": None, "$t": "kept"},
    "_meta": {"trace": "x"},
}


def defining(folder, name, *tools):
    (path := folder / f"{name}.json").write_text(
        json.dumps([{"inputSchema": {"type": "object"}} | each for each in tools])
    )
    return f"tools={path}"


def bare(result):
    result["_meta"].pop("io.modelcontextprotocol/serverInfo", None)
    return {name: value for name, value in result.items() if name != "resultType"}


def test_r16_an_upstream_error_keeps_its_flag_and_text_and_is_recorded_as_failed(connect, upstream, served):
    upstream("mock")
    refusal = {"content": [{"type": "text", "text": "no such order"}], "isError": True}
    assert connect().call("mock_reply", {"result": refusal}) == refusal
    run = served.admin("runs.list")[0]
    assert (run.name, run.status) == ("mock.reply", "failed") and "no such order" in run.error


def test_r17_bad_upstreams_hide_no_healthy_one_and_are_not_tried_at_each_listing(connect, upstream, served):
    upstream("good")
    upstream("dead", args=["-c", "raise SystemExit(3)"])
    upstream("mute", "mute", connect_timeout_s=1)
    client = connect()
    assert "good_echo" in client.tools() and text_of(client.call("good_echo", {"text": "up"})) == "up"
    problems, tried = " ".join(served.admin("mcp.problems")), len(upstream.mocks.ledger.read_text())
    assert "status 3" in problems and "mute" in problems
    assert "good_echo" in client.tools() and len(upstream.mocks.ledger.read_text()) == tried


def test_r17_a_call_does_not_wait_for_another_server_that_has_yet_to_answer(connect, upstream):
    upstream("mute", "mute")
    assert text_of(connect().call("desk_echo", {"text": "now"})) == "now"
    assert not upstream.mocks.ledger.exists()


def test_r18_names_that_would_clash_each_reach_their_own_tool(connect, upstream, tmp_path):
    originals = {"a": "b_c", "a_b": "c", "my-docs": "get-page_text"}
    for server, name in originals.items():
        upstream(server, defining(tmp_path, server, {"name": name, "description": f"of {server}"}))
    client = connect()
    listed = {each["description"]: name for name, each in client.tools().items()}
    for server, name in originals.items():
        client.call(listed[f"of {server}"], {"to": server})
        assert [each["params"]["arguments"] for each in upstream.mocks.called(name)] == [{"to": server}]
    assert listed["of a"] in client.send("tools/call", {"name": "a_b_c"})["error"]["message"]


def test_r21_a_cancellation_reaches_the_upstream(connect, upstream, desk):
    upstream("mock")
    client = connect()
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(
            client.http.post, "/mcp", **client.request("tools/call", {"name": "mock_hang"}, id=9)
        )
        [sent] = desk.until(lambda: upstream.mocks.called("hang"))
        client.tell(method="notifications/cancelled", params={"requestId": 9})
        assert reply.result().text == ""
    [cancelled] = desk.until(lambda: upstream.mocks.sent("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == sent["id"]
    assert text_of(client.call("mock_echo", {"text": "next"})) == "next"


def test_r23_a_definition_and_a_result_are_relayed_whole(connect, upstream, tmp_path, revision):
    definition = {
        "name": "reply",
        "title": "Reply",
        "inputSchema": {"type": "object", "properties": {"result": {"default": None}}},
        "outputSchema": {"type": "object", "required": ["total"]},
        "annotations": {"readOnlyHint": True, "title": "R"},
        "icons": [{"src": "data:image/png;base64,AAEC"}],
        "_meta": {"vendor/x": [1]},
    }
    upstream("mock", defining(tmp_path, "whole", definition))
    client = connect(revision)
    assert client.tools()["mock_reply"] == definition | {"name": "mock_reply"}
    for _ in ("called", "replayed"):
        assert bare(client.call("mock_reply", {"result": WHOLE}, meta={"Idempotency-Key": "k"})) == WHOLE


def test_r24_a_long_line_is_read_whole_and_one_over_the_limit_fails_alone(connect, upstream, monkeypatch):
    upstream("mock", "loud=1700000")
    client = connect()
    assert text_of(client.call("mock_echo", {"text": "語"})) == "語" * 1_700_000
    monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 1 << 20)
    refused = client.call("mock_echo", {"text": "語"})
    assert refused["isError"] and "more than 1 MiB" in text_of(refused)
    assert text_of(client.call("mock_get-sum", {"a": 1, "b": 2})) == "3"


def test_an_upstreams_progress_and_question_reach_the_client(connect, upstream):
    upstream("mock")
    client = connect(STATELESS, elicitation={})
    client.call("mock_progress", meta={"progressToken": 5})
    assert [each["params"] for each in client.notices] == [
        {"progressToken": 5, "progress": n, "total": 2} for n in (1, 2)
    ]
    asked, answer = client.call("mock_interview"), {"action": "accept", "content": {"name": "Ada"}}
    again = {
        "requestState": asked["requestState"],
        "inputResponses": dict.fromkeys(asked["inputRequests"], answer),
    }
    assert client.result("tools/call", {"name": "mock_interview", **again})["structuredContent"] == answer
    assert len(upstream.mocks.called("interview")) == 1


def test_an_argument_that_is_copied_into_a_header_must_agree_with_it(connect, upstream, tmp_path):
    schema = {"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "Text"}}}
    upstream("mock", defining(tmp_path, "mirrored", {"name": "echo", "inputSchema": schema}))
    client, params = connect(STATELESS), {"name": "mock_echo", "arguments": {"text": "a"}}
    assert client.send("tools/call", params, headers={"mcp-param-text": "b"})["error"]["code"] == -32020
    assert text_of(client.result("tools/call", params, headers={"mcp-param-text": "a"})) == "a"


def test_structured_content_that_is_no_object_reaches_an_older_client_as_text(connect, upstream):
    upstream("mock")
    reply = {"result": {"content": [], "structuredContent": [1, 2]}}
    assert connect(STATELESS).call("mock_reply", reply)["structuredContent"] == [1, 2]
    assert connect().call("mock_reply", reply) == {"content": [{"type": "text", "text": "[1, 2]"}]}
