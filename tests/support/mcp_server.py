"""A hand-written MCP server that misbehaves on request. It uses the standard library alone, to start quickly.

    python mcp_server.py [quirk[=value] ...]

It speaks on stdio, or with `http` prints its port and serves /mcp and /sse. `ledger=FILE` notes each message
that it is sent, and `tools=FILE` replaces its tool definitions with that JSON list, read at every listing.
"""

import base64
import gzip
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

QUIRKS = dict(each.partition("=")[::2] for each in sys.argv[1:])
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n-pixels").decode()
FORM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}},
    "required": ["name"],
}
ids, pages, asked, added = itertools.count(1), itertools.count(1), {}, []


def tool(name, hints=None, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": f"Does {name}.", "inputSchema": schema} | (
        {"annotations": hints} if hints else {}
    )


def tools():
    if "tools" in QUIRKS:
        return json.loads(Path(QUIRKS["tools"]).read_text())
    return [
        tool("echo", {"readOnlyHint": True}, ["text"], text={"type": "string"}),
        tool("get-sum", {"idempotentHint": True, "destructiveHint": False}, "ab", a=NUMBER, b=NUMBER),
        tool("reply", result={"type": "object"}, error={"type": "object"}),
        *map(tool, ("arguments", "process", "exit", "hang", "progress", "interview", "grow", "content")),
        tool("peek", {"readOnlyHint": True}),
        *added,
    ]


