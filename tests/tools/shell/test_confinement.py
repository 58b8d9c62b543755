import os
import sys

import pytest

import ferrule
from ferrule import ShellTools
from ferrule.sandbox import JailStatus
from ferrule.tools.shell import folders
from ferrule.tools.shell.files import entry_at


async def test_commands_get_the_venv_and_no_secrets_or_other_files(runtime, work, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "not-for-the-shell")
    (tmp_path / "private").write_text("private words")
    async with ShellTools(work) as shell:
        assert "not-for-the-shell" not in await shell.run("env")
        assert await shell.run("python -c 'import sys, pytest; print(sys.prefix)'") == sys.prefix
        for command in ("cat ../private", "touch ../new", f"ls {runtime.journal.home}"):
            result = await shell.run(command)
            assert not result.success and "ShellTools(read=" in result.note
        await shell.write_file(f"{await shell.run('echo $TMPDIR')}/a", "scratch")
        assert await shell.run("cat $TMPDIR/a") == "scratch"


async def test_pytest_runs_from_the_venv_that_ferrule_is_installed_in(shell):
    await shell.write_file("test_a.py", "def test_a(tmp_path): assert tmp_path.is_dir()")
    result = await shell.run("pytest -q", timeout=300)
    assert result.success and "1 passed" in result, str(result)


@pytest.mark.slow
async def test_a_new_venv_gets_a_pip_that_works(shell):
    pytest.importorskip("ensurepip")
    result = await shell.run("python -m venv env && env/bin/pip --version", timeout=300)
    assert result.startswith("pip "), str(result)


async def test_file_methods_stay_in_the_folders_whatever_the_links(shell, work, tmp_path):
    (tmp_path / "private").write_text("private words")
    (work / "file").symlink_to(tmp_path / "private")
    (work / "up").symlink_to(tmp_path)
    (work / "dangling").symlink_to(tmp_path / "new")
    for name in ("../private", "file", "up/private", "dangling"):
        with pytest.raises(PermissionError, match=r"ShellTools\(read=\["):
            await shell.read(name)
        with pytest.raises(PermissionError, match=r"ShellTools\(write=\["):
            await shell.write_file(name, "x")
    assert (tmp_path / "private").read_text() == "private words" and not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["up/private", "file"])
def test_a_link_that_appears_after_the_check_is_not_followed(work, tmp_path, name):
    (tmp_path / "private").write_text("private words")
    (work / "up").symlink_to(tmp_path)
    (work / "file").symlink_to(tmp_path / "private")
    with pytest.raises(OSError, match=name), entry_at(work, work / name) as entry:
        entry.read()


async def test_grants_widen_commands_and_file_methods_alike(runtime, work, tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "in/a").write_text("a\n")
    async with ShellTools(work, read=[tmp_path / "in"], write=[tmp_path / "out"]) as shell:
        assert (await shell.run("cp ../in/a ../out/a && ! touch ../in/b")).success
        await shell.write_file("../out/b", (await shell.read("../in/a")).text)
        with pytest.raises(PermissionError):
            await shell.replace("../in/a", "a", "b")
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "b"]


async def test_a_toolchain_on_the_path_works_without_what_lies_beside_it(
    runtime, work, tmp_path, monkeypatch
):
    kit = tmp_path / "kit"
    for name, text in {
        "bin/hi": f"#!/bin/sh\ncat {kit}/lib/hi",
        "lib/hi": "hi",
        "credentials": "key",
    }.items():
        (kit / name).parent.mkdir(parents=True, exist_ok=True)
        (kit / name).write_text(text)
    (kit / "bin/hi").chmod(0o755)
    (work / "bin").symlink_to(kit)
    monkeypatch.setenv("PATH", f"{kit}/bin:{work}/bin:{os.environ['PATH']}")
    async with ShellTools(work) as shell:
        assert await shell.run(f"hi; cat {kit}/credentials") == "hi"


async def test_a_folder_that_holds_the_home_is_refused(runtime):
    with pytest.raises(ferrule.ConfigError, match="FERRULE_HOME"):
        await ShellTools(runtime.journal.home.parent).run("true")


async def test_a_folder_that_holds_the_project_is_warned_of_once(runtime, work, tmp_path, caplog):
    await ShellTools(work).write_file("a", "")
    await ShellTools(tmp_path, confine=False).write_file("a", "")
    assert not caplog.text
    for _ in range(2):
        await ShellTools(tmp_path).write_file("a", "")
    assert caplog.text.count("holds the project's own code") == 1


async def test_with_no_jail_it_warns_once_and_the_file_methods_stay_confined(
    runtime, work, monkeypatch, caplog
):
    monkeypatch.setattr(folders, "jail_status", lambda: JailStatus(False, "this test took it away"))
    async with ShellTools(work) as shell:
        assert [await shell.run("echo hi; exit") for _ in range(2)] == ["hi", "hi"]
        with pytest.raises(PermissionError):
            await shell.write_file("../a", "")
    assert caplog.text.count("all your rights") == 1
