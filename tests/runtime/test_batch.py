import asyncio
import gc
import json
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from decimal import Decimal

import pytest

import ferrule
from ferrule import Agent, ConfigError, FakeLLMClient, ModelUnavailable, Runtime, tool
from tests.support.model_server import ModelServer, Reply

paid: list[int] = []


class Desk(Agent):
    @tool(approval="args.amount > 100")
    async def pay(self, amount: int) -> int:
        paid.append(amount)
        return amount

    @tool(effect="flow")
    async def settle(self, amount: int, times: int = 1) -> int:
        if amount < 0:
            raise ValueError("negative")
        return await self.pay(amount * times)

    @tool(effect="flow")
    async def name(self, id: str) -> str:
        return id

    async def think(self) -> int:
        """Think."""
        ...


@pytest.fixture(autouse=True)
def _fresh():
    paid.clear()


def rows(*amounts):
    return [{"id": f"r{n}", "amount": amount} for n, amount in enumerate(amounts)]


async def test_one_row_stops_no_other_and_a_second_time_does_only_what_is_left(runtime):
    batch = await ferrule.run_each(Desk, "settle", rows(1, -1, "lots", 500, 2))
    assert [row.status for row in batch] == ["completed", "failed", "failed", "waiting", "completed"]
    assert [row.error for row in batch.with_status("failed")] == [
        "ValueError: negative",
        'desk.settle: amount must be an integer, got "lots"',
    ]
    [waiting] = batch.with_status("waiting")
    await runtime.approve(waiting.approvals[0].id)

    batch = await ferrule.run_each(Desk, "settle", rows(1, -1, 3, 500, 2))
    assert [(row.result, row.skipped) for row in batch] == [
        *[(1, True), (None, True), (3, False), (500, False), (2, True)]
    ]
    assert (batch.counts, batch.skipped, sorted(paid)) == ({"completed": 4, "failed": 1}, 3, [1, 2, 3, 500])


async def test_an_edited_row_is_not_taken_for_the_one_that_ran(runtime):
    await runtime.run_each(Desk, "settle", rows(1))
    [row] = await runtime.run_each(Desk, "settle", rows(2))
    assert (row.status, row.skipped, paid) == ("failed", False, [1])
    assert "other arguments" in row.error
    [row] = await runtime.run_each(Desk, "settle", rows(2), name="again")
    assert (row.id, row.result) == ("again:r0", 2)


async def test_shared_arguments_give_way_to_a_rows_own_and_the_id_is_passed_if_taken(runtime):
    given = [{"id": "a", "amount": 1, "remark": ""}, {"id": "b", "amount": 1, "times": 5}]
    batch = await runtime.run_each(Desk, "settle", given, args={"times": 2})
    assert ([row.result for row in batch], batch.ignored_fields) == ([2, 5], ["remark"])
    assert [row.result for row in await runtime.run_each(Desk, "name", [{"id": 7}])] == ["7"]
    with pytest.raises(ConfigError, match="did you mean times"):
        await runtime.run_each(Desk, "settle", given, args={"time": 2})


async def test_as_many_run_at_once_as_were_asked_for(runtime):
    inside, seen, together = set(), [], asyncio.Barrier(3)

    @tool(effect="flow")
    async def meet(id: str) -> None:
        inside.add(id)
        seen.append(len(inside))
        await together.wait()
        inside.remove(id)

    batch = await runtime.run_each(meet, None, rows(*range(9)), concurrency=3)
    assert (batch.counts, max(seen)) == ({"completed": 9}, 3)
    with pytest.raises(ConfigError, match="from 1 to 256"):
        await runtime.run_each(meet, None, [], concurrency=0)


async def test_an_outage_stops_the_batch_before_it_has_tried_every_row(tmp_path):
    def down(request):
        raise ModelUnavailable("down")

    async with Runtime(project=tmp_path, model=FakeLLMClient(respond=down)) as runtime:
        batch = await runtime.run_each(Desk, "think", rows(*range(30)), concurrency=1)
    assert batch.counts == {"interrupted": 20, "not_started": 10}
    assert batch.stopped == "20 runs in a row were interrupted"


@pytest.mark.slow
async def test_memory_does_not_grow_with_the_rows(runtime):
    sizes = []

    def measure(row):
        if row.line in (1000, 5000):
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        await runtime.run_each(Desk, "name", ({"id": n} for n in range(5000)), on_row=measure)
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 100_000


