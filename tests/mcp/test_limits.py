import json
from types import SimpleNamespace

import pytest
from mcp_types import Resource

from ferrule import ConfigError, Conflict, InvalidCall, OutcomeUnknown
from ferrule.catalog.schema_signature import MAX_DEPTH, SchemaSignature
from ferrule.mcp import link
from ferrule.mcp.configs import document, read, reading
from ferrule.mcp.elicitation import relay
from ferrule.mcp.managed import table
from ferrule.mcp.servers import MAX_NAME_LENGTH, Server, Stdio


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def servers(count):
    return json.dumps({"mcpServers": {f"s{n}": {"command": "x"} for n in range(count)}})


@pytest.mark.parametrize(
    ("text", "limit", "message"),
    [
        (lambda n: json.dumps(nested(n)), document.MAX_DEPTH, "64 levels"),
        (lambda n: "{}".ljust(n), document.MAX_BYTES, "larger than"),
        (servers, reading.MAX_SERVERS, "1,000 servers"),
    ],
    ids=["depth", "size", "servers"],
)
def test_a_config_file_is_read_up_to_its_limits(tmp_path, text, limit, message):
    (file := tmp_path / "mcp.json").write_text(text(limit))
    assert read(file).warnings == ()
    file.write_text(text(limit + 1))
    with pytest.raises(ConfigError, match=message):
        read(file)


def test_the_length_of_a_servers_name():
    Server("n" * MAX_NAME_LENGTH, Stdio("x"))
    with pytest.raises(ConfigError, match="128"):
        Server("n" * (MAX_NAME_LENGTH + 1), Stdio("x"))


def test_the_depth_of_arguments():
    assert SchemaSignature({}).validate("t", nested(MAX_DEPTH)) == nested(MAX_DEPTH)
    with pytest.raises(InvalidCall, match="100 deep"):
        SchemaSignature({}).validate("t", nested(MAX_DEPTH + 1))


@pytest.mark.parametrize(("limit", "size"), [(link.MAX_PAGES, 1), (link.MAX_LISTED, 1000)])
async def test_the_pages_and_items_of_a_list(limit, size):
    def listed(count):
        async def fetch(cursor):
            start = int(cursor or 0)
            end = min(start + size, count)
            items = [Resource(name="r", uri=f"note://{n}") for n in range(start, end)]
            return SimpleNamespace(resources=items, next_cursor=str(end) if end < count else None)

        return link.all_pages(fetch, "resources")

    assert len(await listed(limit)) == limit
    with pytest.raises(ValueError, match="10,000 resources, or 1,000 pages"):
        await listed(limit + 1)


async def test_the_servers_of_a_tenant(runtime, monkeypatch):
    monkeypatch.setattr(table, "MAX_SERVERS", 2)
    for name in "ab":
        await runtime.admin("mcp.add", name=name, command="x")
    with pytest.raises(Conflict, match="2 managed"):
        await runtime.admin("mcp.add", name="c", command="x")
    await runtime.admin("mcp.configure", name="b", state="off")
    assert [each.name for each in await runtime.admin("mcp.list")] == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize("sent", ["plain", "gzip"])
async def test_the_size_of_a_plain_http_reply(mocks, monkeypatch, sent):
    monkeypatch.setattr(link, "MAX_MESSAGE_BYTES", 1 << 20)
    server = await mocks.connect(sent, "loud=1024", over="http")
    assert len(await server.echo("x" * 1023)) == 1023 * 1024
    with pytest.raises(OutcomeUnknown, match="more than 1 MiB"):
        await server.echo("x" * 1024)


@pytest.mark.slow
async def test_the_rounds_of_questions_in_one_call(mocks):
    server = await mocks.connect()
    with pytest.raises(OutcomeUnknown, match="more than 10 times"):
        await server.reply({"resultType": "input_required", "requestState": "again"})
    assert [each["params"].get("requestState") for each in mocks.called("reply")] == [None, *["again"] * 10]


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        (lambda n: {"command": "x", "args": ["a"] * n}, 1000),
        (lambda n: {"command": "x", "args": ["a" * n]}, 65_536),
        (lambda n: {"command": "x", "env": {f"V{each}": "a" for each in range(n)}}, 1000),
        (
            lambda n: {"url": "http://127.0.0.1:1/mcp", "headers": {f"H{each}": "a" for each in range(n)}},
            1000,
        ),
    ],
    ids=["args", "one arg", "env", "headers"],
)
async def test_what_a_server_is_added_with(runtime, given, limit):
    await runtime.admin("mcp.add", name="under", **given(limit))
    with pytest.raises(InvalidCall, match=f"{limit}|{limit:,}"):
        await runtime.admin("mcp.add", name="over", **given(limit + 1))
    assert [each.name for each in await runtime.admin("mcp.list")] == ["under"]


@pytest.mark.parametrize("size", [4000, 4001])
async def test_the_message_of_a_question(size):
    async def request(method, form, key):
        return {"action": "accept", "content": form}

    shown = await relay(SimpleNamespace(request=request), {"message": "m" * size, "requestedSchema": {}})
    assert shown["content"]["message"] == "m" * 4000
