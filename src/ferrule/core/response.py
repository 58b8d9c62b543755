"""A call's outcome as a value, for callers that do not take exceptions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ferrule.core.errors import Fault, FerruleError, fault_of
from ferrule.core.secrets import scrub
from ferrule.core.texts import encodable


@dataclass(frozen=True, slots=True)
class ToolResponse:
    success: bool
    data: Any = None
    error: str | None = None
    fault: Fault | None = None

    @classmethod
    def failure(cls, error: BaseException) -> ToolResponse:
        return cls(False, error=describe(error), fault=fault_of(error))


def describe(error: BaseException) -> str:
    """One message for a person, with no secret in it."""
    text = encodable(message_of(error))
    if isinstance(error, FerruleError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def message_of(error: BaseException) -> str:
    try:
        return scrub(str(error))
    except Exception:
        return "(its message could not be printed)"
