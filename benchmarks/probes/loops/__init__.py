"""One module for each agent loop. `opened(url, tools)` gives a function that carries a task out."""

from collections.abc import Awaitable, Callable

Run = Callable[[str], Awaitable[object]]

ROLE = "You carry out jobs."
MAX_TURNS = 200
