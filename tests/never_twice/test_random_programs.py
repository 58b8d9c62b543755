"""Random programs, killed at random points, with their calls finishing in another order in each process."""

import shutil

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.never_twice.driver import see_through
from tests.never_twice.generated import EFFECTS, LEAVES, leaves
from tests.never_twice.ledger import Ledger
from tests.never_twice.nursery import KILLED


def branching(below, kinds=("gather", "each", "race", "flow")):
    return st.tuples(st.sampled_from(kinds), st.lists(below, min_size=2, max_size=3))


leaf = st.sampled_from(LEAVES).map(lambda kind: (kind, []))
trees = branching(leaf | branching(leaf | branching(leaf)))


def check(nursery, world, tree, kills, order, **chosen):
    expected = leaves(tree)
    for life, share in enumerate([*kills, None]):
        die_at = share and 1 + share * (4 * len(expected) + 4) // 100
        arguments = {"tree": tree, "order": order + life, "die_at": die_at, **chosen}
        answer = nursery.run(world, see_through, program="generated", **arguments)
    assert answer != KILLED
    ledger = Ledger(world)
    effects = [name.split(" ") for name in ledger.read("effect") + [name for name, _ in ledger.read("put")]]
    assert sorted(place for place, _ in effects) == sorted(p for kind, p in expected if kind in EFFECTS), (
        world
    )
    assert answer["fields"] == {
        "total": sum(kind == "count" for kind, _ in expected),
        "notes": sorted(place for kind, place in expected if kind == "note"),
    }, world
    trail = answer["result"].strip("'")
    assert all(trail.startswith(seen) for place, seen in effects if place in trail.split(",")), world
    assert len(ledger.read("reply")) <= 2 + len(kills)
    shutil.rmtree(world)


@pytest.mark.parametrize("examples", [6, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("sandboxed", [False, True], ids=["flow", "code"])
def test_a_random_program_has_each_effect_once_and_keeps_its_course(
    nursery, new_world, executor, sandboxed, examples
):
    @seed(examples)
    @settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # real timing does not repeat, so a failure cannot be shrunk
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(trees, st.lists(st.integers(1, 100), min_size=1, max_size=3), st.integers(0, 1000))
    def holds(tree, kills, order):
        check(nursery, new_world(), tree, kills, order, executor=executor, sandboxed=sandboxed)

    holds()
