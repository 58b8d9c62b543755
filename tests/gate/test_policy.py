import itertools
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel

import ferrule
from ferrule import Agent, ConfigError, Denied, Fault, InvalidCall, Runtime, ToolResponse, Waiting, tool


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    country: str


class Shop(Agent):
    def __init__(self):
        self._done = []

    async def refund(self, amount: Decimal, note: str | None = None) -> str:
        self._done.append(amount)
        return "sent"

    @tool(destructive=True)
    async def ship(self, to: Address, speed: Speed = Speed.SLOW) -> str:
        return "shipped"

    @tool(effect="read")
    async def stock(self) -> int:
        raise KeyError("no such shelf")


async def verdict(rules, call, **settings):
    with Runtime(policy=rules, **settings):
        shop = Shop()
        try:
            await ferrule.run(*call(shop), wait=False)
        except Waiting:
            assert not shop._done
            return "ask"
        except Denied:
            assert not shop._done
            return "deny"
        return "allow"


@pytest.mark.parametrize("order", list(itertools.permutations(["allow", "ask", "deny"])))
async def test_deny_beats_ask_beats_allow_in_any_order(order):
    def rules(*kinds):
        return [{"tool": "shop.*", "when": "true", "then": then} for then in order if then in kinds]

    def call(shop):
        return shop.refund, 1

    assert await verdict(rules("allow", "ask", "deny"), call) == "deny"
    assert await verdict(rules("allow", "ask"), call) == "ask"
    assert await verdict(rules("allow"), call) == "allow"


@pytest.mark.parametrize(
    ("amount", "expected"), [("50", "allow"), ("50.01", "ask"), (9, "allow"), ("100", "ask"), (51.5, "ask")]
)
async def test_a_decimal_compares_as_a_number_however_it_was_given(amount, expected):
    rules = [{"tool": "shop.refund", "when": "args.amount > 50", "then": "ask"}]
    assert await verdict(rules, lambda shop: (shop.refund, amount)) == expected


async def test_an_amount_just_over_the_limit_is_not_rounded_under_it():
    rules = [{"when": "args.amount > 50", "then": "ask"}]
    assert await verdict(rules, lambda shop: (shop.refund, "50.00000000000000000001")) == "ask"


@pytest.mark.parametrize(
    "when",
    [
        "args.to.country == 'NO'",
        "args.speed == 'slow'",
        "tool.destructive && tool.effect == 'once' && tool.name.endsWith('ship') && tool.server == ''",
        "caller.tenant == 'acme' && caller.front == 'python' && caller.companion == ''",
        "['SE', 'NO'].exists(c, c == args.to.country)",
    ],
)
async def test_rules_see_validated_arguments_with_defaults_the_tool_and_the_caller(when):
    def call(shop):
        return shop.ship, {"country": "NO"}

    assert await verdict([{"when": when, "then": "deny"}], call, tenant="acme") == "deny"
    assert await verdict([{"when": f"!({when})", "then": "deny"}], call, tenant="acme") == "allow"


@pytest.mark.parametrize(
    ("when", "cause"),
    [("args.repo == 'x'", "no field 'repo'"), ("args.amount", "not true or false"), ("args.note > 1", "")],
)
@pytest.mark.parametrize("then", ["allow", "ask"])
async def test_a_rule_that_fails_denies_and_says_why(when, cause, then):
    with Runtime(policy=[{"when": when, "then": then}]), pytest.raises(Denied) as denial:
        await Shop().refund(5)
    assert "policy rule 1" in str(denial.value)
    assert "could not be checked" in str(denial.value)
    assert cause in str(denial.value)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"when": "args.amount >", "then": "ask"}, "does not compile"),
        ({"when": "args.a > 5 and args.b", "then": "ask"}, "CEL writes && for and"),
        ({"when": "args.a == 'this and that' or args.b", "then": "ask"}, "CEL writes || for or"),
        ({"when": "amount > 5", "then": "ask"}, "did you mean args.amount"),
        ({"when": "arg.amount > 5", "then": "ask"}, "did you mean args?"),
        ({"when": "(" * 500 + "true" + ")" * 500, "then": "ask"}, "nested more than 32"),
        ({"when": "true || " * 900 + "true", "then": "ask"}, "longer than 4,096"),
        ({"then": "maybe"}, 'then must be "allow", "ask" or "deny"'),
        ({"tool": "a.*"}, "then must be"),
        ({"tools": "a.*", "then": "deny"}, "did you mean tool?"),
        ({"then": "ask", "expires": "soon"}, "length of time"),
    ],
)
def test_a_rule_that_does_not_compile_stops_start_up(rule, message):
    with pytest.raises(ConfigError, match="policy rule 1") as error:
        Runtime(policy=[rule])
    assert message in str(error.value)


async def test_a_tools_own_condition_that_does_not_compile_runs_nothing(runtime):
    ran = []
    with pytest.raises(ConfigError, match="does not compile"):

        class Broken(Agent):
            @tool(approval="args.amount >")
            async def pay(self, amount: int) -> None:
                ran.append(amount)

        await Broken().pay(1)
    assert not ran


async def test_errors_say_whose_fault_it_was_and_each_call_is_recorded():
    with Runtime(policy=[{"tool": "shop.ship", "then": "deny", "reason": "closed today"}]) as runtime:
        shop, faults = Shop(), []
        for call in (shop.refund("eighty"), shop.ship({"country": "NO"}), shop.stock()):
            with pytest.raises((InvalidCall, Denied, KeyError)) as error:
                await call
            faults.append(ToolResponse.failure(error.value))
        assert [each.fault for each in faults] == [Fault.CALLER, Fault.POLICY, Fault.TOOL]
        assert faults[0].error == 'shop.refund: amount must be a number, got "eighty"'
        assert faults[1].error == "shop.ship was denied by policy rule 1 (shop.ship): closed today"
        assert [(run.name, run.status) for run in await runtime.runs()] == [
            ("shop.stock", "failed"),
            ("shop.ship", "failed"),
        ]


async def test_arguments_that_do_not_fit_do_not_use_up_the_run_id(runtime):
    shop = Shop()
    with pytest.raises(InvalidCall, match="did you mean amount"):
        await ferrule.run(shop.refund, amout=5, run_id="r")
    assert await ferrule.run(shop.refund, amount=5, run_id="r") == "sent"
