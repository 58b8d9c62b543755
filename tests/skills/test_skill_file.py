import csv
import os
import random
from pathlib import Path

import pytest

from ferrule.core.errors import ConfigError
from ferrule.skills.scanning import scan_folder
from ferrule.skills.skill_file import read_skill
from tests.support.skills import write_skill

REAL = Path(__file__).parents[3] / "shared" / "data" / "skills"
CLEAN = "---\nname: notes\ndescription: Café notes\nallowed-tools: Read\n---\n\n# Notes\n\nWrite.\n"


@pytest.fixture
def read(tmp_path):
    return lambda head: read_skill(write_skill(tmp_path, "notes", head=head))


@pytest.mark.skipif(not REAL.is_dir(), reason="the collection of real skills is not beside the repository")
def test_real_skills_load_with_their_names():
    with (REAL / "index.tsv").open() as index:
        expected = {row["folder"]: row["expected_name"] for row in csv.DictReader(index, delimiter="\t")}
    scan = scan_folder(REAL)
    assert {skill.folder.name: skill.name for skill in scan.skills} == expected
    assert all(skill.description and skill.body for skill in scan.skills) and not scan.problems
    assert [s.folder.name[:2] for s in scan.skills if s.warnings] == ["26", *map(str, range(29, 37))]


def test_r33_front_matter_that_is_not_quite_yaml(tmp_path):
    write_skill(tmp_path, "a", head="name: a\ndescription: Release steps: tags and notes\nmetadata:\n  k: v")
    write_skill(tmp_path, "b", head="name: b\ndescription: B\nargument-hint: [branch] [remote]")
    (write_skill(tmp_path, "c") / "SKILL.md").write_text("---\nname: c\ndescription: C\n\nSteps.\n")
    scan = scan_folder(tmp_path)
    a, b = scan.skills
    assert (a.description, a.front_matter["metadata"]) == ("Release steps: tags and notes", {"k": "v"})
    assert b.argument_hint == "[branch] [remote]"
    [problem] = scan.problems
    assert f"{tmp_path}/c/SKILL.md: its front matter is never closed" in problem.message


def test_r33_a_rule_in_the_body_does_not_close_the_front_matter(read):
    with pytest.raises(ConfigError, match="never closed"):
        read("name: notes\n\n# Notes\n\nFirst do this.\n")


@pytest.mark.parametrize("broken", ["", "\nargument-hint: [a] [b]"], ids=["yaml", "line by line"])
@pytest.mark.parametrize("start", ["|\n  ", ">-\n  ", "", "\n  "])
def test_r34_a_description_on_several_lines_is_whole_and_on_one(read, start, broken):
    skill = read(f"name: notes\ndescription: {start}Takes notes.\n  Use when: asked{broken}")
    assert skill.description == "Takes notes. Use when: asked"
    assert set(skill.front_matter) - {"argument-hint"} == {"name", "description"}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("description", "\x1b[32mdescription\x1b[0m").encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        ("\n\n" + CLEAN.replace("---\n", "--- \n")).encode(),
        CLEAN.replace(": ", ":").encode(),
        CLEAN.replace("tools: ", "tools:").encode(),
        CLEAN.replace(": ", ":\u00a0").encode(),
        CLEAN.replace(": ", "\uff1a").encode(),
        CLEAN.replace("name", "Name").replace("allowed-tools", "allowed_tools").encode(),
    ],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(tmp_path, saved):
    (tmp_path / "skill.md").write_bytes(saved)
    skill = read_skill(tmp_path)
    assert (skill.name, skill.description, skill.allowed_tools) == ("notes", "Café notes", ("Read",))
    assert skill.body == "# Notes\n\nWrite."


@pytest.mark.parametrize(
    ("written", "tools"),
    [
        ("Read Bash(gh pr:*)", ("Read", "Bash(gh pr:*)")),
        ("Read, Bash(a, b),Grep", ("Read", "Bash(a, b)", "Grep")),
        ("['My MCP/docs', Read]", ("My MCP/docs", "Read")),
        ("\n  - Read\n  - Bash(git: *)", ("Read", "Bash(git: *)")),
        ("\n\t- Read\n\t- Grep", ("Read", "Grep")),
        ("[*, Read]", ("*", "Read")),
        ("[]", ()),
        ("", None),
    ],
)
def test_allowed_tools_is_a_list_however_it_is_written(read, written, tools):
    assert read(f"allowed-tools: {written}").allowed_tools == tools