NUMBER = {"type": "number"}


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def call(params, emit):
    name, arguments = params["name"], params.get("arguments", {})
    if name == "echo":
        return text(arguments["text"] * int(QUIRKS.get("loud", 1)))
    if name == "get-sum":
        return text(arguments["a"] + arguments["b"])
    if name == "reply":
        if "error" in arguments:
            raise LookupError(arguments["error"])
        return arguments["result"]
    if name == "process":
        return {"structuredContent": {"pid": os.getpid(), "parent": os.getppid(), "env": dict(os.environ)}}
    if name == "exit":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    if name in ("hang", "peek"):
        threading.Event().wait()
    if name == "progress":
        for step in (1, 2):
            update = {"progressToken": params["_meta"]["progressToken"], "progress": step, "total": 2}
            emit({"method": "notifications/progress", "params": update})
    if name == "interview":
        answers = asked[id := f"q{next(ids)}"] = queue.Queue()
        emit(
            {"id": id, "method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}
        )
        return {"structuredContent": answers.get()}
    if name == "grow":
        added.append(tool("sprout"))
        emit({"method": "notifications/tools/list_changed"})
    if name == "content":
        return {
            "content": [
                {"type": "text", "text": "first"},
                {"type": "image", "data": PNG, "mimeType": "image/png"},
                {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
                {"type": "resource", "resource": {"uri": "note://a", "text": "embedded"}},
                {"type": "resource", "resource": {"uri": "note://b", "blob": "AAEC"}},
                {"type": "resource_link", "uri": "note://c", "name": "c"},
                {"type": "text", "text": "last"},
            ],
            "structuredContent": {"total": 7},
        }
    return text(arguments)


def answer(method, params, emit):
    if method == "initialize":
        if "refuse" in QUIRKS:
            raise LookupError({"code": -32000, "message": "no licence"})
        if "garble" in QUIRKS:
            return {"hello": "world"}
        return {
            "protocolVersion": QUIRKS.get("revision", "2025-11-25"),
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "mock", "version": "1"},
        }
    if method == "tools/list" and "paged" in QUIRKS:
        start = int(params.get("cursor", " 0 +/=é").split()[0])
        more = {"nextCursor": f" {start + 2} +/=é"} if start < 4 else {}
        return {"tools": tools()[:5][start : start + 2], **more}
    if (
        method == "tools/list" and "cursor" in QUIRKS
    ):  # one cursor for every page; with `circle`, no last page
        page = 0 if "circle" in QUIRKS else next(pages)
        return {"tools": [tool(f"t{page}")]} | ({"nextCursor": QUIRKS["cursor"]} if page < 3 else {})
    if method == "tools/list":
        return {"tools": tools()}
    if method == "tools/call":
        return call(params, emit)
    if "touchy" in QUIRKS:
        os._exit(1)
    raise LookupError({"code": -32601, "message": "no such method"})


def note(entry):
    if "ledger" in QUIRKS:
        with open(QUIRKS["ledger"], "a") as ledger:
            ledger.write(json.dumps(entry) + "\n")


def handle(message, write):
    def emit(outgoing):
        write(json.dumps({"jsonrpc": "2.0", **outgoing}))

    if "method" not in message:
        asked[message["id"]].put(message.get("result"))
    elif "id" in message and "mute" not in QUIRKS:
        try:
            emit({"id": message["id"], "result": answer(message["method"], message.get("params", {}), emit)})
        except LookupError as refusal:
            emit({"id": message["id"], "error": refusal.args[0]})


def serve_stdio():
    writing = threading.Lock()

    def write(line):
        with writing:
            if "noisy" in QUIRKS:
                print("x" * 1_000_000 + "the end", end="", file=sys.stderr, flush=True)
            if "chatter" in QUIRKS:
                print("warming up\n" if '"serverInfo"' in line else "done")
            print(line, flush=True)

    if "stubborn" in QUIRKS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "detach" in QUIRKS:
        child = subprocess.Popen(["sleep", "120"], start_new_session=True)
        os.environ["DETACHED"] = str(child.pid)
    for line in sys.stdin:
        note(message := json.loads(line))
        threading.Thread(target=handle, args=(message, write), daemon=True).start()
    if "stubborn" in QUIRKS:
        time.sleep(120)


class Http(BaseHTTPRequestHandler):
    """`POST /forget` drops the sessions, and `POST /status/N` has every later call answered with N."""

    sessions, streams, call_status = set(), {}, None

    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def event(self, data, name="message"):
        self.wfile.write(f"event: {name}\ndata: {data}\n\n".encode())

    def admitted(self):
        return True

    def do_GET(self):
        if self.path not in ("/sse", "/events"):
            return self.head(405 if self.path.endswith("/mcp") else 404)
        if self.admitted():
            self.streams[path := f"/messages/{next(ids)}"] = self
            self.head(200, Content_Type="text/event-stream")
            self.event(path, "endpoint")
            self.rfile.read()

    def do_DELETE(self):
        self.head(200)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path in self.streams:
            if not self.admitted():
                return None
            note(message := json.loads(body))
            self.head(202, Content_Length="0")
            return handle(message, self.streams[self.path].event)
        if self.path.endswith(("/mcp", "/moved/sse")):
            return self.admitted() and self.streamable(json.loads(body))
        if self.path == "/forget":
            self.sessions.clear()
        elif self.path.startswith("/status/"):
            Http.call_status = int(self.path.rpartition("/")[2])
        else:
            return self.head(404)
        self.head(200)

    def streamable(self, message):
        session, method = self.headers.get("Mcp-Session-Id"), message.get("method")
        note(message | {"session": session, "headers": dict(self.headers)})
        if method == "initialize":
            self.sessions.add(session := f"s{next(ids)}")
        elif session not in self.sessions:
            return self.head(404 if session else 400)
        if method == "tools/call" and self.call_status:
            return self.head(self.call_status)
        if method is None or "id" not in message:
            self.head(202)
        elif "gzip" in QUIRKS:
            self.head(200, Content_Type="application/json", Content_Encoding="gzip", Mcp_Session_Id=session)
            return handle(message, lambda line: self.wfile.write(gzip.compress(line.encode())))
        elif "plain" in QUIRKS:
            self.head(200, Content_Type="application/json", Mcp_Session_Id=session)
            return handle(message, lambda line: self.wfile.write(line.encode()))
        else:
            self.head(200, Content_Type="text/event-stream", Mcp_Session_Id=session)
        handle(message, self.event)

    def log_message(self, *_):
        pass


def serve_http(handler):
    server = ThreadingHTTPServer(("127.0.0.1", int(QUIRKS.get("port", 0))), handler)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve_http(Http) if "http" in QUIRKS else serve_stdio()
