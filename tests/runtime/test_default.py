"""The runtime of a plain script, in real processes."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import ferrule

HEAD = """
import asyncio, os, sys, ferrule

class Desk(ferrule.Agent):
    @ferrule.tool(effect="flow")
    async def echo(self, n: int) -> int:
        return n

def run(id):
    return asyncio.run(ferrule.run(Desk().echo, 1, run_id=id))
"""


@pytest.fixture
def script(tmp_path):
    def run(body):
        (tmp_path / "script.py").write_text(HEAD + dedent(body))
        command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", "script.py"]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout.strip()

    return run


def test_it_serves_one_loop_after_another_and_is_closed_at_exit(script):
    assert script("print(run('a'), run('b'))") == "1 1"
    home = Path(os.environ["FERRULE_HOME"])
    assert not list(home.glob("*-wal")) + list(home.glob("owners/*-*"))


async def test_what_a_forked_child_records_outlasts_its_parent(script, tmp_path):
    script("""
        run("parent")
        (parent_gone, parent_here), (child_began, child_begins) = os.pipe(), os.pipe()
        if os.fork() == 0:
            os.close(parent_here)
            run("early")
            os.write(child_begins, b".")
            os.read(parent_gone, 1)
            run("late")
            os._exit(0)
        os.read(child_began, 1)
    """)
    async with ferrule.Runtime(project=tmp_path) as runtime:
        assert [run.id for run in await runtime.runs("completed")] == ["late", "early", "parent"]


def test_a_child_cannot_use_or_close_a_runtime_that_it_inherited(script):
    said = script("""
        from ferrule.journal.owners import Owners
        with ferrule.Runtime() as runtime:
            run("parent")
            if os.fork() == 0:
                try:
                    run("child")
                except ferrule.Unavailable as error:
                    print(error)
                sys.exit()
            os.wait()
            print(run("after"), Owners(runtime.home).alive(runtime.journal.owners.me))
    """)
    assert "open one in each process, after the fork" in said
    assert said.endswith("1 True")