AGENT = """
import asyncio, os, ferrule

class Desk(ferrule.Agent):
    @ferrule.strategy(ferrule.PredictStrategy(ferrule.PredictConfig(max_tokens=100)))
    async def think(self, n: int) -> int:
        "Think."
        ...

    @ferrule.tool(approval="args.n > 100")
    def pay(self, n: int) -> int:
        with open("ledger", "a") as ledger:
            print(n, file=ledger)
        return n

    @ferrule.tool(effect="flow")
    async def settle(self, n: int) -> int:
        self.pay(n)
        while n == 2 and os.path.exists("hold"):
            await asyncio.sleep(0.02)
        return n
"""


@pytest.fixture
def command(tmp_path):
    """A reply costs $0.02, and has $0.10 reserved for it."""
    (tmp_path / "desk.py").write_text(AGENT)
    (tmp_path / "ferrule.toml").write_text('[prices."openai/scripted"]\ninput = 0\noutput = 1000\n')
    (tmp_path / "rows.csv").write_text("key,n\n" + "".join(f"k{n},{n}\n" for n in range(10)))
    started = []

    def start(line):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [sys.executable, "-m", "ferrule", *line.split()]
        started.append(
            subprocess.Popen(words, cwd=tmp_path, env=os.environ | server.env(), text=True, **pipes)
        )
        return started[-1]

    with ModelServer(lambda _: Reply(text='{"value": 7}')) as server:
        start.server = server
        yield start
    for process in started:
        process.kill()
        process.wait()


def ended(process):
    out, err = process.communicate(timeout=100)
    assert "Traceback" not in err
    return process.returncode, json.loads(out) if "--json" in process.args else out + err


@pytest.mark.slow
def test_two_processes_share_one_cap_which_outlasts_them_and_the_files_name(command, tmp_path):
    line = "run desk.py:Desk.think --each rows.csv --id-field key --concurrency 3 --json"
    for process in [command(f"{line} --max-cost 0.2") for _ in range(2)]:
        status, summary = ended(process)
        assert (status, summary["stopped"]) == (1, "the cap on cost was reached")
    assert len(command.server.requests) == 6

    (tmp_path / "rows.csv").rename(tmp_path / "renamed.csv")
    line = line.replace("rows.csv", "renamed.csv")
    status, summary = ended(command(line))
    assert (status, summary["cost"], summary["max_cost"], summary["skipped"]) == (1, "0.12", "0.2", 6)
    status, summary = ended(command(f"{line} --max-cost 1"))
    assert (status, summary["cost"], len(command.server.requests)) == (0, "0.2", 10)
    assert [(run["result"], Decimal(run["cost"])) for run in summary["runs"]] == [(7, Decimal("0.02"))] * 10


def test_one_run_is_capped_and_resumed_from_the_command_line(command):
    status, run = ended(command('run desk.py:Desk.think --args {"n":1} --max-cost 0.05 --json'))
    assert (status, run["status"], command.server.requests) == (1, "capped", [])
    status, run = ended(command(f"resume {run['id']} --max-cost 0.10 --json"))
    assert (status, run["result"]) == (0, 7)


def test_ctrl_c_gives_a_summary_and_the_batch_carries_on_later(command, tmp_path):
    line, ledger = (
        "run desk.py:Desk.settle --each rows.csv --id-field key --concurrency 1",
        tmp_path / "ledger",
    )
    (tmp_path / "hold").touch()
    process, deadline = command(f"{line} --json"), time.monotonic() + 90
    while not (ledger.exists() and "2" in ledger.read_text()):
        assert time.monotonic() < deadline and process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    status, summary = ended(process)
    assert (status, summary["counts"]) == (130, {"completed": 2, "interrupted": 1, "not_started": 7})

    (tmp_path / "hold").unlink()
    with (tmp_path / "rows.csv").open("a") as file:
        file.write("big,500\n")
    status, said = ended(command(line))
    assert status == 3
    assert "big  waiting  line 12: desk.pay(n=500)" in said
    assert "11 rows: 10 completed, 1 waiting (2 finished earlier)" in said
    assert ledger.read_text().split() == list("0123456789")


def test_a_faulty_file_is_bad_input(command):
    status, said = ended(command("run desk.py:Desk.settle --each rows.csv"))
    assert status == 2
    assert "has no column id" in said
