import asyncio
import os
import signal
import sys

import pytest

from ferrule import ConfigError, Conflict, Kernel, ToolNotFoundError, ToolUnavailableError
from tests.support.commands import read_until
from tests.support.kernels import HEAD, write, write_plugin, write_tool

HOOKS = """
{0}def setup(self): EVENTS.append("setup " + self.name)
{0}def on_boot_complete(self, container): EVENTS.append(f"complete {{self.name}} {{container.has_tool('a')}}")
{0}def on_instrument(self, provider): EVENTS.append("instrument")
{0}def shutdown(self): EVENTS.append("shutdown " + self.name); raise RuntimeError("stuck")
"""


def dump(kernel):
    return kernel.container.registry.get_system_dump()


@pytest.mark.parametrize("kind", ["", "async "])
async def test_hooks_run_in_order_and_a_failed_shutdown_stops_no_other(kernel, tmp_path, events, kind):
    for name in "ab":
        write_tool(tmp_path, name, HOOKS.format(kind))
    body = f"""
        def __init__(self, a, container, absent=None): assert container.get("a") is a and absent is None
        {kind}def on_boot(self): EVENTS.append("boot")
        {kind}def shutdown(self): EVENTS.append("stop")
    """
    write_plugin(tmp_path, "shop", "Till", body)
    await kernel.boot()
    assert dump(kernel)["plugins"]["shop.Till"] == {
        "status": "READY",
        "error": None,
        "domain": "shop",
        "class": "Till",
        "dependencies": ["a"],
    }
    assert kernel.operations() == []
    await kernel.shutdown()
    await kernel.shutdown()
    assert sorted(events[:2]) == ["setup a", "setup b"]
    assert events[2:] == ["boot", "complete a True", "complete b True", "stop", "shutdown b", "shutdown a"]
    with pytest.raises(Conflict):
        await kernel.boot()


async def test_tools_are_set_up_at_the_same_time(kernel, tmp_path):
    for name in "ab":
        body = "def setup(self):\n EVENTS.append(1)\n while len(EVENTS) == 1: time.sleep(0.005)"
        write_tool(tmp_path, name, body)
    await kernel.boot()
    assert {tool["status"] for tool in dump(kernel)["tools"].values()} == {"OK"}


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("def setup(self): raise OSError('no disk')", "bad_tool.py:9: OSError: no disk"),
        ("async def setup(self): raise SystemExit(3)", "SystemExit"),
        ("hook_timeout_s = 0.05\nasync def setup(self): await asyncio.Event().wait()", "longer than 0.05 s"),
        ("hook_timeout_s = 0.05\ndef setup(self): time.sleep(3)", "longer than 0.05 s"),
        ("def broken(:", "SyntaxError"),
        ("name = 'not a name'", "fit for a parameter"),
    ],
)
async def test_a_broken_tool_takes_down_only_the_plugins_that_need_it(kernel, tmp_path, caplog, body, why):
    write_tool(tmp_path, "bad", body)
    write_tool(tmp_path, "good")
    write_plugin(tmp_path, "d", "Needy", "def __init__(self, good, bad): pass")
    write_plugin(tmp_path, "d", "Fine", "def __init__(self, good, bad=None): pass")
    await kernel.boot()
    tools, plugins = dump(kernel)["tools"], dump(kernel)["plugins"]
    assert (tools["bad"]["status"], tools["good"]["status"]) == ("FAIL", "OK")
    assert why in tools["bad"]["message"] and why in caplog.text
    assert (plugins["d.Needy"]["status"], plugins["d.Needy"]["error"]) == ("DEAD", "Missing tools: bad")
    assert plugins["d.Fine"]["status"] == "READY"
    manifest = (tmp_path / "AI_CONTEXT.md").read_text()
    assert "`bad` (Status: FAIL)" in manifest and "`d.Needy` (Status: DEAD)" in manifest
    with pytest.raises(ToolNotFoundError, match="did not boot"):
        kernel.container.get("bad")


async def test_a_plugin_whose_boot_failed_takes_no_calls(kernel, tmp_path):
    write_plugin(tmp_path, "d", "P", "def on_boot(self): 1 / 0\ndef go(self): return 1")
    await kernel.boot()
    with pytest.raises(ToolUnavailableError, match="ZeroDivisionError"):
        kernel.plugins["d.P"].go()


async def test_two_tools_of_one_name_are_an_error_that_names_both(kernel, tmp_path):
    write_tool(tmp_path, "same", folder="one")
    write_tool(tmp_path, "same", folder="two")
    with pytest.raises(ConfigError, match=r"one/one_tool.py and tools/two/two_tool.py"):
        await kernel.boot()


