"""Each feature fails in a base install, and works with the one extra that its advice adds."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.chromium import CHROMIUM
from tests.support.commands import read_until
from tests.support.embedders import use_the_real_embedder
from tests.support.installs import PYTHONS, ROOT
from tests.support.knowledge import pdf, word
from tests.support.receivers import webhook
from tests.support.serving import http_client
from tests.support.temporal import Temporal

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


@pytest.fixture
def ferrule(install, wheel):
    copy = install("uv pip", PYTHONS[-1], wheel)
    copy("init")
    return copy


@pytest.fixture
def site():
    """It has one page, and keeps what is posted to it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<script>document.title = 6 * 7</script>")

        def do_POST(self):
            server.posted[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posted, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def call(name, /, **arguments):
    return "call", name, "--args", json.dumps(arguments)


def test_mcp(ferrule):
    ferrule.follow_advice("mcp", "serve", "--stdio")
    ferrule("mcp", "add", "notes", "--", sys.executable, ROOT / "tests" / "support" / "mcp_sdk_server.py")
    ferrule("mcp", "enable", "notes", "--everywhere")
    assert ferrule.json(*call("notes.greet", name="Ann"))["data"] == "Hello, Ann"
    gateway = ferrule.start("serve", "--stdio")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    print(json.dumps(request), file=gateway.stdin, flush=True)
    assert json.loads(gateway.stdout.readline())["result"]["serverInfo"]["name"] == "ferrule"


def test_server(ferrule):
    ferrule.follow_advice("server", "serve")
    link = read_until(ferrule.start("serve", "--port", "0").stdout, "/sign-in?").strip()
    with http_client(link.partition("/sign-in")[0]) as http:
        page = http.get(link, headers={"accept": "text/html"}, follow_redirects=True).text
        assets = re.findall(r'(?:href|src)="(/[^"]+\.(?:css|js)[^"]*)"', page)
        assert assets and all(http.get(each).status_code == 200 for each in assets)


def test_knowledge(ferrule, monkeypatch):
    use_the_real_embedder(monkeypatch)
    (docs := ferrule.folder / "docs").mkdir()
    (docs / "pets.html").write_text("<h1>Pets</h1><p>Puppies are welcome at the office.</p>")
    (docs / "leave.pdf").write_bytes(pdf("Staff have thirty days of leave."))
    (docs / "pay.docx").write_bytes(word(lambda document: document.add_paragraph("Wages are paid monthly.")))
    ferrule.follow_advice("knowledge", "knowledge", "add", "docs/leave.pdf")
    assert [each["status"] for each in ferrule.json("knowledge", "add", "docs")] == ["completed"] * 3
    found = ferrule.json("knowledge", "search", "can I bring my dog")
    assert found["mode"] != "lexical", found["note"]
    assert "Puppies" in found["results"][0]["text"]
    assert "entities" in ferrule("knowledge", "graph").out


def test_notify(ferrule):
    with webhook() as hook:
        send = call("notify.send", channel="ops", recipient="", message="It shipped.")
        ferrule("credentials", "set", "notify.ops", stdin=hook.url)
        ferrule.follow_advice("notify", *send)
        ferrule(*send)
    assert [body["message"] for _, body in hook.received] == ["It shipped."]


def test_browser(ferrule, site):
    assert CHROMIUM, "there is no Chromium: python -m playwright install --with-deps chromium"
    allowed = f'[services.http]\nallow = ["127.0.0.1:{site.server_port}"]\n'
    (ferrule.folder / "ferrule.toml").write_text(f'{allowed}[services.browser]\nexecutable = "{CHROMIUM}"\n')
    ferrule.follow_advice("browser", *call("browser.navigate", url=site.url))
    assert ferrule.json(*call("browser.navigate", url=site.url))["data"]["title"] == "42"


def test_otel(ferrule, site):
    ferrule.env |= {"OTEL_ENABLED": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": site.url}
    ferrule.follow_advice("otel", *call("support.order", order_id="A-1001"))
    ferrule(*call("support.order", order_id="A-1001"))
    assert b"support.order" in site.posted["/v1/traces"]


def test_cluster(ferrule, database_url, bucket):
    ferrule.follow_advice("cluster", "runs")
    ferrule("files", "upload", "support.py")
    assert len(bucket()) == 1
    with Temporal() as temporal:
        ferrule.env |= temporal.env
        read_until(ferrule.start("worker").stdout, "Working on")
