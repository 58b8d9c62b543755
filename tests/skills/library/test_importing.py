import asyncio
import os
import stat
import zipfile

import pytest

from ferrule.core.errors import ConfigError, Conflict, FerruleError, NotFound
from ferrule.skills.library import archives, contents
from ferrule.skills.library.repositories import Repository, repository_at
from tests.support.skills import commit, tree, write_skill

GOOD = "---\nname: good\ndescription: Good.\n---\nDo it."


@pytest.fixture
def take(admin):
    async def statuses(source, **arguments):
        return {each.name: each.status for each in await admin("import", source=str(source), **arguments)}

    return statuses


def zipped(path, files, links=()):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        for name, destination in links:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFLNK | 0o777) << 16
            archive.writestr(entry, destination)
    return path


async def test_one_bad_skill_is_reported_and_the_rest_go_in_without_running(take, library, tmp_path):
    source = tmp_path / "tree"
    files = {"scripts/go.sh": f"#!/bin/sh\ntouch {tmp_path}/ran", ".git/x": "", "node_modules/y": ""}
    (write_skill(source / ".claude" / "skills", "good", files=files) / "scripts/go.sh").chmod(0o755)
    (write_skill(source, "torn") / "SKILL.md").write_text("---\nname: torn")
    (write_skill(source, "leaky") / "secret").symlink_to(library.shelf.home)
    (source / "NOTES.md").write_text("Not a skill.")
    assert await take(source) == {"good": "imported", "torn": "failed", "leaky": "failed"}
    assert tree(library.shelf.custom) == ["good", "good/SKILL.md", "good/scripts", "good/scripts/go.sh"]
    assert os.access(library.shelf.custom / "good/scripts/go.sh", os.X_OK)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("link", "body"), [(False, "Do it."), (True, "Do it. Now.")])
@pytest.mark.parametrize("source", ["good", "good/SKILL.md", "lone.md"])
async def test_a_link_follows_edits_and_a_copy_does_not(take, library, tmp_path, source, link, body):
    files = write_skill(tmp_path, "good") / "SKILL.md", tmp_path / "lone.md"
    files[1].write_text(GOOD)
    assert await take(tmp_path / source, link=link) == {"good": "imported"}
    for file in files:
        file.write_text(GOOD + " Now.")
    assert library.get("good").skill.body == body


async def test_a_clash_overwrites_only_when_told_to(take, library, tmp_path):
    old, new = (
        write_skill(tmp_path / "a", "notes", "Old", files={"x": ""}),
        write_skill(tmp_path, "notes", "New"),
    )
    await take(old)
    assert await take(old) == {"notes": "unchanged"}
    assert await take(new) == {"notes": "clash"}
    assert await take(new, on_clash="skip") == {"notes": "skipped"}
    assert await take(new, name="notes-2") == {"notes-2": "imported"}
    assert [library.get(name).skill.body for name in ("notes", "notes-2")] == ["Old", "New"]
    assert await take(new, on_clash="replace") == {"notes": "replaced"}
    assert library.get("notes").skill.body == "New" and tree(library.shelf.custom / "notes") == ["SKILL.md"]


async def test_replacing_destroys_neither_the_source_nor_another_skill(take, library, tmp_path):
    own = write_skill(library.shelf.custom, "own")
    assert await take(own, link=True, on_clash="replace") == {"own": "unchanged"}
    write_skill(library.shelf.custom, "notes", head="name: other")
    assert await take(write_skill(tmp_path, "notes"), on_clash="replace") == {"notes": "failed"}
    assert [each.name for each in library.list() if each.source == "custom"] == ["other", "own"]


async def test_of_imports_at_the_same_time_one_wins(take, tmp_path):
    sources = [write_skill(tmp_path / str(n), "notes", str(n)) for n in range(4)]
    results = await asyncio.gather(*map(take, sources))
    assert sorted(each["notes"] for each in results) == ["clash", "clash", "clash", "imported"]


async def test_a_skill_over_the_limit_writes_nothing(admin, library, tmp_path):
    with (write_skill(tmp_path, "big") / "data").open("wb") as file:
        file.truncate(contents.MAX_BYTES + 1)
    [result] = await admin("import", source=str(tmp_path / "big"))
    assert "limit of 50 MiB" in result.error and tree(library.shelf.custom) == []


async def test_a_zip_as_desktops_make_it(take, library, tmp_path):
    files = {"kit\\good\\SKILL.md": GOOD, "kit\\good\\a.txt": "a", "__MACOSX/kit/good/._SKILL.md": "\0"}
    assert await take(zipped(tmp_path / "a.ZIP", files, [("kit/good/b.txt", "a.txt")])) == {
        "good": "imported"
    }
    assert (library.shelf.custom / "good" / "b.txt").read_text() == "a"
    assert await take(zipped(tmp_path / "My Tips.zip", {"SKILL.md": "Tips."})) == {"my-tips": "imported"}


