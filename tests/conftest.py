import os
import shutil
from contextlib import closing

import pytest

import ferrule
from ferrule.core import secrets
from ferrule.store.sqlite import SqliteDatabase
from tests.support.keys import SECRET_KEY


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="give each test a PostgreSQL database, not SQLite"
    )
    parser.addoption("--soak-seconds", type=float, default=600, help="how long the soak keeps a server busy")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--postgres"):
        items[:] = [item for item in items if not item.get_closest_marker("sqlite")]


@pytest.fixture(scope="session")
def postgres():
    """The session's PostgreSQL server. A test that stops it must start it again."""
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres, _isolated, monkeypatch):
    """A new, migrated database, which `FERRULE_DATABASE_URL` names."""
    url = postgres.new_database()
    monkeypatch.setenv("FERRULE_DATABASE_URL", url)
    monkeypatch.setenv("FERRULE_SECRET_KEY", SECRET_KEY)
    yield url
    postgres.drop_database(url)


@pytest.fixture(autouse=True)
def _on_postgres(request):
    if request.config.getoption("--postgres") or request.node.get_closest_marker("postgres"):
        request.getfixturevalue("database_url")


@pytest.fixture(scope="session")
def _empty_journal(tmp_path_factory):
    """Migrating takes longer than most tests do."""
    path = tmp_path_factory.mktemp("migrated") / "ferrule.db"
    SqliteDatabase(path).close()
    return path


@pytest.fixture(scope="session", autouse=True)
def _lexical():
    """For fixtures that outlive a test: none of them downloads a model either."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_EMBEDDER", "none")
        yield


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch, _empty_journal):
    """No test sees the user's home, project, model or keys, or masks another test's secrets."""
    for name in list(os.environ):
        if name.startswith(
            ("FERRULE_", "AWS_", "NOVAOS_", "OPENAI_", "ANTHROPIC_", "OTEL_", "SQLITE_DB_", "DB_AUTO_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr(secrets, "_known", {})
    home = tmp_path_factory.mktemp("home")
    shutil.copy(_empty_journal, home)
    monkeypatch.setenv("FERRULE_HOME", str(home))
    monkeypatch.setenv("FERRULE_CACHE", str(home / "cache"))
    monkeypatch.setenv("FERRULE_EMBEDDER", "none")


@pytest.fixture
def runtime(tmp_path):
    """The current runtime, on the test's own home, with `tmp_path` as its project."""
    with ferrule.Runtime(project=tmp_path) as opened:
        yield opened


@pytest.fixture(scope="session")
def seaweed():
    """The session's object store. A test that stops it must start it again."""
    from tests.support.seaweed import Seaweed

    with Seaweed() as server:
        yield server


@pytest.fixture
def bucket(seaweed, _isolated, monkeypatch):
    """An empty place in it, which `FERRULE_FILES_URL` names. Calling this lists its objects' sizes."""
    prefix = os.urandom(4).hex()
    for name, value in seaweed.env(prefix).items():
        monkeypatch.setenv(name, value)
    return lambda: seaweed.sizes(prefix)


@pytest.fixture
def relay(postgres):
    """`relay.through(database_url)` reaches the database by a line that the test can break."""
    from tests.support.relay import Relay

    with closing(Relay(postgres.port)) as line:
        yield line
