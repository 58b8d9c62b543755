"""Servers that other people wrote. The tools of server-everything that fetch a URL are never called."""

import asyncio
import json
import subprocess

import pytest

from ferrule import Image, MCPManager, ToolFailed
from tests.support.mcp_programs import QUIET, NoNode, from_npm, from_pypi, node_environment
from tests.support.waiting import pending, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

NPM_VERSION, PYPI_VERSION = "2026.8.31", "2026.10.19"


def on_node(name, *args, **options):
    try:
        program = from_npm(f"@modelcontextprotocol/server-{name}", NPM_VERSION, f"mcp-server-{name}")
    except NoNode as missing:
        pytest.skip(str(missing))
    env = QUIET | {"PATH": node_environment()["PATH"]}
    return MCPManager.create_stdio_server(name, program, args, env, **options)


def on_python(name, *args, **options):
    program = from_pypi(f"mcp-server-{name}", PYPI_VERSION)
    return MCPManager.create_stdio_server(name, program, args, QUIET, **options)


async def test_everything(runtime):
    updates = []
    async with await on_node("everything", on_progress=updates.append) as server:
        assert await server.echo("hi") == "Echo: hi"
        assert "5" in await server.get_sum(2, 3)
        picture = await server.get_tiny_image()
        assert isinstance(picture.media[0], Image) and picture.media[0].data.startswith(b"\x89PNG")
        weather = await server.get_structured_content(location="Chicago")
        assert weather.structured == json.loads(weather)
        links = (await server.get_resource_links(count=2)).resources
        assert [(await server.read_resource(each.uri)).resources[0].uri for each in links] == [
            each.uri for each in links
        ]
        assert len(links) == 2 and await server.list_resources()
        assert "args-prompt" in [each["name"] for each in await server.list_prompts()]
        assert "Oslo" in (await server.get_prompt("args-prompt", {"city": "Oslo"}))[0]["content"]

        await server.trigger_long_running_operation(duration=0.3, steps=3)
        await until(lambda: [each["progress"] for each in updates] == [1, 2, 3])

        await until(lambda: hasattr(server, "trigger_elicitation_request"))
        call = asyncio.create_task(server.trigger_elicitation_request())
        await runtime.answer((await pending(runtime))[0].id, {"name": "Ada Lovelace"})
        assert "Ada Lovelace" in await call


async def test_filesystem(runtime, tmp_path):
    (allowed := tmp_path / "allowed").mkdir()
    (outside := tmp_path / "outside.txt").write_text("private")
    async with await on_node("filesystem", allowed, trusted=True) as server:
        await server.write_file(path=allowed / "note.txt", content="héllo")
        assert (allowed / "note.txt").read_text() == "héllo"
        assert await server.read_text_file(allowed / "note.txt") == "héllo"
        with pytest.raises(ToolFailed, match="Access denied"):
            await server.read_text_file(outside)
        operations = server.__ferrule_operations__()
        assert (operations["read_text_file"].effect, operations["move_file"].effect) == ("read", "once")


async def test_time(runtime):
    async with await on_python("time", "--local-timezone", "UTC") as server:
        converted = await server.convert_time(
            source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
        )
        assert json.loads(converted)["time_difference"] == "+9.0h"
        with pytest.raises(ToolFailed, match="Invalid timezone"):
            await server.get_current_time("Mars/Olympus")


async def test_git_commits_once_for_one_run_id(runtime, tmp_path):
    def git(*args):
        return subprocess.run(
            ["git", "-C", tmp_path, *args], check=True, capture_output=True, text=True
        ).stdout

    git("init")
    (tmp_path / "a.txt").write_text("a")
    async with await on_python("git", "--repository", tmp_path) as server:
        await server.git_add(repo_path=tmp_path, files=["a.txt"])
        for _ in range(2):
            await runtime.run(server.git_commit, str(tmp_path), "Add a", run_id="commit-1")
        assert "Add a" in await server.git_log(tmp_path)
    assert git("log", "--format=%s").splitlines() == ["Add a"]
