"""Stated limits at their real size: the limit itself is taken, and one more is refused."""

import pytest

import ferrule
from ferrule.core.errors import FerruleError


def memory(content="a", **more):
    return "memory.write", {"scope": "agent", "content": content, **more}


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
    "title": (1000, lambda n: ("knowledge.ingest", {"content": "a", "title": "t" * n})),
}


@pytest.fixture
async def runtime(tmp_path):
    async with ferrule.Runtime(project=tmp_path) as opened:
        yield opened


@pytest.mark.parametrize(("limit", "call"), CALLS.values(), ids=CALLS)
async def test_a_call_at_a_limit_works_and_one_over_it_is_refused(runtime, limit, call):
    await runtime.call(*call(limit))
    with pytest.raises(FerruleError, match=f"{limit}|{limit:,}|{limit >> 10} KB"):
        await runtime.call(*call(limit + 1))


async def test_a_credential_has_up_to_16384_characters(runtime):
    await runtime.admin("credentials.set", name="a" * 100, value="v" * 16384)
    with pytest.raises(FerruleError, match=r"16,?384"):
        await runtime.admin("credentials.set", name="a", value="v" * 16385)
    with pytest.raises(FerruleError, match="101 characters"):
        await runtime.admin("credentials.set", name="a" * 101, value="value")
