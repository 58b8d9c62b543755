"""`Jail.command`, with a real shell. Every target here is made by the test itself."""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys

import psutil
import pytest

from ferrule.core.errors import ConfigError
from ferrule.sandbox import Jail
from tests.support.waiting import is_gone, until

pytestmark = pytest.mark.usefixtures("needs_jail")

BARE = {"PATH": "/usr/bin:/bin"}
LINGER = "setsid sleep 600 & echo $TMPDIR; wait"


@pytest.fixture
def work(tmp_path):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    (tmp_path / "home/key").write_text("key")
    (tmp_path / "outside").write_text("outside")
    return tmp_path / "work"


def jail_for(work, **options):
    return Jail(write=[work], home=work.parent / "home", programs=True, **options)


def shell(work, script, **options):
    command = jail_for(work, **options).command("bash", "-c", script)
    return subprocess.run(command, cwd=work, env=BARE, capture_output=True, text=True)


def test_a_shell_does_ordinary_work_in_its_folder(work):
    script = """set -e
        printf '#!/bin/sh\necho ran' > run.sh; chmod +x run.sh; ./run.sh
        mkdir a; touch -d 2020-01-01 a/old; tar cf $TMPDIR/a.tar a; rm -r a; tar xf $TMPDIR/a.tar
        cp -a a b; date -r b/old +%Y; sed -i s/ran/edited/ run.sh; ./run.sh
        yes | head -1; cat <(echo piped); exit 3
    """
    done = shell(work, script)
    assert (done.stdout.split(), done.stderr) == (["ran", "2020", "edited", "y", "piped"], "")
    assert done.returncode == 3


@pytest.mark.skipif(not shutil.which("git", path=BARE["PATH"]), reason="needs git")
def test_git_works(work):
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm first"
    done = shell(work, f"git init -q . && touch a && git add a && {commit} && git log --format=%s")
    assert done.stdout == "first\n", done.stderr


def test_a_shell_changes_nothing_outside_and_cannot_read_the_home(work):
    outside = work.parent / "outside"
    before = outside.stat()
    attempts = [
        "cat ../home/key",
        "ls ../home",
        "echo x >> ../outside",
        "rm -f ../outside",
        "chmod 777 ../outside",
        "ln -s ../outside link; chmod 777 link",
        "touch -c ../outside",
        "chown $UID ../outside",
    ]
    script = "".join(f"({attempt}) && echo '{attempt}'\n" for attempt in attempts)
    assert shell(work, script + "cat ../outside", read=[work.parent]).stdout == "outside"
    assert (outside.stat().st_mode, outside.stat().st_ctime_ns) == (before.st_mode, before.st_ctime_ns)


def test_no_file_becomes_setuid(work):
    shell(work, "touch a; chmod 6755 a")
    assert stat.S_IMODE((work / "a").stat().st_mode) == 0o755


def test_another_process_cannot_be_signalled_or_read(work):
    with subprocess.Popen(["sleep", "600"], env={**BARE, "SHOP_KEY": "not-a-real-key"}) as other:
        try:
            done = shell(work, f"kill {other.pid} && echo killed; cat /proc/{other.pid}/environ")
            assert done.stdout == "" and other.poll() is None
        finally:
            other.kill()


@pytest.mark.parametrize("network", [True, False])
def test_the_network_is_a_choice(work, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        done = shell(work, f"echo hi > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}", network=network)
    assert (done.returncode == 0) is network


def test_python_runs_but_gets_no_unix_socket(work):
    done = shell(work, f"{sys.executable} -c 'import socket; socket.socket(socket.AF_UNIX)'", network=True)
    assert "PermissionError" in done.stderr and "socket.py" in done.stderr


def test_a_missing_program_is_named(work):
    done = subprocess.run(jail_for(work).command("nowhere"), env=BARE, capture_output=True, text=True)
    assert done.returncode == 127 and "cannot run nowhere" in done.stderr


@pytest.mark.parametrize("starter", ["this process", "a process that is killed"])
async def test_nothing_outlives_the_command(work, starter):
    command = jail_for(work).command("bash", "-c", LINGER)
    if starter != "this process":
        script = "import subprocess, sys; from ferrule.sandbox import Jail\n"
        script += "subprocess.run(Jail(programs=True).command('bash', '-c', sys.argv[1]))"
        command = [sys.executable, "-c", script, LINGER]
    with subprocess.Popen(command, env=BARE, stdout=subprocess.PIPE, text=True) as process:
        temp = process.stdout.readline().strip()
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 2 and os.path.isdir(temp)
        process.send_signal(signal.SIGTERM if starter == "this process" else signal.SIGKILL)
    await until(lambda: all(is_gone(child.pid) for child in children))
    assert not os.path.exists(temp)


def test_a_writable_folder_may_not_contain_the_home(work):
    with pytest.raises(ConfigError, match="contains ferrule's home"):
        Jail(write=[work.parent], home=work.parent / "home")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
def test_root_can_write_in_a_granted_folder_of_another_user(work):
    os.chown(work, 65534, 65534)
    assert shell(work, "echo x > a && cat a").stdout == "x\n"


@pytest.mark.slow
def test_a_program_starts_while_more_descriptors_are_in_flight_than_it_may_open(work):
    sender, receiver = socket.socketpair()
    with sender, receiver, open(os.devnull) as parked:
        socket.send_fds(sender, [b"+"], [parked.fileno()] * 200)
        done = shell(work, "ulimit -n", open_files=64)
    assert (done.stdout, done.stderr) == ("64\n", "")
