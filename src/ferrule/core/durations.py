"""Lengths of time as people write them."""

from __future__ import annotations

import math
import re
from datetime import timedelta

from ferrule.core.errors import ConfigError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_WRITTEN = re.compile(
    r"(\d{1,12}(?:\.\d+)?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?", re.ASCII
)


def seconds_in(duration: object, what: str) -> float:
    """Takes a `timedelta`, a number of seconds, or text such as `90s`, `15m`, `12h`, `30d` or `2w`."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, str) and (found := _WRITTEN.fullmatch(duration.strip().lower())):
        return float(found[1]) * _SECONDS[(found[2] or "s")[0]]
    if isinstance(duration, int | float) and not isinstance(duration, bool) and 0 <= duration < math.inf:
        return float(duration)
    raise ConfigError(f'{what} must be a length of time such as "90s", "12h" or "30d", got {duration!r}')
