"""Today's rules, tried on the calls in the journal."""

from contextlib import suppress
from decimal import Decimal

import pytest

import ferrule
from ferrule import Agent, tool
from ferrule.core.errors import ConfigError
from ferrule.journal import calls
from ferrule.runtime.admin import policy

ASK = {"tool": "till.refund", "when": "args.amount > 50", "then": "ask"}
DENY = {"when": "tool.destructive", "then": "deny"}


class Till(Agent):
    def refund(self, amount: Decimal) -> None:
        pass

    @tool(destructive=True)
    def wipe(self) -> None:
        pass

    @tool(effect="flow")
    def day(self) -> None:
        for amount in (10, 30, 80, 90, "eighty"):
            with suppress(ferrule.InvalidCall):
                self.refund(amount)
        with suppress(ferrule.Denied):
            self.wipe()


@pytest.fixture
def judged(tmp_path):
    async def judge(*rules, **options):
        async with ferrule.Runtime(project=tmp_path, policy=rules) as runtime:
            return await runtime.admin("policy.test", **options)

    return judge


@pytest.fixture(autouse=True)
async def recorded(tmp_path):
    """The refund of 90 meets a standing approval, so nobody is asked about it."""
    async with ferrule.Runtime(project=tmp_path, policy=[ASK, DENY]) as runtime:
        with pytest.raises(ferrule.Waiting) as waiting:
            await runtime.run(Till().day, run_id="monday", wait=False)
        await runtime.approve(waiting.value.approvals[0].id, always=True)
        await runtime.run(Till().day, run_id="monday")
        await runtime.run(Till().refund, 40, run_id="single")


async def test_the_same_rules_change_nothing(judged):
    found = await judged(ASK, DENY)
    assert found.was == found.now == {"allow": 4, "ask": 2, "deny": 1}
    assert (found.runs, found.calls, found.changed, found.changes) == (2, 7, 0, [])


async def test_each_changed_verdict_is_listed_with_its_rule(judged):
    found = await judged(
        ASK, {"tool": "*.refund", "when": "args.amount > 85", "then": "deny", "reason": "cap"}
    )
    assert found.now == {"allow": 5, "ask": 1, "deny": 1}
    assert [(c.run_id, c.tool, c.arguments, c.was, c.now, c.rule) for c in found.changes] == [
        ("monday", "till.refund", {"amount": "90"}, "ask", "deny", "policy rule 2 (args.amount > 85): cap"),
        ("monday", "till.wipe", {}, "deny", "allow", ""),
    ]


async def test_a_rule_that_cannot_be_checked_shows_as_the_denial_it_would_be(judged):
    found = await judged({"when": "args.amount > 1000", "then": "ask"}, run="monday")
    assert (found.changes[0].tool, found.changes[0].now) == ("till.day", "deny")
    assert "could not be checked" in found.changes[0].rule


async def test_rules_see_the_caller_that_was_recorded(judged):
    assert (await judged({"when": "caller.front == 'python'", "then": "deny"})).now["deny"] == 7


async def test_all_pages_are_counted_and_only_the_limit_is_listed(judged, monkeypatch):
    monkeypatch.setattr(policy, "_PAGE", 1)
    monkeypatch.setattr(calls, "_PAGE", 2)
    found = await judged({"then": "deny"}, limit=2)
    assert (found.calls, found.changed, len(found.changes)) == (7, 6, 2)


@pytest.mark.parametrize(
    ("options", "count"),
    [({"run": "single"}, 1), ({"since": "1h"}, 7), ({"since": "0s"}, 0), ({"since": "2001-01-31"}, 7)],
)
async def test_a_run_or_a_time_narrows_it(judged, options, count):
    assert (await judged(**options)).calls == count


async def test_another_tenants_calls_are_not_seen(judged):
    assert (await judged(tenant="other")).calls == 0


async def test_a_time_that_cannot_be_read_is_refused(judged):
    with pytest.raises(ConfigError, match=r"since must be.*01/02/2026"):
        await judged(since="01/02/2026")
