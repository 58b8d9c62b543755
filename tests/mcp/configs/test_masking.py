import pytest

from ferrule.mcp.configs import AGENTS, masked, plan_sync
from ferrule.mcp.servers import Remote, Server, Stdio

SECRET_ARGS = [
    ["--token", "hunter2"],
    ["--api-key=hunter2"],
    ["-e", "DB=hunter2"],
    ["--env=DB=hunter2"],
    ["--header", "X-Thing: hunter2"],
    ["Authorization: Bearer hunter2"],
    ["postgres://me:hunter2@db/shop"],
    ["postgres://me:a#hunter2@db/shop"],
    ["--url=https://a.test/?k=hunter2"],
    ["me:hunter2@tcp(db)/shop"],
    ["Server=db;Password=hunter2"],
    ["-c", "run --password 'my hunter2'"],
    ["--config", '{"a": "hunter2"}'],
    ["ghp_hunter2abcdefghijklmnop"],
    ["--token", "${T:-hunter2}"],
    ["${API_KEY:-hunter2}"],
    ["https://a.test/s/hunter2a81f09c3b7d5e/mcp"],
]


@pytest.mark.parametrize("args", SECRET_ARGS, ids=" ".join)
def test_a_secret_in_arguments_is_hidden(args):
    assert "hunter2" not in str(masked(Stdio("x", args)))


def test_names_references_and_ordinary_arguments_stay():
    args = [
        "-y",
        "@modelcontextprotocol/server-filesystem@2025.4.8",
        "/my files",
        "--port=80",
        "--key",
        "${K}",
    ]
    assert masked(Stdio("npx", args))["args"] == args
    remote = Remote("https://a.test/mcp?k=v", {"Authorization": "Bearer ${T}", "X-Pin": "12"})
    headers = {"Authorization": "Bearer ${T}", "X-Pin": "**********"}
    assert masked(remote) == {"type": "http", "url": "https://a.test/mcp?k=**********", "headers": headers}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_diff_shows_no_secret_that_comes_or_goes(home, agent):
    args = [each for args in SECRET_ARGS for each in args]
    remote = Remote("https://me:hunter2@a.test/?k=hunter2", {"X-Key": "hunter2"})
    servers = [Server("a", Stdio("my-server", args, {"url": 'hunter2"\n'})), Server("b", remote)]
    for adding, removing in ((servers, []), ([], ["a", "b"])):
        plan = plan_sync(agent, adding, remove=removing, home=home)
        plan.apply()
        assert "my-server" in plan.diff and "hunter2" not in plan.diff + repr(plan)


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        (
            "cursor",
            '{"apiKey": "hunter2", /* hunter2 */ "mcpServers": {"a": {"command": "x", "env": {"P": 4242}}}}',
        ),
        ("codex", "[mcp_servers.a]\ncommand = 'x'\nenv = {P = 4242} # hunter2\n[p]\nk = '''hunter2'''"),
        ("codex", 'key = """\nhunter2\nhunter2\nhunter2\nhunter2"""\n'),
    ],
)
def test_a_diff_shows_no_secret_of_its_neighbours(saved, home, agent, text):
    saved(agent, text)
    diff = plan_sync(agent, [Server("a", Stdio("my-server"))], home=home).diff.split("\n", 2)[2]
    assert "my-server" in diff and "hunter2" not in diff and "4242" not in diff
