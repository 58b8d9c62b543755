"""Each limit admits what is at it, and refuses what is just beyond, by name."""

import socket

import pytest

from ferrule.server.connections import MAX_HEADER_BYTES
from ferrule.server.console import front
from tests.support.console import signed_in
from tests.support.shops import served_shop

ECHO = "/v1/tools/shop.echo"


@pytest.fixture(scope="module")
def served(tmp_path_factory, _empty_journal):
    with served_shop(tmp_path_factory, _empty_journal, only=["rest", "console"]) as server:
        yield server


def nested(depth):
    """`echo` has no such argument, so at the limit it is a failed call."""
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    ("send", "limit", "within", "beyond"),
    [
        (lambda http, n: http.post(ECHO, content=b"{}".ljust(n)), 4 * 1024 * 1024, 200, 413),
        (lambda http, n: http.post(ECHO, content=nested(n)), 64, 422, 413),
        (lambda http, n: http.post(ECHO, headers={"idempotency-key": "k" * n}), 200, 200, 400),
        (lambda http, n: http.get("/v1/runs", params={"limit": n}), 1000, 200, 400),
        (lambda http, n: http.get("/v1/tools", params={"limit": n}), 100, 200, 400),
    ],
    ids=["body", "nesting", "key", "runs", "matches"],
)
def test_a_request_over_a_limit_is_told_which(served, send, limit, within, beyond):
    http = served.http(served.token())
    refused = send(http, limit + 1)
    assert refused.status_code == beyond
    assert str(limit) in refused.json()["error"].replace(",", "")
    assert http.get("/v1/runs").json()["count"] == 0
    assert send(http, limit).status_code == within


@pytest.mark.parametrize(("over", "status"), [(0, b"200"), (1, b"431")])
def test_headers_may_fill_their_limit(served, over, status):
    head = b"GET /health HTTP/1.1\r\npadding: ".ljust(MAX_HEADER_BYTES - 4 + over, b"x") + b"\r\n\r\n"
    address = served.http().base_url
    with socket.create_connection((address.host, address.port), timeout=30) as connection:
        connection.sendall(head)
        assert connection.recv(100).startswith(b"HTTP/1.1 " + status)


@pytest.mark.slow
def test_an_upload_to_the_console_has_a_size_and_a_number_of_files(served, monkeypatch):
    client = signed_in(served)

    def upload(count):
        files, headers = [("file", ("a.md", b"Words."))] * count, {"ferrule-csrf": client.csrf}
        return client.post("/skills/-/upload", files=files, headers=headers)

    assert "files is 1000" in upload(1001).json()["error"]
    sent = upload(1000)
    assert "files is" not in sent.text
    monkeypatch.setattr(front, "MAX_UPLOAD", size := int(sent.request.headers["content-length"]))
    assert "at most" not in upload(1000).text
    monkeypatch.setattr(front, "MAX_UPLOAD", size - 1)
    assert "at most" in upload(1000).json()["error"]
