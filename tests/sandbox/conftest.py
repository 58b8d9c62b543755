import textwrap

import pytest

from ferrule.sandbox import SandboxSpec, jail_status, open_sandbox
from tests.sandbox.host import CODEC, SmallHost


class Driver:
    """A sandbox as a test drives it."""

    def __init__(self, sandbox, host):
        self.sandbox, self.host = sandbox, host

    async def run(self, code, **names):
        names = self.host.names | {name: CODEC.encode(value) for name, value in names.items()}
        return await self.sandbox.run(textwrap.dedent(code), names, self.host.now)

    async def value(self, code, **names):
        cell = await self.run(code, **names)
        assert (cell.error, cell.returned) == (None, True), cell.error
        return CODEC.decode(cell.value)

    async def printed(self, code, **names):
        cell = await self.run(code, **names)
        assert cell.error is None, cell.error
        return cell.stdout


@pytest.fixture
def needs_jail():
    if not jail_status().available:
        pytest.skip(jail_status().detail)


@pytest.fixture
def executor(needs_jail):
    return "cpython"


@pytest.fixture
def host():
    return SmallHost()


@pytest.fixture
async def start(executor, host):
    opened = []

    async def start(host=host, **options):
        opened.append(await open_sandbox(SandboxSpec(executor=executor, **options), host))
        return Driver(opened[-1], host)

    yield start
    for sandbox in opened:
        await sandbox.close()


@pytest.fixture
async def box(start):
    return await start()
