import shutil
from contextlib import closing
from pathlib import Path

import pytest

from ferrule.journal.journal import Journal
from ferrule.store.home import find_home
from tests.support.commands import Commands


@pytest.fixture
def cli(tmp_path):
    """The command, in a project that serves the bank."""
    Journal(find_home()).close()  # made here, so that no process has to load the migrations
    shutil.copy(Path(__file__).parents[1] / "support" / "bank.py", tmp_path)
    (tmp_path / "ferrule.toml").write_text('serve = ["bank.py:Bank"]\n')
    with closing(Commands(tmp_path)) as commands:
        yield commands


@pytest.fixture
def ledger(tmp_path):
    """Gives what the bank has really done."""
    return lambda: (tmp_path / "ledger").read_text().splitlines() if (tmp_path / "ledger").exists() else []