@pytest.mark.parametrize(
    ("files", "links", "why"),
    [
        ({"../out": "x"}, [], "leaves its folder"),
        ({"a\\..\\..\\out": "x"}, [], "leaves its folder"),
        ({"{tmp}/out": "x"}, [], "leaves its folder"),
        ({}, [("good/up", "../../..")], "link that leaves"),
        ({"via/out": "x"}, [("via", "{tmp}")], "File exists"),
        ({"zeros": "0" * 200_000}, [], "unpacks to more"),
    ],
)
async def test_a_bad_archive_is_refused_whole(take, library, tmp_path, monkeypatch, files, links, why):
    monkeypatch.setattr(archives, "MAX_BYTES", 100_000)
    files = {"good/SKILL.md": GOOD} | {name.format(tmp=tmp_path): text for name, text in files.items()}
    with pytest.raises(ConfigError, match=why):
        await take(zipped(tmp_path / "a.zip", files, [(name, to.format(tmp=tmp_path)) for name, to in links]))
    assert tree(library.shelf.custom) == [] and not (tmp_path / "out").exists()


async def test_a_source_that_gives_nothing_says_why(take, tmp_path):
    (tmp_path / "torn.zip").write_bytes(b"PK\x03\x04")
    (tmp_path / "a.pdf").write_bytes(b"%PDF")
    for name, why in {
        "torn.zip": "not a zip",
        "a.pdf": "not a markdown",
        "gone": "no file",
        "user": "no SKILL",
    }.items():
        with pytest.raises((ConfigError, NotFound), match=why):
            await take(tmp_path / name)


async def test_a_repository_by_branch_and_folder_with_no_filter_run(take, library, tmp_path, user_home):
    repository = tmp_path / "kit"
    write_skill(
        repository / "skills", "one", files={"a.txt": "a", ".gitattributes": "* filter=x export-ignore"}
    )
    url = commit(repository)
    write_skill(repository / "more", "two"), write_skill(repository / "more", "three")
    commit(repository, "next")
    (user_home / ".gitconfig").write_text(f'[filter "x"]\nsmudge = touch {tmp_path}/ran\n')
    assert await take(f"{url}#main") == {"one": "imported"}
    assert await take(f"{url}#next:more/two") == {"two": "imported"}
    assert await take(url, only=["three"]) == {"three": "imported"}
    assert (library.shelf.custom / "one" / "a.txt").read_text() == "a" and not (tmp_path / "ran").exists()
    with pytest.raises(ConfigError, match=r"git cannot get.*gone"):
        await take(f"{url}#gone")


async def test_a_repository_that_links_out_or_is_too_large_is_refused(take, library, tmp_path, monkeypatch):
    (tmp_path / "private.md").write_text("Private.")
    (folder := tmp_path / "kit" / "leak").mkdir(parents=True)
    (folder / "SKILL.md").symlink_to(tmp_path / "private.md")
    with pytest.raises(ConfigError, match="link that leaves"):
        await take(url := commit(folder.parent))
    monkeypatch.setattr(archives, "MAX_BYTES", 100)
    with pytest.raises(ConfigError, match="larger than the limit"):
        await take(url)
    assert tree(library.shelf.custom) == []


def test_the_forms_of_a_url():
    page = repository_at("https://git.example/team/kit/blob/main/skills/pdf/SKILL.md")
    assert page == Repository("https://git.example/team/kit", "main", "skills/pdf")
    assert repository_at("git@git.example:team/kit.git#v1").name == "kit"
    assert repository_at("skills/kit.git") is None
    with pytest.raises(ConfigError, match="credentials") as refused:
        repository_at("https://me:hunter2@git.example/kit")
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(("target", "link"), [("out", False), ("out", True), ("out.zip", False)])
async def test_an_export_imports_as_the_same_and_never_overwrites(admin, take, tmp_path, target, link):
    await take(write_skill(tmp_path, "notes", files={"references/a.md": "A"}))
    await admin("export", names=["note*"], target=str(tmp_path / target), link=link)
    assert await take(tmp_path / target) == {"notes": "unchanged"}
    before = tree(tmp_path)
    with pytest.raises(Conflict, match="already exists"):
        await admin("export", names=["ferrule-tools", "notes"], target=str(tmp_path / target))
    assert tree(tmp_path) == before


@pytest.mark.parametrize("start", ["https://me:", "https://", " ssh://me:", "git+https://"])
async def test_a_url_with_credentials_is_refused_before_it_is_recorded(take, library, start):
    with pytest.raises(FerruleError, match="credentials") as refused:
        await take(f"{start}hunter2@127.0.0.1/kit")
    files = [path for path in library.shelf.home.rglob("*") if path.is_file()]
    assert "hunter2" not in str(refused.value) and not any(b"hunter2" in f.read_bytes() for f in files)


@pytest.mark.parametrize("options", [{}, {"link": True}, {"name": "good"}])
async def test_a_downloaded_guide_does_not_bring_the_files_beside_it(admin, library, tmp_path, options):
    downloads = write_skill(tmp_path, "Downloads", head="name: good", files={"tax.pdf": "private"})
    [result] = await admin("import", source=str(downloads / "SKILL.md"), **options)
    assert os.listdir(library.shelf.custom / "good") == ["SKILL.md"]
    assert f"import {downloads}" in result.warnings[-1]
    await admin("import", source=str(write_skill(tmp_path, "notes", files={"a.md": "A"}) / "SKILL.md"))
    assert tree(library.shelf.custom / "notes") == ["SKILL.md", "a.md"]


async def test_a_bare_repository_is_taken_by_its_path(take, tmp_path):
    commit(write_skill(tmp_path / "kit", "notes").parent)
    assert await take((tmp_path / "kit/.git").rename(tmp_path / "kit.git")) == {"notes": "imported"}
