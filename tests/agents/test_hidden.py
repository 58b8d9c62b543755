"""What is hidden reaches neither the model nor its code, and cannot be changed by them."""

# ruff: noqa: F841 - a prelude's variables are for the model
import functools
import logging
import os
import sqlite3
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, Field, PrivateAttr, SecretStr

import ferrule
from ferrule import Agent, PredictStrategy, hidden, spec, strategy
from tests.agents.scripts import all_told, last_told, output_of, result, script, text

pytestmark = pytest.mark.usefixtures("executor")

MARK = "mark-4711"
with hidden:
    HIDDEN_CONSTANT = MARK
    MARK = MARK

_PRIVATE_CONSTANT = MARK
ANNOTATED: Annotated[str, hidden] = MARK
API_KEY = MARK
SERVICE = {"host": "example.com", "auth": {"password": MARK}}
DATABASE = f"postgresql://shop:{MARK}@example.com/shop"


@hidden
def reveal() -> str:
    return MARK


class Account(BaseModel):
    name: str
    pin: Annotated[str, hidden] = Field(default=MARK, alias="PIN")
    _salt: str = PrivateAttr(default=MARK)


@dataclass
class Card:
    owner: str
    code: Annotated[str, hidden] = MARK
    _chip: str = MARK


class Safe:
    combination: Annotated[str, hidden] = MARK

    def __repr__(self):
        return f"Safe({MARK})"

    def knock(self) -> str:
        return "who is there?"

    @hidden
    def crack(self) -> str:
        return MARK

    def _drill(self):
        return MARK


class Ledger:
    def read(self) -> str:
        return MARK


class Bank(Agent):
    margin: Annotated[str, hidden] = MARK
    ledger: Annotated[Ledger, hidden]
    accounts: list[Account] = []

    def __init__(self):
        self.ledger, self._vault, self.safe = Ledger(), Ledger(), Safe()
        self.books = [self.ledger]
        self.hooks = [self._pay, functools.partial(self._pay)]
        self.accounts, self.card = [Account(name="ann")], Card("ann")
        self.branch, self.log = MARK, logging.getLogger("bank")
        spec(self, "branch", hidden=True)
        self._saved = []

    def _pay(self) -> str:
        return MARK

    @hidden
    def wipe(self) -> str:
        return MARK

    def save(self, account: Account | None = None, card: Card | None = None) -> None:
        self._saved.append(account or card)

    def find(self, how: int) -> None:
        account, card = Account(name="a", PIN=f"it's ({MARK}, "), Card("a")
        if how == 0:
            raise ValueError(f"{account!r} is not in list")
        raise ValueError(f"no {account}" if how == 1 else [card, "here"])

    def fail(self) -> None:
        error = ValueError("it failed")
        error.detail = MARK
        raise error from KeyError(MARK)

    async def work(self, given: Any = None) -> Account | None:
        """Look at {given}."""
        vault, call, model = self._vault, ferrule.current_call(), self.llm
        ...


ROUTES = [
    *("self._pay()", "self.wipe()", "self.margin", "self.branch", "self.ledger.read()", "self._vault.read()"),
    *(
        "getattr(self, '_pay')()",
        "self.__dict__",
        "vars(self)",
        "self.llm.model",
        "self.events.earlier()",
        "self.log.manager.loggerDict",
    ),
    *("self.safe.crack()", "self.safe._drill()", "self.safe.combination", "self.books[0].read()"),
    *("self.hooks[0]()", "self.hooks[1].func()", "vault.read()", "call.run.gate"),
    *(
        "self.accounts[0].pin",
        "self.accounts[0]._salt",
        "self.card.code",
        "self.card._chip",
        "Card('x').code",
    ),
    *("doc(self.wipe)", "doc('wipe')", "doc('ledger')", "doc('_pay')"),
    *(
        "HIDDEN_CONSTANT",
        "_PRIVATE_CONSTANT",
        "ANNOTATED",
        "API_KEY",
        "SERVICE",
        "DATABASE",
        "reveal()",
        "Bank",
    ),
    *("self.margin = 1", "self._saved = 1", "self.llm = 'openai/x'", "self.wipe = 1", "del self.margin"),
    *("self.safe.combination = 1", "self.accounts[0].pin = '1'", "self.card.code = '1'"),
    *("self.save(Account(name='a', pin='1'))", "self.save({'name': 'a', 'pin': '1'})"),
    *("self.save({'name': 'a', 'PIN': '1'})", "self.save(card={'owner': 'a', 'code': '1'})"),
    *("self.save(card={'owner': 'a', '_chip': '1'})", "self.accounts.append({'name': 'a', 'pin': '1'})"),
    *(
        "self.accounts = [{'name': 'a', 'PIN': '1'}]",
        "a = Account(name='a'); vars(a)['pin'] = '1'; self.save(a)",
    ),
]


