import json
import shutil
from types import SimpleNamespace

import pytest

from ferrule.core.media import MAX_URL_LENGTH
from ferrule.server.mcp import changes, detached, protocol
from ferrule.server.mcp.request import Request
from ferrule.server.mcp.response import Response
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


@pytest.mark.parametrize(("count", "first"), [(1000, 0), (1001, 1)])
async def test_the_notices_that_a_client_has_not_read(count, first):
    sent = []

    async def send(message):
        sent.append(message.get("body", b""))

    response = Response(None, send)
    for number in range(count):
        response.emit(b"%d" % number)
    await response.finish([], batch=False)
    lines = b"".join(sent).splitlines()
    assert [int(line[5:]) for line in lines if line.startswith(b"data:")] == [*range(first, count)]


@pytest.mark.parametrize("size", [2000, 2001])
def test_a_progress_message(size):
    sent = []
    request = SimpleNamespace(emit=sent.append, wants_progress=True, meta={"progressToken": 1}, _done=0)
    Request.progress(request, 1, 2, "m" * size)
    assert json.loads(sent[0])["params"]["message"] == "m" * 2000


def test_a_skills_files_that_are_not_listed_can_still_be_read(connect, desk):
    client, folder = connect(), desk.folder / "skills" / "triage" / "pages"

    def listed():
        uris = [each["uri"] for each in client.result("resources/list")["resources"]]
        return [uri for uri in uris if uri.startswith("skill://triage/") and not uri.endswith("/SKILL.md")]

    room = 50 - len(listed())
    folder.mkdir()
    try:
        for number in range(room + 1):
            (folder / f"{number:02}.md").write_text("page")
        assert len(listed()) == 50
        last = client.result("resources/read", {"uri": f"skill://triage/pages/{room}.md"})
        assert last["contents"][0]["text"] == "page"
    finally:
        shutil.rmtree(folder)
