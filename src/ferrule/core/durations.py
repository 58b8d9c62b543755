"""Lengths of time as people write them."""

from __future__ import annotations

import re
from datetime import timedelta

from ferrule.core.errors import ConfigError

MAX_YEARS = 100
"""So that a moment that far off still has a date."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_WRITTEN = re.compile(
    r"(\d{1,12}(?:\.\d+)?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?", re.ASCII
)


def seconds_in(duration: object, what: str) -> float:
    """Takes a `timedelta`, a number of seconds, or text such as `90s`, `15m`, `12h`, `30d` or `2w`."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    seconds = duration
    if isinstance(duration, str) and (found := _WRITTEN.fullmatch(duration.strip().lower())):
        seconds = float(found[1]) * _SECONDS[(found[2] or "s")[0]]
    if isinstance(seconds, bool) or not (isinstance(seconds, int | float) and seconds >= 0):
        raise ConfigError(
            f'{what} must be a length of time such as "90s", "12h" or "30d", got {duration!r:.60}'
        )
    if seconds > MAX_YEARS * 365.25 * _SECONDS["d"]:
        raise ConfigError(f"{what} may be at most {MAX_YEARS} years")
    return float(seconds)
