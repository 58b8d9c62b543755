import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.installs import PYTHONS, UV, from_conda_forge, interpreter, run
from tests.support.tour import take_the_tour

NOBODY = 65534


def works_for(account, python):
    check = [python, "-c", "import sqlite3, ssl, sys; sys.exit(sys.version_info < (3, 11))"]
    try:
        return subprocess.run(check, cwd="/", capture_output=True, **account).returncode == 0
    except OSError:
        return False


@pytest.mark.install
@pytest.mark.timeout(900)
def test_the_tour_needs_no_root_and_only_the_server_extra(wheel):
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        (folder := Path(name)).chmod(0o755)
        usable = (each for each in (interpreter(PYTHONS[0]), "/usr/bin/python3") if works_for(account, each))
        python = next(usable, None) or from_conda_forge(folder / "python", PYTHONS[0])
        run(UV, "venv", "--python", python, folder / "env", umask=0o022)
        install = ("pip", "install", "--compile-bytecode", "--link-mode", "copy", f"{wheel}[server]")
        run(UV, *install, "--python", folder / "env", umask=0o022)
        (home := folder / "home").mkdir()
        if account:
            os.chown(home, NOBODY, NOBODY)
        take_the_tour(home, folder / "env" / "bin", **account)
        (journal,) = home.rglob("ferrule.db")
        assert journal.stat().st_uid != 0
