"""The `budgets` and `reservations` tables: a cap on spending that many runs and processes share.

Amounts are billionths of a dollar. A request's greatest possible cost is reserved before it is sent.
"""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal

from ferrule.store.database import Database
from ferrule.store.writer import Transaction

_BALANCE = (
    "SELECT cap, spent, (SELECT coalesce(sum(amount), 0) FROM reservations WHERE budget = :id) AS reserved"
    " FROM budgets WHERE id = :id"
)


@dataclass(frozen=True, slots=True)
class Balance:
    cap: int
    spent: int
    reserved: int


def to_units(dollars: Decimal) -> int:
    return int(dollars.scaleb(9).to_integral_value(ROUND_CEILING))


def to_dollars(units: int) -> Decimal:
    return Decimal(f"{Decimal(units).scaleb(-9).normalize():f}")


def set_cap(tx: Transaction, id: str, cap: int) -> None:
    sql = "INSERT INTO budgets (id, cap, spent) VALUES (?, ?, 0)"
    tx.execute(f"{sql} ON CONFLICT (id) DO UPDATE SET cap = excluded.cap", (id, cap))


def reserve(tx: Transaction, id: str, reservation: str, owner: str, amount: int) -> Balance | None:
    """None if the amount is now reserved; else the balance that has no room for it."""
    balance = Balance(**tx.execute(_BALANCE, {"id": id}).fetchall()[0])
    if balance.spent + balance.reserved + amount > balance.cap:
        return balance
    sql = "INSERT INTO reservations (id, budget, owner, amount) VALUES (?, ?, ?, ?)"
    tx.execute(sql, (reservation, id, owner, amount))
    return None


def settle(tx: Transaction, reservation: str, cost: int | None) -> None:
    """Swap a reservation for what was spent. With no known cost, all of it counts as spent."""
    tx.execute(
        "UPDATE budgets SET spent = spent + coalesce(:cost, (SELECT amount FROM reservations WHERE id = :id))"
        " WHERE id = (SELECT budget FROM reservations WHERE id = :id)",
        {"id": reservation, "cost": cost},
    )
    tx.execute("DELETE FROM reservations WHERE id = ?", (reservation,))


def forfeit(tx: Transaction, owner: str) -> None:
    """A dead process's requests may have been billed, so their reservations count as spent."""
    for row in tx.execute("SELECT id FROM reservations WHERE owner = ?", (owner,)).fetchall():
        settle(tx, row["id"], None)


def holders(db: Database) -> list[str]:
    return [row["owner"] for row in db.read("SELECT DISTINCT owner FROM reservations")]


def balance(db: Database, id: str) -> Balance | None:
    rows = db.read(_BALANCE, {"id": id})
    return Balance(**rows[0]) if rows else None
