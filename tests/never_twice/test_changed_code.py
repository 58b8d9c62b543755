"""Code that no longer makes the recorded calls runs nothing new."""

import asyncio

import pytest

import ferrule
from ferrule import Agent, Denied, Diverged, tool
from tests.never_twice.waiting import paused, status

OLD = ["pay a", "look x", "pay b"]


@pytest.fixture
def done():
    return []


@pytest.fixture(params=["async", "sync"])
def run(request, runtime, done):
    class Shop(Agent):
        def pay(self, name: str) -> None:
            done.append(name)

        @tool(effect="read")
        def look(self, name: str) -> None:
            done.append(f"looked at {name}")

        @tool(approval=True)
        def close(self) -> str:
            done.append("closed")
            return "closed"

        @tool(effect="flow")
        async def work(self) -> str:
            for name, *arguments in map(str.split, self._steps):
                method = getattr(self, name)
                await asyncio.to_thread(method, *arguments) if request.param == "async" else method(
                    *arguments
                )
            return self.close() if self._closes else "left open"

    def run(steps, closes=True):
        shop = Shop()
        shop._steps, shop._closes = steps, closes
        return ferrule.run(shop.work, run_id="r", wait=False)

    return run


@pytest.fixture
async def approved(run, done):
    await ferrule.approve((await paused(run(OLD))).id)
    done.clear()


@pytest.mark.parametrize(
    ("steps", "recorded", "made"),
    [
        (["pay a", "look x", "pay c"], 'shop.pay(name="b")', 'shop.pay(name="c")'),
        (["pay new", *OLD], 'shop.pay(name="a")', 'shop.pay(name="new")'),
        (["pay a", "pay a", "look x", "pay b"], 'shop.pay(name="b")', 'shop.pay(name="a")'),
        (["pay a"], 'shop.pay(name="b")', "shop.close()"),
    ],
)
async def test_changed_code_diverges_and_the_old_code_resumes(
    run, approved, done, runtime, steps, recorded, made
):
    with pytest.raises(Diverged) as raised:
        await run(steps)
    assert recorded in str(raised.value) and made in str(raised.value)
    assert (done, await status(runtime)) == ([], "diverged")
    assert (await run(OLD), done) == ("closed", ["closed"])


async def test_code_that_ends_before_a_recorded_effect_diverges_and_can_be_cancelled(run, approved, runtime):
    with pytest.raises(Diverged, match="ended without making it"):
        await run(["pay a"], closes=False)
    await runtime.cancel("r")
    assert await status(runtime) == "cancelled"


@pytest.mark.parametrize(
    ("steps", "looks"),
    [
        (["pay a", "pay b"], []),
        (["look y", *OLD], ["looked at y"]),
        (["pay a", "look y", "pay b"], ["looked at y"]),
    ],
)
async def test_reads_may_be_added_and_removed(run, approved, done, steps, looks):
    assert (await run(steps), done) == ("closed", [*looks, "closed"])


async def test_new_effects_may_follow_the_recorded_ones(run, approved, done):
    assert (await run([*OLD, "pay c"]), done) == ("closed", ["c", "closed"])


async def test_finished_calls_skip_todays_policy_and_an_approved_one_meets_it(run, approved, done, tmp_path):
    rules = [{"tool": name, "then": "deny"} for name in ("shop.pay", "shop.close")]
    with ferrule.Runtime(project=tmp_path, policy=rules), pytest.raises(Denied, match=r"shop\.close"):
        await run(OLD)
    assert done == []