async def test_a_projects_tool_replaces_a_bundled_one_and_boot_says_so(kernel, tmp_path, caplog):
    write_tool(tmp_path, "db", "def mine(self): return True")
    await kernel.boot()
    assert kernel.container.get("db").mine()
    assert "replaces the bundled one" in caplog.text


async def test_a_bundled_tool_starts_on_first_use(kernel, tmp_path):
    await kernel.boot()
    assert dump(kernel)["tools"] == {} and not (tmp_path / "database.db").exists()
    kernel.container.get("db")
    assert list(dump(kernel)["tools"]) == ["db"] and (tmp_path / "database.db").exists()
    with pytest.raises(ToolNotFoundError, match="did you mean event_bus"):
        kernel.container.get("eventbus")


async def test_an_installed_packages_tools_and_plugins_are_found(kernel, tmp_path):
    site = tmp_path / "site"
    tool = write_tool(tmp_path, "packaged", "def ping(self): return 'pong'")
    plugin = "class Extra(BasePlugin):\n def __init__(self, packaged): EVENTS.append(packaged.ping())"
    write(site / "packaged_kernel_parts.py", f"{tool.read_text()}\n{plugin}")
    tool.unlink()
    write(site / "parts-1.dist-info" / "METADATA", "Name: parts\nVersion: 1\n")
    points = "[ferrule.tools]\np = packaged_kernel_parts:Tool\n[ferrule.plugins]\nx = packaged_kernel_parts\n"
    write(site / "parts-1.dist-info" / "entry_points.txt", points)
    sys.path.append(str(site))
    await kernel.boot()
    assert dump(kernel)["plugins"]["x.Extra"]["status"] == "READY"


async def test_one_tool_can_be_booted_alone(kernel, tmp_path, events):
    for name in "ab":
        write_tool(tmp_path, name, HOOKS.format(""))
    await kernel.boot_tool("b")
    assert events == ["setup b", "complete b True", "shutdown b"]


async def test_the_manifest_is_rewritten_only_when_it_changes(runtime, tmp_path, caplog):
    body = "def get_interface_description(self): return ''\nasync def add(self, a: int, b: int = 2) -> int: 1"
    write_tool(tmp_path, "my_tool", body)
    path, inodes = tmp_path / "AI_CONTEXT.md", []
    for more in (False, False, True):
        if more:
            write_tool(tmp_path, "other")
        async with Kernel():
            inodes.append(path.stat().st_ino)
    assert inodes[0] == inodes[1] != inodes[2]
    assert "async my_tool.add(a: int, b: int = 2) -> int" in path.read_text()
    assert "[ContextTool] WARNING: Tool 'my_tool' has no interface description." in caplog.messages


async def test_a_project_whose_manifest_cannot_be_written_boots(kernel, tmp_path):
    write_tool(tmp_path, "a")
    (tmp_path / "AI_CONTEXT.md").mkdir()  # root could write to a read-only folder
    tmp_path.chmod(0o500)
    try:
        await kernel.boot()
    finally:
        tmp_path.chmod(0o700)
    assert kernel.container.has_tool("a")
    assert sorted(os.listdir(tmp_path)) == ["AI_CONTEXT.md", "tools"]


async def test_a_cancelled_boot_shuts_down_what_was_set_up(kernel, tmp_path, events):
    write_tool(tmp_path, "a", "def shutdown(self): EVENTS.append('closed')")
    write_plugin(tmp_path, "d", "P", "async def on_boot(self): EVENTS.append('in'); await asyncio.sleep(60)")
    boot = asyncio.create_task(kernel.boot())
    while not events:
        await asyncio.sleep(0.005)
    boot.cancel()
    await asyncio.wait([boot])
    assert events == ["in", "closed"]


@pytest.mark.parametrize("boot", ["await Kernel().boot()", "Runtime().catalog"])
def test_sigterm_shuts_a_scripts_kernel_down_and_ends_it(cli, tmp_path, boot):
    head = HEAD.rpartition("from tests")[0]
    write_tool(tmp_path, "a", "async def shutdown(self): print('tool', flush=True)", head=head)
    write_plugin(tmp_path, "d", "P", "def shutdown(self): print('plugin', flush=True)", head=head)
    main = (
        f"async def main():\n {boot}\n print('up', flush=True)\n await asyncio.sleep(60)\nasyncio.run(main())"
    )
    process = cli.start("-c", head + main, program=sys.executable)
    read_until(process.stdout, "up")
    process.terminate()
    assert cli.finish(process, status=-signal.SIGTERM).out.split() == ["plugin", "tool"]
