import os
from contextlib import ExitStack, closing

import pytest
from filelock import FileLock

from tests.support import installs


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Built once, whatever the number of workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "built"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            installs.build(folder)
    return folder


@pytest.fixture(scope="session")
def wheel(built):
    (found,) = built.glob("dist/*.whl")
    return found


@pytest.fixture
def install(tmp_path):
    with ExitStack() as stack:
        yield lambda installer, version, *requirement: stack.enter_context(
            closing(
                installs.Copy(tmp_path / "a copy", installer, installs.interpreter(version), *requirement)
            )
        )
