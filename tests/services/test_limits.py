"""Stated limits at their real size: the limit itself is taken, and one more is refused."""

import json

import pytest

import ferrule
from ferrule.core.errors import FerruleError
from ferrule.retrieval.index.batch import entries_of
from ferrule.retrieval.index.values import Passage
from ferrule.services._web.allowed import web_address
from ferrule.services._web.messages import Request
from ferrule.services.connectors.documents import parse
from ferrule.services.connectors.reading import read_manifest
from ferrule.services.connectors.signature import ConnectorSignature


def memory(content="a", **more):
    return "memory.write", {"scope": "agent", "content": content, **more}


def search(filters):
    return "knowledge.search", {"query": "a", "filters": filters}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def manifest(operations):
    listed = {f"get{each}": {"path": "/"} for each in range(operations)}
    return read_manifest(json.dumps({"id": "a", "base_url": "https://a.test", "operations": listed}), "a", {})


def request(header):
    return Request(
        method="GET", url=web_address("https://a.test"), once=False, headers={"a": "a" * (header - 1)}
    )


def params(size):
    return ConnectorSignature({"properties": {"a": {}}}).validate("a", {"a": "a" * (size - len('{"a":""}'))})


CHECKS = {
    "url": (8192, lambda n: web_address("https://a.test/".ljust(n, "a"))),
    "headers": (32 << 10, request),
    "operations": (2000, manifest),
    "params": (256 << 10, params),
    "yaml depth": (100, lambda n: parse("a: " + "[" * (n - 1) + "]" * (n - 1), "a")),
    "passage": (100_000, lambda n: entries_of([Passage("a", "a" * n)])),
}
CALLS = {
    "file name": (255, lambda n: ("files.upload", {"filename": "a" * n, "content": "a"})),
    "file content": (4 << 20, lambda n: ("files.upload", {"filename": "a", "content": "a" * n})),
    "memory": (32 << 10, lambda n: memory("a" * n)),
    "tags": (20, lambda n: memory(metadata={"tags": [f"t{each}" for each in range(n)]})),
    "tag": (100, lambda n: memory(metadata={"tags": ["t" * n]})),
    "ttl": (10 * 365 * 86400, lambda n: memory(ttl_seconds=n)),
    "top_k": (100, lambda n: ("memory.query", {"scope": "agent", "query": "a", "top_k": n})),
    "messages": (200, lambda n: ("memory.assemble", {"query": "a", "live_message_limit": n})),
    "results": (100, lambda n: ("knowledge.search", {"query": "a", "limit": n})),
    "metadata": (200, lambda n: memory(metadata={"list": list(range(n))})),
    "depth": (8, lambda n: memory(metadata=nested(n))),
    "page of files": (1000, lambda n: ("files.list", {"limit": n})),
    "conditions": (32, lambda n: search({f"k{each}": 1 for each in range(n)})),
    "values": (256, lambda n: search({"k": list(range(n))})),
    "filter depth": (8, lambda n: search(nested(n))),
    "title": (1000, lambda n: ("knowledge.ingest", {"content": "a", "title": "t" * n})),
}


def naming(limit):
    return f"{limit}|{limit:,}|{limit >> 10} Ki?B"


@pytest.mark.parametrize(("limit", "check"), CHECKS.values(), ids=CHECKS)
def test_a_value_at_a_limit_is_taken_and_one_over_it_is_refused(limit, check):
    check(limit)
    with pytest.raises(FerruleError, match=naming(limit)):
        check(limit + 1)


@pytest.fixture
async def runtime(tmp_path):
    async with ferrule.Runtime(project=tmp_path) as opened:
        yield opened


@pytest.mark.parametrize(("limit", "call"), CALLS.values(), ids=CALLS)
async def test_a_call_at_a_limit_works_and_one_over_it_is_refused(runtime, limit, call):
    await runtime.call(*call(limit))
    with pytest.raises(FerruleError, match=naming(limit)):
        await runtime.call(*call(limit + 1))


async def test_a_credential_has_up_to_16384_characters(runtime):
    await runtime.admin("credentials.set", name="a" * 100, value="v" * 16384)
    with pytest.raises(FerruleError, match=r"16,?384"):
        await runtime.admin("credentials.set", name="a", value="v" * 16385)
    with pytest.raises(FerruleError, match="101 characters"):
        await runtime.admin("credentials.set", name="a" * 101, value="value")
