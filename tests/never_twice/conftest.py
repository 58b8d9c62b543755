import itertools
import shutil

import pytest

from ferrule.journal.journal import Journal
from ferrule.sandbox import jail_status
from tests.never_twice.nursery import Nursery


@pytest.fixture(params=["cpython", pytest.param("monty", marks=pytest.mark.slow)])
def executor(request):
    if request.param == "cpython" and not jail_status().available:
        pytest.skip(jail_status().detail)
    return request.param


@pytest.fixture(scope="session")
def nursery():
    started = Nursery()
    yield started
    started.close()


@pytest.fixture(scope="session")
def new_world(tmp_path_factory):
    """Makes a folder with a home that is migrated already, or a copy of another such folder."""
    folder, numbers = tmp_path_factory.mktemp("worlds"), itertools.count()
    Journal(folder / "empty" / "home").close()
    return lambda like=folder / "empty": shutil.copytree(like, folder / str(next(numbers)))


@pytest.fixture
def world(new_world):
    return new_world()
