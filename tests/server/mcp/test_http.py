import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.server.mcp import methods, protocol
from tests.support.mcp_front import STATELESS, TASKS

HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
PING = {"jsonrpc": "2.0", "id": 2, "method": "ping"}


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/mcp-agent", "/mcp-agent/"])
def test_r19_a_trailing_slash_is_never_redirected(served, path):
    assert served.http(served.token()).post(path, json=HELLO).status_code == 200
    assert served.http().post(path, json=HELLO).status_code == 401


@pytest.mark.parametrize("asked", [*protocol.HANDSHAKE_REVISIONS, "1999-01-01"])
def test_the_handshake_agrees_to_a_known_revision_or_offers_the_latest(connect, asked):
    assert connect(asked).greeting["protocolVersion"] == asked.replace("1999-01-01", "2025-11-25")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b"\xff", -32700),
        (b'{"jsonrpc":"2.0","id":1,"id":2,"method":"ping"}', -32700),
        (b"[]", -32600),
        (b"7", -32600),
        (b'{"id":1,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":"\\ud800","method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":7}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[1]}', -32600),
    ],
)
def test_a_malformed_message_is_refused_with_its_code(connect, body, code):
    response = connect().http.post("/mcp", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)


def test_a_batch_is_answered_together(connect):
    batch = [
        PING,
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        PING | {"id": 3, "method": "no"},
    ]
    replies = connect("2025-03-26").http.post("/mcp", json=batch).json()
    assert [(each["id"], "result" in each) for each in replies] == [(2, True), (3, False)]


def test_a_made_up_session_or_revision_is_refused(connect):
    http = connect().http
    assert http.post("/mcp", json=PING, headers={"mcp-session-id": "mine"}).status_code == 404
    assert http.post("/mcp", json=PING, headers={"mcp-protocol-version": "1999-01-01"}).status_code == 400


def test_a_header_that_names_another_tool_than_the_body_is_refused(connect):
    reply = connect(STATELESS).send("tools/call", {"name": "desk_refund"}, headers={"mcp-name": "desk_echo"})
    assert reply["error"]["code"] == -32020


def test_a_client_that_takes_no_stream_gets_plain_json(connect):
    client = connect()
    client.call("desk_count", meta={"progressToken": 1}, headers={"accept": "application/json"})
    assert client.notices == []


@pytest.mark.slow
def test_no_parameters_make_the_server_fail(connect, caplog):
    clients = [connect(), connect(STATELESS, elicitation={}, **TASKS)]
    keys = "name uri arguments taskId ref argument value type level task requestState inputResponses"
    leaves = st.sampled_from(
        [None, True, 1, 1.5, "", "desk_echo", "desk_reply", "ref/prompt", "skill://triage/"]
    )
    objects = lambda inner: st.dictionaries(st.sampled_from(keys.split()), inner, max_size=4)  # noqa: E731
    names = sorted({*methods.AFTER_HANDSHAKE, *methods.STATELESS} - {"subscriptions/listen"})

    @settings(max_examples=120, derandomize=True, deadline=None)
    @given(
        st.sampled_from(clients),
        st.sampled_from(names),
        objects(st.recursive(leaves, lambda inner: objects(inner) | st.lists(inner))),
    )
    def answers(client, method, params):
        request = client.request(method, params)
        request["headers"] = {name: str(value) for name, value in request["headers"].items()}
        response = client.http.post("/mcp", **request)
        assert response.status_code < 500 and "its log has the cause" not in response.text

    answers()
    assert not [each for each in caplog.records if each.levelname == "ERROR"]


@pytest.mark.parametrize("listed", ["tools", "prompts", "resources", "resources/templates"])
def test_a_list_is_one_page_and_a_cursor_is_refused(connect, revision, listed):
    client = connect(revision)
    assert "nextCursor" not in client.result(f"{listed}/list", {"cursor": None})
    assert client.send(f"{listed}/list", {"cursor": "2"})["error"]["code"] == -32602


def test_an_unknown_log_level_is_refused(connect):
    reply = connect(STATELESS).send("tools/list", meta={protocol.LOG_LEVEL: "loud"})
    assert reply["error"]["code"] == -32602


def test_every_stateless_result_names_the_server(connect):
    client = connect(STATELESS)
    for result in (client.result("server/discover"), client.result("tools/list"), client.call("desk_echo")):
        assert result["_meta"][protocol.SERVER_INFO]["name"] == "ferrule"


def test_a_question_that_is_no_longer_wanted_is_withdrawn(connect):
    client = connect(elicitation={})
    with client.stream(
        "tools/call", {"name": "desk_greet", "arguments": {"visit": "gone"}}, id=7
    ) as messages:
        asked = next(messages)
        client.tell(method="notifications/cancelled", params={"requestId": 7})
        assert [(each["method"], each["params"]) for each in messages] == [
            ("notifications/cancelled", {"requestId": asked["id"]})
        ]
