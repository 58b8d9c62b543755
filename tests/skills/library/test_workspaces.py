import pytest

from ferrule.core.errors import ConfigError
from ferrule.skills.scanning import scan_folder
from tests.support.skills import tree, write_skill


@pytest.fixture
def work(tmp_path, library):
    write_skill(library.shelf.custom, "notes")
    (library.shelf.custom / "tips.md").write_text("Tips.")
    (folder := tmp_path / "work").mkdir()
    return folder


async def test_every_backend_gets_the_skills_and_undo_leaves_no_trace(admin, work):
    (work / ".github").mkdir()
    arguments = {"names": ["notes", "tips"], "workspace": str(work), "backends": ["all"]}
    assert {link.status for link in await admin("materialize", **arguments)} == {"linked"}
    for folder in (".claude", ".codex", ".agents", ".factory", ".github"):
        assert {skill.name for skill in scan_folder(work / folder / "skills").skills} == {"notes", "tips"}
    assert {link.status for link in await admin("materialize", **arguments)} == {"unchanged"}
    [link] = await admin("unmaterialize", workspace=str(work), names=["tips"], backends=["droid"])
    assert link.path == str(work / ".factory/skills/tips")
    await admin("unmaterialize", workspace=str(work))
    assert tree(work) == [".github"]


async def test_what_ferrule_did_not_make_is_never_touched(admin, library, work):
    write_skill(work / ".claude/skills", "notes", "Mine.")
    (work / ".cursor/skills").mkdir(parents=True)
    (work / ".cursor/skills/notes").symlink_to(library.shelf.custom / "notes")
    links = await admin(
        "materialize", names=["notes"], workspace=str(work), backends=["claude", "cursor", "qwen"]
    )
    assert [link.status for link in links] == ["kept", "unchanged", "linked"]
    (work / ".qwen/skills/notes").unlink()
    write_skill(work / ".qwen/skills", "notes", "Mine too.")
    before = tree(work)
    assert [link.status for link in await admin("unmaterialize", workspace=str(work))] == ["kept"]
    assert tree(work) == before


async def test_a_folder_that_leads_out_or_is_a_file_stops_everything(admin, work, user_home):
    (work / ".claude").symlink_to(user_home)
    (work / ".codex").touch()
    for backend, why in (
        ("claude", "leads out"),
        ("codex", "not a folder"),
        ("claud", "did you mean claude"),
    ):
        with pytest.raises(ConfigError, match=why):
            await admin("materialize", names=["notes"], workspace=str(work), backends=["agents", backend])
    assert tree(work) == [".claude", ".codex"] and tree(user_home) == []


async def test_links_follow_an_override_and_go_with_a_removed_skill(admin, library, work):
    await admin("tag", name="ferrule-tools", audience_tags=["dev"])
    await admin("materialize", tag="dev", workspace=str(work))
    write_skill(library.shelf.custom, "ferrule-tools", "Ours.")
    await admin("materialize", tag="dev", workspace=str(work))
    assert scan_folder(work / ".claude/skills").skills[0].body == "Ours."
    assert len((await admin("remove", name="ferrule-tools")).unlinked) == 2
    assert tree(work) == []


async def test_scan_finds_other_agents_skills_once_and_compares_them(admin, work, user_home, tmp_path):
    write_skill(tmp_path / ".github/skills", "review")
    shared = write_skill(user_home / ".agents/skills", "notes")
    write_skill(user_home / ".config/opencode/skills", "tips")
    (user_home / ".claude/skills").mkdir(parents=True)
    (user_home / ".claude/skills/notes").symlink_to(shared)
    (user_home / ".claude/skills/gone").symlink_to("nowhere")
    assert [(each.name, each.backend, each.status) for each in await admin("scan")] == [
        ("review", "copilot", "new"),
        ("notes", "agents", "installed"),
        ("gone", "claude", "unreadable"),
        ("tips", "opencode", "differs"),
    ]
