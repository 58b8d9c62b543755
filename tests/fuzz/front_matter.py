"""A SKILL.md is read within its limits or refused with `ValueError`.

Valid YAML means what PyYAML says it means, and a skill that mining writes reads back and passes the lint.
"""

from pathlib import Path

import yaml

from ferrule.companions.mining import guides
from ferrule.skills import front_matter, skill_file
from ferrule.skills.library.specification import check_skill

MODULES = ["ferrule.skills.front_matter", "ferrule.skills.skill_file", "ferrule.companions.mining.guides"]
SEEDS = [
    b"---\nname: a\ndescription: Fixes issue #12\nallowed-tools: Bash(git:*) Read\n---\nSee [a](b.md).",
    b"---\nname: [a]\ndescription: >\n  Use when: asked\nmetadata:\n  a: &x [1, {b: c}]\n  d: *x\n---\n# T",
    b"---\nname: a\nname: b\ndescription: 'x\nallowed-tools:\n  - Bash(git: *)\nuser-invocable: no\n---\n",
    b"---\na: &a [[[[[[[[[[[[x]]]]]]]]]]]]\nb: &b [[[[[[[[[[[[*a]]]]]]]]]]]]\nc: [*b, *b]\n---\n",
    b'#1 "quoted" --- and more',
]


def depth(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(depth, inner), default=-1)


def check(data):
    text = data.decode(errors="replace")
    reads_back(text)
    try:
        skill = skill_file.parse(text, Path("a/SKILL.md"), None)
    except ValueError:
        return
    assert skill.name and "/" not in skill.name and not skill.name.startswith(".")
    assert depth(skill.front_matter) <= front_matter.MAX_DEPTH
    check_skill(skill)
    head = front_matter.split(text)[0]
    if head and "\x1b" not in head and not any("YAML" in warning for warning in skill.warnings):
        for key, value in by_pyyaml(head).items():
            is_made_text = isinstance(skill.front_matter[key], str) and not isinstance(value, str)
            assert is_made_text or skill.front_matter[key] == value


def by_pyyaml(head):
    try:
        return yaml.load(head, yaml.CBaseLoader) or {}
    except yaml.composer.ComposerError as error:
        if "duplicate anchor" not in str(error):  # which YAML allows
            raise
        return {}


def reads_back(description):
    wanted = "".join(filter(str.isprintable, skill_file.one_line(description)))[:1024]
    if wanted.strip():
        name = guides.free_name(description, ())
        skill = guides.checked(text := guides.written(name, description, "Do it."))
        assert (skill.name, skill.front_matter["description"], skill.body) == (name, wanted, "Do it.")
        assert yaml.load(text.split("---", 2)[1], yaml.CBaseLoader)["description"] == wanted
