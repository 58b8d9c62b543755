import pytest

from ferrule import ShellTools


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
async def shell(runtime, work):
    async with ShellTools(work) as opened:
        yield opened
