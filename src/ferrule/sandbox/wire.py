"""What the host and a guest say to each other: JSON arrays, each after its length in four bytes.

To the guest
    ["run", code, names, now]
    ["answer", id, value, error, now]      error is null or [type, message, bases]

To the host
    ["ready", pid, temp] or ["refused", is it the caller's fault, why], once, before any code has run
    ["request", id, action, ref, name, args, kwargs, path, method]
    ["cancel", id]                         of a sleep
    ["idle", n]                            it has read n answers in this cell, and needs another
    ["returned", value]                    no request may follow
    ["done", stdout, stderr, error]
    ["dying", stdout, stderr, where]       its last words, when it is out of time or memory
"""

from __future__ import annotations

from ferrule.core.codec import MAX_DEPTH, Json, dumps

HEADER = 4
MAX_MESSAGE = 32 * 1024 * 1024
# One level of a value takes at most three of JSON.
MAX_NESTING = 3 * MAX_DEPTH + 10
MAX_OUTSTANDING = 10_000
MAX_OUTSTANDING_BYTES = 128 * 1024 * 1024
MAX_UNREAD_BYTES = 256 * 1024 * 1024
MAX_ERROR = 8_000
MAX_NAME = 1_000
OUT_OF_MEMORY = 86
"""The exit status of a guest that reached its memory limit."""
OUT_OF_TIME = 256
"""Stands for the exit status of a guest that the forkserver killed for the processor time it used."""
NEW_CELL, LAST_WORDS = b"+", b"?"
"""What the host may tell the forkserver about a guest."""
RENEWAL_S = 0.5
"""`NEW_CELL` is left out if one was sent this recently, so quick cells do not wake the forkserver."""


def frame(message: Json) -> bytes:
    body = dumps(message).encode()
    return len(body).to_bytes(HEADER) + body
