import pytest

from tests.support.mcp_mocks import Mocks


@pytest.fixture
async def mocks(tmp_path, runtime):
    started = Mocks(tmp_path)
    yield started
    await started.close()
