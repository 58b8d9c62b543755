"""The `budgets` and `reservations` tables: a cap on spending that many runs and processes share.

Amounts are billionths of a dollar. A request's greatest possible cost is reserved before it is sent.
A budget inside another is named `outer/inner`, and what it spends counts against both.
"""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal, InvalidOperation
from itertools import accumulate
from typing import TypeAlias

from ferrule.core.errors import ConfigError, LimitExceeded
from ferrule.store.database import Database
from ferrule.store.writer import Transaction

MAX_CAP = 1_000_000_000

Dollars: TypeAlias = Decimal | float | str

_BALANCE = (
    "SELECT id, cap, spent,"
    " (SELECT coalesce(sum(amount), 0) FROM reservations WHERE budget = :id) AS reserved"
    " FROM budgets WHERE id = :id"
)


@dataclass(frozen=True, slots=True)
class Balance:
    id: str
    cap: int
    spent: int
    reserved: int


class CapReached(LimitExceeded):
    """What is left of a budget would not pay for the most that the next request can cost."""

    budget = ""


def to_units(dollars: Decimal) -> int:
    return int(dollars.scaleb(9).to_integral_value(ROUND_CEILING))


def to_dollars(units: int) -> Decimal:
    return Decimal(f"{Decimal(units).scaleb(-9).normalize():f}")


def cap_in(given: Dollars, what: str = "max_cost") -> int:
    """A cap as a person writes it, such as `2.50` or `$2.50`."""
    try:
        dollars = Decimal(str(given).strip().removeprefix("$"))
        if 0 <= dollars <= MAX_CAP:
            return to_units(dollars)
    except InvalidOperation:
        pass
    raise ConfigError(f"{what} must be US dollars from 0 to {MAX_CAP:,}, such as 2.50, got {given!r:.60}")


def inside(outer: str | None, name: str) -> str:
    return f"{outer}/{name}" if outer else name


def chain(id: str | None) -> list[str]:
    """The budget and those that it is inside, outermost first."""
    return list(accumulate(id.split("/"), inside)) if id else []


def set_cap(tx: Transaction, id: str, cap: int, spent: int = 0) -> None:
    """`spent` is what a new budget starts with. One that exists keeps its spending."""
    sql = "INSERT INTO budgets (id, cap, spent) VALUES (?, ?, ?)"
    tx.execute(f"{sql} ON CONFLICT (id) DO UPDATE SET cap = excluded.cap", (id, cap, spent))


def reserve(tx: Transaction, id: str, reservation: str, owner: str, amount: int) -> list[Balance]:
    """The budgets that have no room for the amount. If there are none, it is now reserved."""
    found = [Balance(**row) for each in chain(id) for row in tx.execute(_BALANCE, {"id": each}).fetchall()]
    if len(found) < len(chain(id)):
        raise ConfigError(f"there is no budget {id}; give it a cap with max_cost")
    if full := [each for each in found if amount and each.spent + each.reserved + amount > each.cap]:
        return full
    tx.executemany(
        "INSERT INTO reservations (id, budget, owner, amount) VALUES (?, ?, ?, ?)",
        [(f"{reservation} {each.id}", each.id, owner, amount) for each in found],
    )
    return []


def settle(tx: Transaction, id: str, reservation: str, cost: int | None) -> None:
    """Swap a reservation for what was spent, once. With no known cost, all of it counts as spent."""
    for each in chain(id):
        _settle(tx, f"{reservation} {each}", cost)


def forfeit(tx: Transaction, owner: str) -> None:
    """A dead process's requests may have been billed, so their reservations count as spent."""
    for row in tx.execute("SELECT id FROM reservations WHERE owner = ?", (owner,)).fetchall():
        _settle(tx, row["id"], None)


def _settle(tx: Transaction, row: str, cost: int | None) -> None:
    tx.execute(
        "UPDATE budgets SET spent = spent + coalesce(:cost, (SELECT amount FROM reservations WHERE id = :id))"
        " WHERE id = (SELECT budget FROM reservations WHERE id = :id)",
        {"id": row, "cost": cost},
    )
    tx.execute("DELETE FROM reservations WHERE id = ?", (row,))


def forget_unused(tx: Transaction, ids: set[str]) -> None:
    """Remove those of the budgets that no run spends from, directly or through one inside them."""
    if not ids:
        return
    sql = "SELECT budget FROM runs WHERE budget IS NOT NULL UNION SELECT budget FROM reservations"
    used = {each for row in tx.execute(sql).fetchall() for each in chain(row["budget"])}
    tx.executemany("DELETE FROM budgets WHERE id = ?", [(id,) for id in ids - used])


def holders(db: Database) -> list[str]:
    return [row["owner"] for row in db.read("SELECT DISTINCT owner FROM reservations")]


def balance(db: Database, id: str) -> Balance | None:
    rows = db.read(_BALANCE, {"id": id})
    return Balance(**rows[0]) if rows else None
