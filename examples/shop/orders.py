"""The shop's own database, which knows nothing of ferrule."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, order_id TEXT, cents INTEGER, key TEXT);
INSERT OR IGNORE INTO orders VALUES
    ('A-1001', 'customer 17', 'Stoneware mug', 1850),
    ('A-1002', 'customer 23', 'Linen apron', 4200),
    ('A-1003', 'customer 31', 'Espresso machine', 24900),
    ('A-1004', 'customer 42', 'Range cooker', 189000);
"""


class Order(BaseModel):
    id: str
    customer: str
    item: str
    total: Decimal
    refunded: Decimal


class Receipt(BaseModel):
    id: int
    order_id: str
    amount: Decimal


class Shop:
    """Each call opens a connection of its own, so any thread may make one."""

    def __init__(self) -> None:
        self._path = os.environ.get("SHOP_DATABASE") or Path(__file__).with_name("orders.db")
        with self._connect() as db:
            db.executescript(f"BEGIN IMMEDIATE; {SCHEMA}")

    def order(self, order_id: str) -> Order:
        with self._connect() as db:
            return _order(db, order_id)

    def refund(self, order_id: str, amount: Decimal, key: str) -> Receipt:
        """The key is only noted. Like many a payment service, this would pay twice if it were asked twice."""
        with self._connect() as db:
            db.execute("BEGIN IMMEDIATE")
            order = _order(db, order_id)
            if amount > (left := order.total - order.refunded):
                raise ValueError(f"only {left} of order {order_id} is left to refund")
            cents = int(amount * 100)
            row = db.execute("INSERT INTO refunds VALUES (NULL, ?, ?, ?)", (order_id, cents, key))
        time.sleep(float(os.environ.get("SHOP_DELAY") or 0))  # paid, but not yet said so: try a crash here
        return Receipt(id=row.lastrowid, order_id=order_id, amount=_money(cents))

    def receipt(self, key: str) -> Receipt | None:
        with self._connect() as db:
            row = db.execute("SELECT id, order_id, cents FROM refunds WHERE key = ?", (key,)).fetchone()
        return row and Receipt(id=row[0], order_id=row[1], amount=_money(row[2]))

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
            yield db


def _order(db: sqlite3.Connection, order_id: str) -> Order:
    row = db.execute("SELECT customer, item, cents FROM orders WHERE id = ?", (order_id,)).fetchone()
    if row is None:
        raise LookupError(f"there is no order {order_id}")
    (paid,) = db.execute("SELECT sum(cents) FROM refunds WHERE order_id = ?", (order_id,)).fetchone()
    return Order(id=order_id, customer=row[0], item=row[1], total=_money(row[2]), refunded=_money(paid or 0))


def _money(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)
