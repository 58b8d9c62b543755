"""The pytest plugin. It imports nothing of ferrule's until a test asks for its fixture."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ferrule.testing.harness import Harness

_HARNESS = pytest.StashKey["Harness"]()


@pytest.fixture
def ferrule_harness(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Harness]:
    """A temporary home, a scripted model, scripted approvals, and the calls that were recorded."""
    from ferrule.testing.harness import Harness

    home = tmp_path_factory.mktemp("ferrule-home")
    for name in ("FERRULE_MODEL", "FERRULE_DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("FERRULE_HOME", str(home))
    with Harness(home) as harness:
        _stand_in_for_providers(harness, monkeypatch)
        request.node.stash[_HARNESS] = harness
        yield harness


def _stand_in_for_providers(harness: Harness, monkeypatch: pytest.MonkeyPatch) -> None:
    """An agent that names a real model must not reach it from a test. A test's own double is kept."""
    from ferrule.agents import cascade
    from ferrule.core.errors import ConfigError
    from ferrule.models.client import CompletionClient

    choose = cascade.choose

    def scripted(*args: Any, **kwargs: Any) -> Any:
        try:
            chosen = choose(*args, **kwargs)
        except ConfigError:
            return harness.model
        return harness.model if isinstance(chosen, CompletionClient) else chosen

    monkeypatch.setattr(cascade, "choose", scripted)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """A missing answer fails the test itself, even if the agent has made the best of the refusal."""
    __tracebackhide__ = True
    try:
        return (yield)
    finally:
        if harness := item.stash.get(_HARNESS, None):
            harness.check()
