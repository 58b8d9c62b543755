"""In a rolling update, today's workers replay the workflows that earlier versions began."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow

HISTORIES = sorted(Path(__file__).with_name("histories").glob("*.json"))


async def replay(path):
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer

    from ferrule.cluster.workflow import RunWorkflow

    history = WorkflowHistory.from_json(path.stem, path.read_text())
    await Replayer(workflows=[RunWorkflow], debug_mode=True).replay_workflow(history)


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
async def test_a_history_of_any_released_version_replays(path):
    await replay(path)


async def test_a_workflow_that_took_another_course_would_be_noticed(monkeypatch):
    from temporalio.workflow import NondeterminismError

    monkeypatch.setattr("ferrule.cluster.workflow.MAX_OWNED_LOOKS", 0)
    with pytest.raises(NondeterminismError):
        await replay(next(path for path in HISTORIES if "every-wait" in path.name))


def test_a_wait_of_any_length_is_a_timer_that_temporal_takes():
    from ferrule.cluster.stretches import MAX_TIMER_S, Stretches

    asleep = SimpleNamespace(status="waiting", owner=None, due_at=time.time() + 1e15)
    assert Stretches(SimpleNamespace(journal=None))._next(asleep).in_s == MAX_TIMER_S