def test_values_stay_the_text_that_was_written(read):
    skill = read("name: 007\ndescription: Fixes issue #12 fast\nargument-hint: [file]\nversion: 1.10 # old")
    assert (skill.name, skill.description, skill.argument_hint) == ("007", "Fixes issue #12 fast", "[file]")
    assert skill.front_matter["version"] == "1.10"


def test_a_description_with_two_spaces_in_a_row_is_not_cut_at_a_hash(read):
    assert read("description: Fixes bugs.  See #12 first").description == "Fixes bugs. See #12 first"


def test_keys_after_a_second_document_marker_are_not_dropped(read):
    skill = read("name: a\n--- # more\ndescription: Does b")
    assert skill.description == "Does b"
    assert "line 3: a second document starts" in " ".join(skill.warnings)


@pytest.mark.parametrize(("written", "value"), [("", True), ("Yes", True), ("'False'", False), ("eh", False)])
def test_user_invocable(read, written, value):
    assert read(f"user-invocable: {written}").user_invocable is value


def test_without_front_matter_the_folder_and_the_first_paragraph_stand_in(tmp_path):
    (write_skill(tmp_path, "My Notes") / "SKILL.md").write_text("# Notes\nKeeps\nnotes.\n\nMore.")
    skill = read_skill(tmp_path / "My Notes")
    assert (skill.name, skill.description) == ("my-notes", "Keeps notes.")
    assert "no front matter" in skill.warnings[0]


@pytest.mark.parametrize(
    ("head", "why"),
    [
        ("name: ../../x", "leaves its folder"),
        ("name: '?!'", "no letter"),
        ("name: " + "x" * 201, "200 bytes"),
        ("a: " + "x" * 70_000, "65,536 characters"),
        ("a: " + "x" * 2**20, "1,048,576 bytes"),
        ("a: \0", "not text"),
    ],
    ids=range(6),
)
def test_what_cannot_be_a_skill_is_refused_with_its_path_and_reason(read, head, why):
    with pytest.raises(ConfigError, match=f"notes/SKILL.md.*{why}"):
        read(head)


def test_deep_or_multiplying_yaml_costs_nothing(read):
    laughs = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(15))
    for head in (laughs, "a: " + "[" * 30_000 + "\n"):
        skill = read(f"{head}description: Fine")
        assert skill.description == "Fine" and len(repr(skill.front_matter)) < 40_000


def test_any_front_matter_loads_or_is_refused(read):
    chance = random.Random(5)
    keys = ["\nname:", "\ndescription:", "\nallowed-tools:", "\nmetadata:", "\nargument-hint:"]
    pieces = [*keys, *" \n\t:[]{}()'\"#&*!|>-?,%x\x07", "\n  ", ": ", "--- ", "é"]
    for _ in range(1500):
        try:
            skill = read("".join(chance.choices(pieces, k=12)))
        except ConfigError:
            continue
        assert skill.name and "/" not in skill.name and "\n" not in skill.description


def test_r36_linked_skills_load_once_and_the_scan_ends(tmp_path):
    (skills := tmp_path / "skills").mkdir()
    (skills / "linked").symlink_to(write_skill(tmp_path, "linked"))
    (skills / "twice").symlink_to(tmp_path / "linked")
    (skills / "half").mkdir()
    (skills / "half" / "SKILL.md").symlink_to(write_skill(tmp_path, "half") / "SKILL.md")
    (skills / "dangling").symlink_to(tmp_path / "gone")
    (skills / "back").symlink_to(skills)
    scan = scan_folder(skills)
    assert [skill.name for skill in scan.skills] == ["half", "linked"]
    assert [each.message for each in scan.problems] == [
        f"{skills}/dangling is a dangling link, to {tmp_path}/gone"
    ]


def test_a_pipe_or_a_loop_is_reported_and_not_waited_for(tmp_path):
    (tmp_path / "pipe").mkdir()
    os.mkfifo(tmp_path / "pipe" / "SKILL.md")
    (tmp_path / "loop").symlink_to("loop")
    assert [Path(problem.path).name for problem in scan_folder(tmp_path).problems] == ["pipe", "loop"]


def test_a_file_is_read_again_only_when_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("ferrule.skills.scanning._SETTLED_NS", -(10**9))
    write_skill(tmp_path, "a"), write_skill(tmp_path, "b")
    before = scan_folder(tmp_path).skills
    write_skill(tmp_path, "b", "Another way.")
    after = scan_folder(tmp_path).skills
    assert after[0] is before[0] and after[1].body == "Another way."
