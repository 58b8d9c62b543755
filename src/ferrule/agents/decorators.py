"""A decorator on a generation method has closed over a function whose body is `...`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from ferrule.catalog.marks import RAW
from ferrule.core.errors import ConfigError
from ferrule.gate.governed import is_wrapper


def redecorated(member: Any, original: Any, replacement: Callable[..., Any]) -> Any:
    """`member`'s decorators around `replacement`. They are copied, since two agents may share a mixin."""
    if member is original:
        return replacement
    inner = redecorated(member.__wrapped__, original, replacement)
    if is_wrapper(member):
        return inner
    cells = member.__closure__ or () if isinstance(member, FunctionType) else ()
    if not any(_holds(cell, member.__wrapped__) for cell in cells):
        raise ConfigError(
            f"{original.__qualname__}: this decorator cannot wrap a generation method; "
            "put it on an ordinary method that calls this one"
        )
    closure = tuple(CellType(inner) if _holds(cell, member.__wrapped__) else cell for cell in cells)
    twin = FunctionType(member.__code__, member.__globals__, None, member.__defaults__, closure)
    twin.__kwdefaults__ = member.__kwdefaults__
    functools.update_wrapper(twin, member)
    vars(twin).pop(RAW, None)
    vars(twin)["__wrapped__"] = inner
    return twin


def _holds(cell: CellType, value: Any) -> bool:
    with suppress(ValueError):  # it is empty
        return cell.cell_contents is value
    return False
