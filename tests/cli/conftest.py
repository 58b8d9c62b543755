import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import Commands


@pytest.fixture
def cli(tmp_path):
    """The command, in a project that serves the bank."""
    shutil.copy(Path(__file__).parents[1] / "support" / "bank.py", tmp_path)
    (tmp_path / "ferrule.toml").write_text('serve = ["bank.py:Bank"]\n')
    with closing(Commands(tmp_path)) as commands:
        yield commands


@pytest.fixture
def ledger(tmp_path):
    """Gives what the bank has really done."""
    return lambda: (tmp_path / "ledger").read_text().splitlines() if (tmp_path / "ledger").exists() else []
