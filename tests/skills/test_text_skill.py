import asyncio
import os

import psutil
import pytest

import ferrule
from ferrule import InvalidCall, OutcomeUnknown, TextSkill, doc
from ferrule.sandbox import jail_status
from ferrule.skills.library.library import Library
from tests.support.skills import write_skill
from tests.support.waiting import until

jailed = pytest.mark.skipif(not jail_status().available, reason=jail_status().detail)


@pytest.fixture
def skill_with(tmp_path, runtime):
    return lambda files, **options: TextSkill(path=write_skill(tmp_path, "My_Skill", files=files), **options)


def sleepers(seconds):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]


def test_files_are_read_and_listed(skill_with):
    skill = skill_with({"references/a.md": "\ufeffcafé"})
    assert (skill.id, skill.description) == ("my-skill", "About My_Skill.")
    assert skill.read_file("references/a.md") == "café" and "Files: references/a.md" in doc(skill)
    with pytest.raises(FileNotFoundError, match=r"references/a\.md"):
        skill.read_file("references/b.md")


def test_a_long_guide_says_where_the_rest_is(tmp_path):
    text = doc(TextSkill(path=write_skill(tmp_path, "long", "word " * 20_000)))
    assert len(text) < 30_000 and "read_file('SKILL.md') has the rest" in text and "def read_file" in text


async def test_a_path_that_leaves_the_folder_is_refused(skill_with, tmp_path):
    skill = skill_with({"scripts/a.sh": ""})
    (outside := tmp_path / "outside.sh").write_text("echo no")
    for link in ("link", "scripts/link"):
        (tmp_path / "My_Skill" / link).symlink_to(outside)
    for path in ("../outside.sh", "../../outside.sh", str(outside), "link"):
        with pytest.raises(ValueError, match="leaves"):
            skill.read_file(path)
        with pytest.raises(ValueError, match="leaves"):
            await skill.run_script(path)
    (tmp_path / "My_Skill/link").replace(tmp_path / "My_Skill/SKILL.md")
    with pytest.raises(ValueError, match="leaves"):
        skill.read_file("SKILL.md")


async def test_a_script_gets_its_arguments_as_text_and_reports_how_it_ended(skill_with):
    python = "import sys, yaml; print(sys.argv[1:]); sys.exit('bad')"
    skill = skill_with({"scripts/a.py": python, "scripts/b": "#!/bin/sh\necho $1", "scripts/c": "echo c"})
    assert await skill.run_script("a.py", "$(x); y", 2) == "['$(x); y', '2']\n[stderr]\nbad\n[exit code: 1]"
    assert await skill.run_script("scripts/b", "hi") == "hi"
    assert await skill.run_script("c", interpreter="bash") == "c"
    for options in ({}, {"interpreter": "rm"}):
        with pytest.raises(InvalidCall, match="interpreter"):
            await skill.run_script("c", **options)


async def test_a_script_runs_once_under_the_name_of_its_skill(skill_with, tmp_path, runtime):
    skill, seen = skill_with({"scripts/a.sh": "echo x >> log"}), set()
    runtime.gate.observers.append(lambda call: seen.add((call.name, call.operation.effect)))
    for _ in range(2):
        await ferrule.run(skill.run_script, "a.sh", run_id="one")
    assert (tmp_path / "My_Skill/log").read_text() == "x\n"
    assert seen == {("skill_my_skill.run_script", "once")}


@jailed
async def test_a_script_is_confined(skill_with, tmp_path, monkeypatch, runtime):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    (granted := tmp_path / "out").mkdir()
    (tmp_path / "private").write_text("hunter2")
    lines = f"env; cat ../private; ls {runtime.home}; touch ../new ../out/new $TMPDIR/new"
    said = await skill_with({"scripts/a.sh": lines}, write=[granted]).run_script("a.sh")
    assert "hunter2" not in said and said.count("Permission denied") == 3
    assert (granted / "new").exists() and not (tmp_path / "new").exists()


@jailed
async def test_an_installed_skill_runs_but_cannot_change_itself(runtime):
    custom = Library(runtime.home).shelf.custom
    write_skill(custom, "shared", files={"scripts/a.sh": "echo ran; echo x > SKILL.md"})
    said = await TextSkill.from_library("shared").run_script("a.sh")
    assert said.startswith("ran\n") and "Permission denied" in said


async def test_long_output_keeps_both_ends(skill_with):
    said = await skill_with({"scripts/a.sh": "seq 500000"}).run_script("a.sh")
    assert (
        len(said) < 30_100 and said.startswith("1\n2\n") and said.endswith("\n500000") and "left out" in said
    )


@jailed
@pytest.mark.parametrize("how", ["timeout", "cancel"])
async def test_a_script_that_is_stopped_leaves_nothing_running_or_in_doubt(skill_with, how):
    seconds = f"600.{os.getpid()}"
    skill = skill_with({"scripts/a.sh": f"setsid sleep {seconds} & wait"})
    if how == "timeout":
        assert await skill.run_script("a.sh", timeout=1) == "[timed out after 1 s]\n[exit code: 124]"
    else:
        task = asyncio.create_task(skill.run_script("a.sh", timeout=600))
        await until(lambda: sleepers(seconds))
        task.cancel()
        await asyncio.wait([task])
    assert not sleepers(seconds) and await ferrule.approvals() == []


async def test_a_timeout_with_no_jail_is_an_unknown_outcome(skill_with):
    with pytest.raises((OutcomeUnknown, ferrule.Waiting)):
        skill = skill_with({"scripts/a.sh": "sleep 600"}, confine=False)
        await ferrule.run(skill.run_script, "a.sh", timeout=0.2, wait=False)
