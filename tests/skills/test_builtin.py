import re

import pytest

from ferrule.skills.library.library import BUILTIN, Library
from ferrule.skills.library.specification import check_skill
from ferrule.skills.scanning import scan_folder
from tests.test_docs import run_page

SKILLS = scan_folder(BUILTIN).skills


@pytest.mark.parametrize("skill", [s for s in SKILLS if "```python" in s.body], ids=lambda skill: skill.name)
def test_the_examples_run_in_a_project_with_the_settings_shown(skill, tmp_path):
    (tmp_path / "ferrule.toml").write_text("".join(re.findall(r"```toml\n(.*?)```", skill.body, re.S)))
    ended = run_page(skill.path.read_text(), tmp_path)
    assert ended.returncode == 0, ended.stderr


def test_they_meet_the_specification():
    assert len(SKILLS) == len(list(BUILTIN.rglob("SKILL.md"))) > 0
    assert [each for each in map(check_skill, SKILLS) if each.errors or each.warnings] == []


def test_what_enters_every_session_is_short(tmp_path):
    injected = [each for each in Library(tmp_path).list() if each.auto_inject]
    assert [each.name for each in injected] == ["ferrule-authoring", "ferrule-calls"]
    assert sum(len(each.skill.body) for each in injected) < 1200
