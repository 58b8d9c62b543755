"""The forkserver and its guests live exactly as long as they should."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import venv
from pathlib import Path

import psutil
import pytest

import ferrule
from ferrule.core.errors import ConfigError
from ferrule.sandbox import SandboxSpec, open_sandbox
from tests.sandbox.host import NOW, SmallHost
from tests.support.waiting import is_gone, until

pytestmark = pytest.mark.usefixtures("needs_jail")

SCRIPT = """
import asyncio, os, sys
from ferrule.sandbox import SandboxSpec, open_sandbox

async def main():
    sandbox = await open_sandbox(SandboxSpec(), None)
    for code in sys.argv[1:]:
        cell = await sandbox.run(code, {}, 0)
        print(cell.error.splitlines()[-1] if cell.error else cell.stdout.strip(), flush=True)

asyncio.run(main())
"""


async def add_in_a_sandbox(number):
    host = SmallHost()
    sandbox = await open_sandbox(SandboxSpec(), host)
    try:
        return (await sandbox.run(f"return self.add({number}, 1)", host.names, NOW)).value
    finally:
        await sandbox.close()


def lines_of(python, *cells, script=SCRIPT, **options):
    done = subprocess.run([python, "-c", script, *cells], capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


async def test_several_threads_and_loops_share_the_forkserver():
    async def several(first):
        return await asyncio.gather(*map(add_in_a_sandbox, range(first, first + 10)))

    results = await asyncio.gather(*(asyncio.to_thread(asyncio.run, several(n)) for n in range(0, 40, 10)))
    assert [value for part in results for value in part] == list(range(1, 41))


async def test_closing_leaves_no_process_or_descriptor(box):
    forkserver = psutil.Process(box.sandbox.pid).parent()
    await box.sandbox.close()
    before = psutil.Process().num_fds()
    await asyncio.gather(*map(add_in_a_sandbox, range(10)))
    assert forkserver.children() == [] and psutil.Process().num_fds() <= before
    await until(lambda: forkserver.num_fds() < 10)


async def test_the_forkservers_death_stops_its_guests_and_the_next_sandbox_works(box):
    folder = await box.value("import os\nreturn os.getcwd()")
    psutil.Process(box.sandbox.pid).parent().kill()
    await until(lambda: is_gone(box.sandbox.pid))
    cell = await box.run("1")
    assert cell.stopped and "lost its forkserver" in cell.error and not os.path.exists(folder)
    assert await add_in_a_sandbox(1) == 2


@pytest.mark.slow
async def test_a_thread_left_spinning_is_stopped(start):
    box = await start(timeout_s=0.5)
    await box.run(
        "import threading\ndef spin():\n    while True: pass\nthreading.Thread(target=spin).start()"
    )
    await until(lambda: is_gone(box.sandbox.pid))
    assert "threads kept computing" in (await box.run("1")).error


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
async def test_nothing_outlives_the_host(number):
    command = [sys.executable, "-c", SCRIPT, "import os; os.getcwd()", "while True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        folder = process.stdout.readline().strip()
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) == 2 and os.path.isdir(folder)
        process.send_signal(number)
    await until(lambda: all(is_gone(child.pid) for child in children))
    assert not os.path.exists(folder)


def test_a_project_with_its_own_venv_and_an_editable_install_stays_unreadable(tmp_path):
    venv.create(tmp_path / ".venv", symlinks=True)
    packages = next(tmp_path.glob(".venv/lib/*/site-packages"))
    (packages / "installed.py").write_text("NAME = 'installed'")
    paths = [tmp_path, Path(ferrule.__file__).parents[1], sysconfig.get_path("purelib")]
    (packages / "editable.pth").write_text("\n".join(map(str, paths)))
    (tmp_path / "shop.py").write_text("KEY = 1")
    cells = ["import installed; installed.NAME", "import shop", f"open('{tmp_path}/shop.py')"]
    lines = lines_of(tmp_path / ".venv/bin/python", *cells, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert [line.partition(":")[0] for line in lines] == [
        "installed",
        "ModuleNotFoundError",
        "PermissionError",
    ]


def test_without_a_jail_nothing_runs_unless_asked(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    script = """
        import asyncio
        from ferrule.sandbox import SandboxSpec, jail_status, open_sandbox
        async def main():
            print(jail_status().available)
            try:
                await open_sandbox(SandboxSpec(executor="cpython"), None)
            except ValueError as error:
                print(error)
            sandbox = await open_sandbox(SandboxSpec(executor="cpython", confine=False), None)
            print((await sandbox.run("return 1", {}, 0)).value)
        asyncio.run(main())
    """
    environment = {"PYTHONPATH": str(tmp_path / "site-packages")}
    available, error, value = lines_of(sys.executable, script=textwrap.dedent(script), env=environment)
    assert (available, value) == ("False", "1")
    assert "apt install libseccomp2" in error and "confine=False" in error


@pytest.mark.skipif(os.getuid() != 0, reason="every other test already runs without root")
def test_the_jail_needs_no_root():
    nobody, python = 65534, "/usr/bin/python3"
    probe = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
    if not os.path.exists(python) or subprocess.run(probe).returncode:
        pytest.skip("needs a system Python, 3.11 or later, that any user can run")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        packages, installed = Path(folder, "site-packages"), Path(sysconfig.get_path("purelib"))
        shutil.copytree(Path(ferrule.__file__).parent, packages / "ferrule")
        shutil.copytree(installed / "py_landlock", packages / "py_landlock")
        shutil.copy(installed / "pyseccomp.py", packages)
        Path(folder, "public").write_text("x")
        cells = ["import os; os.getuid()", f"open('{folder}/public')", "os.fork()"]
        lines = lines_of(python, *cells, user=nobody, cwd=folder, env={"PYTHONPATH": str(packages)})
    assert [line.partition(":")[0] for line in lines] == [str(nobody), "PermissionError", "PermissionError"]


@pytest.mark.parametrize(
    "options", [{"executor": "lua"}, {"memory_mb": 1}, {"timeout_s": 0}, {"timeout_s": float("nan")}]
)
async def test_a_bad_setting_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options)).removesuffix("_s")):
        await open_sandbox(SandboxSpec(**options), SmallHost())