async def test_every_route_to_a_hidden_member_is_an_error():
    bank, llm = Bank(), script(*ROUTES, result(None))
    await bank.work(llm=llm)
    outputs = [each for each in llm.last_request.messages if each.role == "tool"]
    assert [code for code, output in zip(ROUTES, outputs, strict=True) if not output.is_error] == []
    assert MARK not in all_told(llm)
    assert (bank.margin, bank.safe.combination, bank._saved) == (MARK, MARK, [])
    assert (bank.accounts, bank.card) == ([Account(name="ann")], Card("ann"))


async def test_nothing_hidden_is_printed_described_or_previewed(executor):
    code = """
        print(self, self.safe, self.accounts, self.card, self.hooks, given, self.accounts[0].model_dump())
        print(dir(self), dir(self.safe), doc(self), doc(self.safe), doc(Account), doc(Card))
        print(search_tools("wipe crack pay"), Account(name="a"), Card("a"))
        try:
            self.fail()
        except ValueError as error:
            print(error.args, vars(error), error.__cause__, error.__context__, "the end")
    """
    if executor == "monty":  # which has none of these ways to look
        code = code.replace("dir(self), dir(self.safe), ", "")
        code = code.replace("vars(error), error.__cause__, error.__context__, ", "")
    llm = script(code, result(None))
    await Bank().work([Account(name="bob"), {"card": Card("bob")}, Safe()], llm=llm)
    assert last_told(llm).endswith("the end")
    for word in (MARK, "wipe", "crack", "margin", "pin", "combination", "_chip", "branch"):
        assert word not in all_told(llm)


@pytest.mark.parametrize(
    ("how", "message"),
    [(0, "Account(name='a') is not in list"), (1, "no name='a'"), (2, "[Card(owner='a'), 'here']")],
)
async def test_an_exception_that_quotes_a_record_loses_its_hidden_fields(how, message):
    assert (await output_of(Bank().work, f"self.find({how})")).endswith(f"ValueError: {message}")


async def test_what_the_code_was_not_given_is_not_overwritten_by_its_placeholder():
    bank = Bank()
    assert "would lose them" in await output_of(bank.work, "self.hooks = self.hooks + [1]")
    assert bank.hooks[0] == bank._pay


async def test_a_template_does_not_print_a_tools_own_repr():
    await Bank().work(Safe(), llm=(llm := script(result(None))))
    assert MARK not in all_told(llm)


async def test_a_hidden_member_is_reported_as_a_missing_one_is():
    hidden_one, missing = [await output_of(Bank().work, f"self.{name}()") for name in ("wipe", "wibe")]
    assert hidden_one.replace("wipe", "wibe") == missing


async def test_a_changed_record_keeps_its_hidden_parts():
    bank = Bank()
    bank.accounts, bank.card = [Account(name="ann", PIN="1234")], Card("ann", "99", "chip")
    bank.accounts[0]._salt = "salt"
    code = """
        self.save(self.accounts[0].model_copy(update={"name": "bob"}))
        self.save(card=self.card.model_copy(update={"owner": "bob"}))
    """
    await output_of(bank.work, code)
    account, card = bank._saved
    assert (account.name, account.pin, account._salt) == ("bob", "1234", "salt")
    assert card == Card("bob", "99", "chip")


async def test_a_result_cannot_set_a_hidden_field():
    class Opener(Agent):
        @strategy(PredictStrategy())
        async def open(self) -> Account: ...

    llm = script(text('{"name": "a", "PIN": "1"}'), text('{"name": "a"}'))
    assert (await Opener(llm).open()).pin == MARK
    assert MARK not in all_told(llm)
    llm = script(result({"name": "a", "pin": "1"}), result({"name": "a"}))
    assert (await Bank().work(llm=llm)).pin == MARK


async def test_a_cursor_does_not_lead_to_the_private_connection():
    class Reporter(Agent):
        def __init__(self):
            self._db = sqlite3.connect(":memory:", check_same_thread=False)

        async def report(self) -> None:
            cursor = self._db.execute("select 1")
            ...

    reporter = Reporter()
    assert "not available" in await output_of(reporter.report, "cursor.connection")
    reporter._db.close()


async def test_a_secret_is_passed_along_but_reaches_no_prompt(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")
    monkeypatch.setitem(globals(), "GREETING", f"Bearer {os.environ['SHOP_TOKEN']}")

    class Client(Agent):
        """Uses {self.key}."""

        key: SecretStr = SecretStr("field-secret-1")

        def __init__(self):
            self._own = SecretStr("private-secret-3")

        def matches(self, token: SecretStr) -> bool:
            return token.get_secret_value() == "argument-secret-2"

        def careless(self) -> None:
            raise ValueError(f"refused {self._own.get_secret_value()} and {self.key.get_secret_value()}")

        async def use(self, token: SecretStr) -> bool:
            """Use {token}, that is {token.get_secret_value()}."""
            ...

    cells = ("print(token, self.key, os.environ)", "token.get_secret_value()", "GREETING", "self.careless()")
    llm = script(*cells, "return self.matches(token)")
    assert await Client().use("argument-secret-2", llm=llm) is True
    for secret in ("field-secret", "argument-secret", "private-secret", "from-the-environment"):
        assert secret not in all_told(llm)
