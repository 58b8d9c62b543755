"""SIGKILL just before and just after every journal write, effect and model reply; then resume."""

import itertools
import shutil
from collections import Counter
from dataclasses import dataclass

import pytest

from tests.never_twice.driver import see_through
from tests.never_twice.ledger import Ledger
from tests.never_twice.nursery import KILLED

FLOWS = ["flows", "sync", "gather", "approvals"]
CODE = ["shop", "code", "code-gather", "generations"]


@dataclass
class Matrix:
    nursery: object
    new_world: object
    settings: dict

    def __post_init__(self):
        world = self.new_world()
        self.answer = self.run(world)
        self.effects, self.replies = effects_in(world), Counter(Ledger(world).read("reply"))
        self.approvals = Ledger(world).read("asked").count("approval")
        assert set(self.effects.values()) == {1}
        assert "unknown" not in Ledger(world).read("asked")

    def run(self, world, **more):
        return self.nursery.run(world, see_through, **self.settings, **more)

    def crashes(self, points, *like):
        """A world for each point at which a process was killed, until one outlives its fuse."""
        for point in points:
            world = self.new_world(*like)
            if self.run(world, die_at=point) != KILLED:
                return
            yield world
            shutil.rmtree(world)

    def check(self, world, **more):
        """Gives where it was killed."""
        answer, ledger = self.run(world, **more), Ledger(world)
        kills, replies = ledger.read("killed"), Counter(ledger.read("reply"))
        assert effects_in(world) == self.effects, f"effects differ in {world}"
        assert answer == self.answer, world
        assert set(replies) == set(self.replies), f"the model was told something else in {world}"
        in_flight = sum(kill in ("after reply", "before write") for kill in kills)
        assert (replies - self.replies).total() <= in_flight, f"a reply was bought twice in {world}"
        assert ledger.read("asked").count("approval") <= self.approvals + len(kills), world
        return kills[-1]


def effects_in(world):
    ledger = Ledger(world)
    return Counter(ledger.read("effect") + [name for name, _ in ledger.read("put")])


@pytest.fixture
def matrix(nursery, new_world):
    return lambda program, **settings: Matrix(nursery, new_world, {"program": program, **settings})


def kill_at(matrix, points):
    kills = Counter(matrix.check(world) for world in matrix.crashes(points))
    print(dict(kills))
    return kills


def kill_everywhere(matrix):
    kills = kill_at(matrix, itertools.count(1))
    assert kills["before write"] > 5 < kills["after write"]
    assert kills["before effect"] and kills["after effect"]


@pytest.mark.parametrize("program", FLOWS)
def test_a_flow_survives_a_kill_at_some_points(matrix, program):
    assert kill_at(matrix(program), itertools.count(2, 9)).total() >= 3


@pytest.mark.parametrize("program", CODE)
def test_model_written_code_survives_a_kill_at_some_points(matrix, program, executor):
    assert kill_at(matrix(program, executor=executor), itertools.count(6, 11)).total() >= 3


@pytest.mark.slow
@pytest.mark.parametrize("program", FLOWS)
def test_a_flow_survives_a_kill_at_every_point(matrix, program):
    kill_everywhere(matrix(program))


@pytest.mark.slow
@pytest.mark.parametrize("program", CODE)
def test_model_written_code_survives_a_kill_at_every_point(matrix, program, executor):
    kill_everywhere(matrix(program, executor=executor))


@pytest.mark.slow
@pytest.mark.parametrize(("program", "first"), [("flows", 36), ("gather", 19), ("generations", 42)])
def test_a_run_survives_a_second_kill_at_every_point_of_its_resume(matrix, program, first, executor):
    chosen = matrix(program, executor=executor)
    crashes = chosen.crashes([first])
    killed_once = next(crashes)
    kills = {chosen.check(world) for world in chosen.crashes(itertools.count(1), killed_once)}
    assert {"in replay", "before write", "after write"} <= kills


def test_the_matrix_fails_when_replay_is_disabled(matrix):
    chosen = matrix("flows")
    with pytest.raises(AssertionError, match="effects differ"):
        for world in chosen.crashes(itertools.count(1)):
            chosen.check(world, replay=False)
