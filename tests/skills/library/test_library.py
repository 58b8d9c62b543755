import json
import shutil

import pytest

from ferrule.core.errors import Conflict, InvalidCall, NotFound
from ferrule.skills.library.library import Library
from tests.support.skills import write_skill


def extension(library, name, *skills, file="ferrule-extension.json", **more):
    (folder := library.shelf.extensions / name).mkdir(parents=True)
    manifest = {"name": name, "version": "1", "contributes": {"skills": skills}, **more}
    (folder / file).write_text(json.dumps(manifest), encoding="utf-8-sig")
    return folder


def test_what_is_dropped_in_changed_or_deleted_is_noticed_at_once(library):
    assert not [each for each in library.list() if each.source == "custom"]
    folder = write_skill(library.shelf.custom, "notes", "One.")
    for name in ("tips.md", "README.md"):
        (library.shelf.custom / name).write_text("Some tips.")
    assert [each.name for each in library.list() if each.source == "custom"] == ["notes", "tips"]
    write_skill(library.shelf.custom, "notes", "Two.")
    assert library.get("Notes").skill.body == "Two."
    with pytest.raises(NotFound, match="did you mean notes"):
        library.get("note")
    shutil.rmtree(folder)
    with pytest.raises(NotFound):
        library.get("notes")


def test_each_source_overrides_the_one_before(library, tmp_path):
    folders = {
        "extension": extension(library, "kit", {"path": "ferrule-calls"}),
        "custom": library.shelf.custom,
        "project": tmp_path / "skills",
    }
    for earlier, (source, folder) in zip(("builtin", *folders), folders.items(), strict=False):
        write_skill(folder, "ferrule-calls", source)
        found = library.get("ferrule-calls")
        assert (found.source, found.skill.body, found.overrides) == (source, source, earlier)
        assert found.auto_inject


def test_two_of_one_name_in_a_source_are_reported_with_both_paths(library):
    a, b = (write_skill(library.shelf.custom, folder, head="name: same") for folder in "ab")
    [problem] = library.problems()
    assert str(a) in problem.message and str(b) in problem.message


@pytest.mark.parametrize("other", ["Default", "../default", "default/."])
async def test_a_tenant_sees_only_its_own_skills(admin, library, tmp_path, other):
    await admin("import", source=str(write_skill(tmp_path, "notes")), tenant=other)
    assert await admin("list", source="custom") == []
    assert Library(library.shelf.home, other).get("notes").source == "custom"


def test_a_manifest_names_its_skills_and_cannot_reach_outside(library, tmp_path):
    entries = {"name": "tips", "description": "Good\ntips", "path": "t.md"}, {"path": "../../x"}, {}
    hook = {"onInstall": f"touch {tmp_path}/ran"}
    (extension(library, "kit", *entries, file="nomi-extension.json", lifecycle=hook) / "t.md").write_text(
        "Hi"
    )
    extension(library, "system-kit")
    (extension(library, "torn") / "ferrule-extension.json").write_text("{")
    tips = library.get("tips")
    assert (tips.extension, tips.skill.description, tips.skill.body) == ("kit", "Good tips", "Hi")
    reasons = "leaves the extension's", "needs a path", "may not start with", "not valid JSON"
    assert all(why in problem.message for why, problem in zip(reasons, library.problems(), strict=True))
    assert not (tmp_path / "ran").exists()


def test_a_package_brings_skills_without_being_imported(library, tmp_path, monkeypatch):
    site = tmp_path / "site"
    write_skill(site / "acme_kit" / "guides", "invoices")
    (site / "acme_kit" / "__init__.py").write_text("raise SystemError")
    (info := site / "acme_kit-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-kit\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ferrule.skills]\nacme = acme_kit.guides\nbad = acme_kit:x\n")
    monkeypatch.syspath_prepend(site)
    assert library.get("invoices").extension == "acme"
    assert ["SystemError" in problem.message for problem in library.problems()] == [True]


async def test_tags_are_kept_by_kind_and_select_skills(admin):
    await admin("tag", name="ferrule-tools", audience_tags=["Dev", " Dev "], scenario_tags=["build"])
    tagged = await admin("tag", name="ferrule-tools", scenario_tags=[])
    assert (tagged.audience_tags, tagged.scenario_tags) == (("Dev",), ())
    assert await admin("list", tag="dev") == [tagged] == await admin("list", query="EFFECT class")
    with pytest.raises(InvalidCall):
        await admin("tag", name="ferrule-tools", audience_tags=["x" * 65])


async def test_removing_never_deletes_an_original(admin, library, tmp_path):
    original = write_skill(tmp_path / "mine", "notes")
    await admin("import", source=str(original), link=True)
    await admin("remove", name="notes")
    (library.shelf.custom / "tree").symlink_to(tmp_path / "mine")
    with pytest.raises(ValueError, match="comes through the link"):
        await admin("remove", name="notes")
    with pytest.raises(Conflict, match="is builtin"):
        await admin("remove", name="ferrule-tools")
    for name in ("..", ".", str(original)):
        with pytest.raises(NotFound):
            await admin("remove", name=name)
    assert (original / "SKILL.md").exists()


async def test_a_skill_that_cannot_be_read_says_why_and_can_be_removed(admin, library):
    (write_skill(library.shelf.custom, "torn") / "SKILL.md").write_text("---\nname: torn")
    with pytest.raises(NotFound, match="never closed"):
        await admin("show", name="torn")
    await admin("remove", name="torn")
    assert (await admin("status")).problems == ()


@pytest.mark.parametrize(
    ("head", "kind", "finding"),
    [
        ("description: D", "errors", "name is required"),
        ("name: notes", "errors", "description is required"),
        ("name: other\ndescription: D", "errors", "that of its folder"),
        ("name: no--tes\ndescription: D", "errors", "single hyphens"),
        ("name: Notes\ndescription: D", "errors", "lower-case"),
        ("name: notes\ndescription: " + "x" * 1025, "errors", "has 1,025"),
        ("name: notes\ndescription: a: b", "errors", "not valid YAML (line 3"),
        ("name: notes\ndescription: D\ncompatibility: " + "x" * 501, "errors", "has 501"),
        ("name: notes\ndescription: D\nmetadata:\n  a: [b]", "errors", "text to text"),
        ("name: notes\ndescription: D\nlicence: MIT", "warnings", "did you mean license"),
        ("name: notes\ndescription: D\nallowed-tools: A, B", "warnings", "spaces between"),
        ("name: notes\ndescription: D", "warnings", "gone.md leads to no file"),
    ],
    ids=range(12),
)
async def test_check_finds_what_the_specification_rules_out(admin, tmp_path, head, kind, finding):
    folder = write_skill(tmp_path, "notes", "[a](gone.md) [b](SKILL.md#top) `[c](code.md)`", head=head)
    [checked] = await admin("check", targets=[str(folder)])
    assert finding in "\n".join(getattr(checked, kind))
    assert bool(checked.errors) == (kind == "errors")
    assert sum("the link to" in warning for warning in checked.warnings) == 1


def test_an_extension_with_no_manifest_is_reported(library):
    write_skill(library.shelf.extensions / "kit", "notes")
    [problem] = library.problems()
    assert problem.message.endswith("kit is left out: it has no ferrule-extension.json")


async def test_check_accepts_the_keys_that_ferrule_acts_on(admin, tmp_path):
    head = "name: notes\ndescription: Notes.\ndisable-model-invocation: true\nuser-invocable: true"
    [checked] = await admin("check", targets=[str(write_skill(tmp_path, "notes", head=head))])
    assert checked.errors == checked.warnings == ()
