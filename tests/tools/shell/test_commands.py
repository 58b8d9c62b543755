import asyncio
import subprocess
import sys
import tracemalloc
import uuid
from contextlib import aclosing

import psutil
import pytest

import ferrule
from ferrule import ShellTools
from tests.support.waiting import until

both = pytest.mark.parametrize("confine", [True, False])


class Sleepers:
    """Processes that only this test starts, told by their argument."""

    def __init__(self):
        self.seconds = f"300.{uuid.uuid4().int % 10**9}"
        self.command = f"sleep {self.seconds}"

    def count(self):
        return sum(p.info["cmdline"] == ["sleep", self.seconds] for p in psutil.process_iter(["cmdline"]))


@pytest.fixture
def sleep():
    return Sleepers()


async def test_a_result_is_its_stripped_stdout_and_prints_in_full(shell):
    result = await shell.run("echo ' hi '; printf oops >&2; (exit 4)")
    assert result == "hi" and f"<{result}>" == "<hi>" and not result.success
    assert str(result) == "BashOutput(stdout=' hi \\n', stderr='oops', return_code=4)"


@both
async def test_r37_strict_mode_and_exit_give_their_status_and_keep_the_folder(runtime, work, confine):
    async with ShellTools(work, confine=confine) as shell:
        await shell.run("mkdir sub; cd sub; export A=$'x\\n\"y\\'' B='$(id)'; unset PAGER")
        await shell.run("set -euo pipefail")
        failed = await shell.run("false; touch never")
        assert failed.returncode == 1 and "background jobs" in failed.note
        assert await shell.run("pwd; ls") == str(work / "sub") == shell.cwd
        assert (await shell.run("export C=3; exit 3")).returncode == 3
        assert await shell.run('echo "$A$B$C${PAGER-}"') == "x\n\"y'$(id)3"


@pytest.mark.parametrize("prefix", ["", "setsid "])
async def test_r38_a_background_child_holds_nothing_up_and_lives_until_close(shell, sleep, prefix):
    result = await shell.run(f"{prefix}{sleep.command} & echo started")
    assert (result, result.returncode) == ("started", 0)
    assert await shell.run("echo next") == "next"
    await until(sleep.count)
    await shell.close()
    assert not sleep.count()


async def test_no_command_wedges_the_session(shell):
    await shell.run("kept=yes")
    for command in (
        *("cat", "read x", "read x </dev/tty", "python", "echo 'open", "if true; then", "cat <<END", "break"),
        *("exec >/dev/null 2>&1", "exec 3>&- 9>&-", "echo $((1/0))", "printf() { :; }", "# comment", ""),
    ):
        assert not (await shell.run(command)).timed_out, command
        assert await shell.run("echo $kept") == "yes", command
    assert (await shell.run("kill -9 $$")).returncode == 137
    assert await shell.run("echo alive") == "alive"


async def test_long_commands_and_input_arrive_whole(shell):
    assert await shell.run("wc -c", stdin="é'$x\n" * 100_000) == "600000"
    assert await shell.run(f"wc -c <<'END'\n{'$x' * 100_000}\nEND") == "200001"
    with pytest.raises(ferrule.InvalidCall, match="NUL"):
        await shell.run("echo \0")


@both
async def test_a_timeout_stops_the_whole_list(runtime, work, sleep, confine):
    async with ShellTools(work, confine=confine) as shell:
        result = await shell.run(
            f"echo so far; setsid {sleep.command} & {sleep.command}; touch no", timeout=1
        )
        assert (result, result.returncode, result.timed_out) == ("so far", 124, True)
        await until(lambda: not sleep.count())
        assert (await shell.run("ls")).stdout == ""


async def test_a_cancelled_command_is_killed_and_nobody_has_to_resolve_it(runtime, shell, sleep):
    task = asyncio.create_task(shell.run(f"setsid {sleep.command} & {sleep.command}"))
    await until(lambda: sleep.count() == 2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not sleep.count() and not await runtime.approvals()


async def test_a_command_that_its_caller_cancelled_runs_when_it_is_called_again(runtime, shell, sleep):
    command = f"test -e tried && echo again || {{ touch tried; {sleep.command}; }}"
    task = asyncio.create_task(shell.run(command))
    await until(sleep.count)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await shell.run(command) == "again"


async def test_a_stream_comes_live_and_leaving_it_kills_the_command(runtime, shell, sleep):
    async with aclosing(shell.run_stream(f"echo first; {sleep.command}")) as chunks:
        assert (await anext(chunks)).text == "first\n"
        await until(sleep.count)
    assert not sleep.count() and not await runtime.approvals()
    chunks = [chunk async for chunk in shell.run_stream("echo oops >&2; (exit 2)")]
    assert [(c.kind, c.text, c.returncode) for c in chunks] == [("stderr", "oops\n", None), ("done", "", 2)]


async def test_long_output_keeps_both_ends_in_flat_memory(shell):
    command = "echo first; head -c 100000000 /dev/zero; echo last"
    await shell.run("true")
    tracemalloc.start()
    result = await shell.run(command)
    streamed = "".join([chunk.text async for chunk in shell.run_stream("seq 1000000")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.startswith("first") and result.endswith("last") and len(result.stdout) <= 30_000
    assert streamed.startswith("1\n2\n") and streamed.endswith("\n1000000\n") and "left out" in streamed
    assert peak < 30_000_000


async def test_gathered_commands_each_get_their_own_output(shell):
    assert await asyncio.gather(*(shell.run(f"echo {n}") for n in range(20))) == [str(n) for n in range(20)]


def test_successive_event_loops_share_one_bash(runtime, work):
    shell = ShellTools(work)
    assert asyncio.run(shell.run("x=1; echo $$")) == asyncio.run(shell.run("[ $x ] && echo $$"))
    asyncio.run(shell.close())


async def test_init_command_prepares_each_new_shell(runtime, work):
    (work / "sub").mkdir()
    async with ShellTools(work, "cd sub; greet() { echo hi $WHO; }", env={"WHO": "a 'b'"}) as shell:
        assert (await shell.write_file("a", "")).path == str(work / "sub/a")
        await shell.run("exit")
        assert await shell.run("greet") == "hi a 'b'"
    with pytest.raises(ferrule.Unavailable, match=r"init_command .* 127.*nonsense"):
        await ShellTools(work, "nonsense").run("true")


@both
async def test_bash_dies_with_a_host_that_is_killed(work, sleep, confine):
    call = f"ferrule.ShellTools('.', confine={confine}).run('{sleep.command}', timeout=200)"
    host = subprocess.Popen([sys.executable, "-c", f"import asyncio, ferrule; asyncio.run({call})"], cwd=work)
    try:
        await until(sleep.count, 60)
    finally:
        host.kill()
        host.wait()
    await until(lambda: not sleep.count())
