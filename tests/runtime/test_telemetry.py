"""A real process exports to a real OTLP receiver on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ferrule.core import extras
from tests.support.kernels import write, write_tool

HEAD = "import asyncio, sqlite3, sys\nfrom ferrule import *\n"
STORE = """
def setup(self): self._db = sqlite3.connect(":memory:", check_same_thread=False)
def on_instrument(self, tracer_provider):
    from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
    self._db = SQLite3Instrumentor.instrument_connection(self._db, tracer_provider)
def one(self) -> int:
    cursor = self._db.cursor()
    cursor.execute("SELECT 1")
    return cursor.fetchone()[0]
"""
SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "parent", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text",
                       "text": (request.get("params") or {}).get("_meta", {}).get("traceparent", "")}]},
    }
    answer = {"result": results[request["method"]]} if request["method"] in results else {
        "error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.service = attributes(resource.resource)["service.name"]
                self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        else:
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                self.server.metrics |= {m.name: m for scope in resource.scope_metrics for m in scope.metrics}
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


@pytest.fixture
def receiver(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:

        def run(code, status=0):
            env = {
                "OTEL_ENABLED": "true",
                "OTEL_SERVICE_NAME": "shop",
                "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "no_proxy": "127.0.0.1",
            }
            command = [sys.executable, write(tmp_path / "script.py", HEAD + code)]
            ended = subprocess.run(
                command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True, timeout=90
            )
            assert ended.returncode == status, ended.stderr
            return ended

        server.spans, server.metrics, server.run = [], {}, run
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def paths(spans):
    by_id = {span.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent_span_id])} > {span.name}" if span.parent_span_id else span.name

    return {path(span) for span in spans}


def test_a_drivers_span_nests_under_the_call_and_every_call_is_counted_once(receiver, tmp_path):
    write_tool(tmp_path, "store", STORE, head=HEAD)
    write_tool(tmp_path, "odd", "def on_instrument(self, provider): 1 / 0", head=HEAD)
    ended = receiver.run("""
async def main():
    async with Runtime() as runtime:
        get = runtime.kernel.container.get
        await runtime.call("store.one")
        await get("db").query("SELECT 2")
        await get("event_bus").subscribe("ping", lambda event: get("store").one())
        with get("telemetry").get_tracer("mine").start_as_current_span("mine"):
            await get("event_bus").request("ping", {}, timeout=30)
        print(get("registry").get_system_dump()["tools"]["odd"]["status"])
asyncio.run(main())
""")
    assert ended.stdout.strip() == "OK" and "on_instrument() failed" in ended.stderr
    assert receiver.service == "shop"
    assert paths(receiver.spans) >= {
        "tool_execution.store.one > store.one > SELECT",
        "db.query > SELECT",
        "mine > event_bus.request > process ping > store.one > SELECT",
    }
    counts = {attributes(p)["tool"]: p.as_int for p in receiver.metrics["tool_call_total"].sum.data_points}
    assert (counts["store"], counts["db"]) == (2, 1)
    assert receiver.metrics["tool_call_duration_ms"].histogram.data_points


@pytest.mark.slow
@pytest.mark.parametrize("executor", [None, "monty"])
def test_one_trace_runs_from_the_model_through_the_sandbox_to_an_mcp_server(receiver, tmp_path, executor):
    write(tmp_path / "server.py", SERVER)
    config = f"executor={executor!r}" if executor else ""
    ended = receiver.run(f'''
class Asker(Agent):
    remote = MCPManager.create_from_server("remote", command=sys.executable, args=["server.py"])

    @strategy(CodeActStrategy(config=CodeActConfig({config})))
    async def ask(self) -> str:
        """Ask."""
        ...
print(asyncio.run(Asker(FakeLLMClient(["return str(await self.remote.parent())"])).ask()))
''')
    _, trace_id, parent_id, _ = ended.stdout.strip().split("-")
    spans = [span for span in receiver.spans if span.trace_id.hex() == trace_id]
    assert parent_id in [span.span_id.hex() for span in spans]
    assert "method.ask > code_execution > method_call.parent > tool_execution.remote.parent" in paths(spans)
    by_name = {span.name: span for span in spans}
    assert attributes(by_name["method.ask"])["gen_ai.operation.name"] == "invoke_agent"
    assert attributes(by_name["tool_execution.remote.parent"])["gen_ai.tool.name"] == "remote.parent"
    turn = by_name["generation"]
    assert turn.kind == turn.SPAN_KIND_CLIENT and attributes(turn)["gen_ai.operation.name"] == "chat"
    assert {"gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.response.finish_reasons"} <= set(
        attributes(turn)
    )
    assert {"gen_ai.client.token.usage", "gen_ai.client.operation.duration"} <= set(receiver.metrics)


def test_a_missing_extra_names_the_command_that_installs_it(receiver):
    ended = receiver.run("sys.modules['opentelemetry.sdk'] = None\nRuntime()", status=1)
    assert extras.command("otel") in ended.stderr
