"""Keeps the secrets that this process has handled out of errors, logs and prompts."""

from __future__ import annotations

import json

MASK = "**********"
# Masking anything shorter would garble ordinary text and give the secret away by its gaps.
MIN_LENGTH = 6
MAX_REMEMBERED = 1024

_known: dict[str, None] = {}


def remember(secret: str) -> None:
    """Mask `secret` in all text that is scrubbed from now on."""
    if len(secret) < MIN_LENGTH:
        return
    _known.pop(secret, None)
    _known[secret] = None
    if len(_known) > MAX_REMEMBERED:
        _known.pop(next(iter(_known)), None)


def scrub(text: str) -> str:
    if not _known or len(text) < MIN_LENGTH:
        return text
    for secret in sorted(filter(text.__contains__, list(_known)), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def occur_in_json(text: str) -> bool:
    """JSON escapes quotes and all that is not ASCII, and `scrub` would not know a secret in that form."""
    return any(json.dumps(secret)[1:-1] in text for secret in list(_known))
