from pathlib import Path

from ferrule.skills.library.specification import check_skill
from ferrule.skills.skill_file import parse


def test_a_key_of_claude_code_is_not_sent_to_metadata_where_it_would_stop_working():
    skill = parse("---\nname: a\ndescription: A.\ncontext: fork\n---\nDo it.", Path("a/SKILL.md"), None)
    [warning] = check_skill(skill).warnings
    assert "Claude Code reads it" in warning and "metadata" not in warning
