import pytest

from ferrule.core.media import MAX_URL_LENGTH
from ferrule.server.mcp import changes, detached, protocol
from tests.support.mcp_front import STATELESS

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.mark.parametrize(
    ("body", "limit"),
    [(lambda n: [PING] * n, protocol.MAX_BATCH), (lambda n: PING | {"id": "i" * n}, protocol.MAX_ID_LENGTH)],
    ids=["batch", "id"],
)
def test_a_batch_and_an_id(connect, body, limit):
    http = connect().http
    assert http.post("/mcp", json=body(limit)).status_code == 200
    refused = http.post("/mcp", json=body(limit + 1))
    assert refused.status_code == 400 and str(limit) in refused.json()["error"]["message"]


def test_subscriptions(connect, monkeypatch):
    monkeypatch.setattr(changes, "MAX_SUBSCRIPTIONS", 2)
    client = connect()
    assert "error" in client.send("resources/subscribe", {"uri": "u" * (MAX_URL_LENGTH + 1)})
    for uri in ("a", "u" * MAX_URL_LENGTH, "a"):
        client.result("resources/subscribe", {"uri": uri})
    assert "at most 2" in client.send("resources/subscribe", {"uri": "c"})["error"]["message"]
    client.result("resources/unsubscribe", {"uri": "a"})
    client.result("resources/subscribe", {"uri": "c"})


def test_the_open_questions_of_one_token(connect, monkeypatch):
    monkeypatch.setattr(detached, "MAX_DETACHED", 2)
    client, other = (connect(STATELESS, elicitation={}) for _ in range(2))
    for visit in "ab":
        assert "inputRequests" in client.call("desk_greet", {"visit": visit})
    refused = client.send("tools/call", {"name": "desk_greet", "arguments": {"visit": "c"}})
    assert "2 tasks" in refused["error"]["message"]
    assert "inputRequests" in other.call("desk_greet", {"visit": "c"})
