# ruff: noqa: E402
"""Prints the seconds that it takes to import asyncio and define one pydantic model."""

from time import perf_counter

started = perf_counter()

import asyncio  # noqa: F401
from decimal import Decimal

from pydantic import BaseModel


class Order(BaseModel):
    id: str
    total: Decimal


took = perf_counter() - started
assert Order.model_validate({"id": "A-1", "total": "80"}).total == 80
print(took)
