import sys

import pytest

from ferrule import Kernel
from tests.support.commands import Commands
from tests.support.kernels import EVENTS


@pytest.fixture(autouse=True)
def events(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    EVENTS.clear()
    return EVENTS


@pytest.fixture
async def kernel(runtime):
    """Not yet booted, so that the test can write its project first."""
    made = Kernel()
    yield made
    await made.shutdown()


@pytest.fixture
def cli(tmp_path):
    commands = Commands(tmp_path)
    yield commands
    commands.close()
