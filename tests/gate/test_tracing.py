import json
import subprocess
import sys

AGENT = '''
import asyncio, json, sys
from pydantic import SecretStr
from ferrule import Agent, FakeLLMClient, tool

class Support(Agent):
    @tool(effect="read")
    def order(self, key: SecretStr) -> int:
        raise ValueError(f"bad key {key.get_secret_value()}")

    async def handle(self) -> int:
        """Look."""
        ...

def run():
    asyncio.run(Support(FakeLLMClient(["self.order('hunter2-hunter2')", "return 1"])).handle())
'''


def output_of(code):
    done = subprocess.run([sys.executable, "-c", AGENT + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_spans_nest_under_the_documented_names_and_hold_no_secret():
    spans = output_of("""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
run()
print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
""")
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert {(names.get(span["parent_id"]), span["name"]) for span in spans} == {
        (None, "method.handle"),
        ("method.handle", "generation"),
        ("method.handle", "code_execution"),
        ("code_execution", "method_call.order"),
        ("method_call.order", "tool_execution.support.order"),
    }
    failed = next(span for span in spans if span["name"].startswith("tool_execution"))
    assert failed["status"]["status_code"] == "ERROR"
    assert "hunter2" not in json.dumps(spans)


def test_with_tracing_off_opentelemetry_is_never_imported():
    assert output_of("run(); print(json.dumps([m for m in sys.modules if 'opentelemetry' in m]))") == []
