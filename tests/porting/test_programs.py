"""A program in the style of each earlier system runs with only its imports changed. Models are scripted."""

import asyncio
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ferrule
from tests.support.commands import DEADLINE_S, FERRULE
from tests.support.hosting import hosting
from tests.support.model_server import ModelServer, Reply
from tests.support.serving import serving
from tests.support.waiting import pending

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).with_name("programs")


def printed_by(*command, cwd, env=None):
    env = os.environ | {"NO_PROXY": "127.0.0.1"} | (env or {})
    ended = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=DEADLINE_S)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.splitlines()


def test_nooa_agents_mend_a_file(tmp_path):
    (page := tmp_path / "issue" / "may.txt").parent.mkdir()
    page.write_text("Beans add color.\nSow them thinly.\nThe color lasts.\n")
    script = [
        Reply("spelling"),
        "todo = self.todo.add('Respell color')\nhits = (await self.shell.run('grep -rn color .')).matches",
        "for hit in hits:\n"
        "    await self.shell.replace(hit, hit.text.replace('color', self.style.spelling('color')))\n"
        "report = Report(kind=kind, lines_changed=len(hits))\n"
        "return_result(report)",
        "self.todo.done(todo.id)\nreturn report",
    ]
    with ModelServer(script) as scripted:
        env = scripted.env() | {"EDITOR_MODEL": "openai/scripted"}
        program = PROGRAMS / "nooa_editor.py"
        printed = printed_by(sys.executable, program, "issue", "It is colour!", cwd=tmp_path, env=env)

    assert printed == ["calling settle", "Report(kind='spelling', lines_changed=2)", "1 result sent back"]
    assert page.read_text() == "Beans add colour.\nSow them thinly.\nThe colour lasts.\n"
    prompt = scripted.requests[-1].body.decode()
    for part in ("editor of The Allotment Gazette", "this spelling complaint", "How this publisher spells"):
        assert part in prompt
    assert "printers_pin" not in prompt


def test_a_microcoreos_kernel_boots_its_tool_and_plugins(tmp_path):
    project = shutil.copytree(PROGRAMS / "microcoreos", tmp_path / "bakery")

    assert printed_by(sys.executable, "main.py", cwd=project) == [
        "ticket: #1 rye",
        "order 1 printed, printer OK",
        "order 2 lost, printer DEAD",
        "ticket: #3 soda",
        "order 3 printed, printer OK",
        "printer off",
    ]
    assert "Prints the kitchen's tickets" in (project / "AI_CONTEXT.md").read_text()
    called = printed_by(FERRULE, "--json", "call", "bakery.CounterPlugin.orders", cwd=project)
    assert [order["loaf"] for order in json.loads("".join(called))["data"]] == ["rye", "spelt", "soda"]


def test_a_nomifun_script_delegates_to_its_companion(tmp_path):
    scripted = ferrule.FakeLLMClient([ferrule.LLMResponse(content=text) for text in ("Sown.", "Goodbye.")])
    with serving(tmp_path, model=scripted) as server:
        server.admin("companions.create", name="gardener", instructions="You keep the allotment.")
        arguments = server.url, server.token(companion="gardener"), "Sow the beans."
        printed = printed_by(sys.executable, PROGRAMS / "nomifun_client.py", *arguments, cwd=tmp_path)

    domains, run, streamed, refused = printed
    assert {"agent", "files", "knowledge", "memory"} <= set(domains.split())
    assert (run, streamed) == ("completed: Sown.", "streamed: Goodbye.")
    assert refused.startswith("refused:") and "goal" in refused
    assert "You keep the allotment." in scripted.last_messages[0]["content"]


async def test_a_novaos_agent_answers_over_a2a(runtime):
    app = runpy.run_path(PROGRAMS / "novaos_agent.py")["app"]
    async with hosting(app) as url, ferrule.Client(url) as client:
        rules = "Bonfires are allowed in November.\nDogs stay on a lead."
        adding = asyncio.create_task(client.send_message(rules, skill_id="add"))
        [question] = await pending(runtime)
        await runtime.approve(question.id)
        assert (await adding).text == "Added 2 of 2."

        paused = await client.send_message("help", skill_id="ask")
        assert (paused.status, paused.text) == ("WAITING_USER", "On which topic?")
        first = await client.send_message("dogs", task_id=paused.task_id)
        second = await client.send_message("dogs", skill_id="ask")

    assert first.text == "Dogs stay on a lead. Earlier questions: 0."
    assert second.text == "Dogs stay on a lead. Earlier questions: 1."
