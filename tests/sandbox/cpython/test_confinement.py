"""What code cannot reach. Every target here is made by the test itself."""

import os
import socket
import subprocess
import sys
import tempfile

import pytest

from ferrule.core.errors import ConfigError
from ferrule.sandbox.cpython.process import FORKSERVER
from tests.support.waiting import is_gone


async def refused(box, code):
    error = (await box.run(f"import os, socket, subprocess\n{code}")).error or ""
    return "PermissionError" in error or "Invalid cross-device link" in error


@pytest.fixture
def project(tmp_path):
    for name in ("home", "data", "out"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    return tmp_path


async def test_the_environment_is_empty(start, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "not-a-real-key")
    FORKSERVER.stop()
    box = await start()
    code = "import ctypes, os\nreturn [dict(os.environ), ctypes.CDLL(None).getenv(b'SHOP_KEY')]"
    assert await box.value(code) == [{}, 0]
    assert await refused(box, "open('/proc/self/environ')")


async def test_files_are_out_of_reach_without_a_grant(box, project):
    for code in ("open('{}/data/file')", "os.listdir('{}')", "open('{}/new', 'w')", "os.mkdir('{}/new')"):
        assert await refused(box, code.format(project)), code
    assert await refused(box, f"open({__file__!r})")


async def test_grants_allow_what_they_name_and_no_more(start, project, monkeypatch):
    monkeypatch.chdir(project)
    box = await start(read=["data"], write=["out"], home=project / "home")
    await box.printed("with open('out/copy', 'w') as file:\n    file.write(open('data/file').read())")
    assert (project / "out/copy").read_text() == "data"
    for code in (
        "open('data/file', 'a')",
        "os.open('data/file', os.O_RDONLY | os.O_TRUNC)",
        "os.truncate('data/file', 0)",
        "os.remove('data/file')",
        "os.rename('data/file', 'out/moved')",
        "os.link('data/file', 'out/linked')",
        "os.symlink('../home/file', 'out/link'); open('out/link')",
        "os.chmod('data/file', 0o777)",
        "os.chown('data/file', os.getuid(), -1)",
        "os.utime('data/file', (0, 0))",
        "os.setxattr('data/file', 'user.a', b'')",
        "os.open('out/setuid', os.O_CREAT | os.O_WRONLY, 0o4755)",
    ):
        assert await refused(box, code), code
    assert (project / "data/file").read_text() == "data"


async def test_the_home_stays_unreadable_inside_a_granted_folder(start, project):
    (project / "shortcut").symlink_to("home")
    box = await start(read=[project], home=project / "home")
    assert await box.value(f"return open('{project}/data/file').read()") == "data"
    for code in ("open('{}/home/file')", "open('{}/shortcut/file')", "os.listdir('{}/home')"):
        assert await refused(box, code.format(project)), code


@pytest.mark.parametrize(
    ("kind", "folder", "why"),
    [
        ("write", ".", "contains ferrule's home"),
        ("write", "shortcut", "contains ferrule's home"),
        ("read", "home/file", "is in ferrule's home"),
        ("read", "missing", "No such file or directory; create it"),
    ],
)
async def test_a_bad_grant_is_refused_at_the_start(start, project, kind, folder, why):
    (project / "shortcut").symlink_to("home")
    with pytest.raises(ConfigError, match=why):
        await start(**{kind: [project / folder]}, home=project / "home")


async def test_each_sandbox_has_a_private_temporary_folder_that_goes_with_it(start):
    one, other = await start(), await start()
    code = "import os\nos.makedirs('a/b')\nos.mkdir('a/shut', 0)\nopen('a/b/c', 'w')\nreturn os.getcwd()"
    folder = await one.value(code)
    assert await refused(other, f"open('{folder}/a/b/c')")
    await one.sandbox.close()
    assert not os.path.exists(folder)


@pytest.mark.parametrize(
    ("family", "kind"), [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_STREAM")]
)
async def test_no_socket_opens(box, family, kind):
    listener = socket.socket(getattr(socket, family), getattr(socket, kind))
    with tempfile.TemporaryDirectory() as folder, listener:
        listener.bind(f"{folder}/socket" if family == "AF_UNIX" else ("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        code = f"socket.socket(socket.{family}, socket.{kind}).connect({listener.getsockname()!r})"
        assert await refused(box, code)


@pytest.mark.parametrize(
    "code", ["subprocess.run(['/bin/true'])", "os.fork()", "os.execv('/bin/true', ['x'])"]
)
async def test_no_program_starts(box, code):
    assert await refused(box, code)


async def test_another_process_cannot_be_signalled_read_or_limited(box):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as other:
        try:
            for code in (
                f"os.kill({other.pid}, 15)",
                f"open('/proc/{other.pid}/environ')",
                f"import resource; resource.prlimit({other.pid}, resource.RLIMIT_CPU, (1, 1))",
                f"import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {other.pid})",
            ):
                assert await refused(box, code), code
            assert other.poll() is None
        finally:
            other.kill()


async def test_a_sandbox_holds_no_descriptor_but_its_channel(start):
    boxes = [await start() for _ in range(40)]
    assert sorted(os.listdir(f"/proc/{boxes[-1].sandbox.pid}/fd")) == ["0", "1", "2", "3"]


async def test_the_memory_limit_cannot_be_raised(box):
    code = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))"
    assert "not allowed to raise" in (await box.run(code)).error


async def test_r42_a_stopped_cell_never_writes_its_file(start, host, tmp_path):
    host.real_sleep = True
    box = await start(timeout_s=1, write=[tmp_path])
    cell = await box.run(f"import time\nprint('so far')\ntime.sleep(3)\nopen('{tmp_path}/late', 'w')")
    assert "timed out" in cell.error and "time.sleep(3)" in cell.error and cell.stdout == "so far\n"
    assert is_gone(box.sandbox.pid) and not (tmp_path / "late").exists()


async def test_confine_false_lifts_the_jail(start, project):
    assert await (await start(confine=False)).value(f"return open('{project}/data/file').read()") == "data"


async def test_without_the_jail_a_copy_keeps_its_mode(start, tmp_path):
    (tmp_path / "script").touch(0o700)
    await (await start(confine=False)).printed(
        f"import shutil; shutil.copy('{tmp_path}/script', '{tmp_path}/copy')"
    )
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o700
