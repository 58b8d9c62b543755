"""What people type or save: text files, lengths of time, JSON, media addresses and policy conditions.

Each is read as a plain reference reads it, or is refused with its documented error.
"""

import json
import time
from contextlib import suppress

from ferrule.core import strict_json
from ferrule.core.durations import seconds_in
from ferrule.core.errors import ConfigError
from ferrule.core.media import Media
from ferrule.core.principal import Principal
from ferrule.core.texts import decode_text, encodable
from ferrule.gate.rules import Policy, ToolFacts
from ferrule.journal.budgets import MAX_CAP, cap_in, to_dollars
from ferrule.journal.views import moment

MODULES = [
    *(f"ferrule.core.{name}" for name in ("durations", "media", "strict_json", "texts")),
    "ferrule.gate.rules",
]
SEEDS = [
    *(b"90s", b" 1.5 Hours ", b"999999999999w", b"$2.50", b"1e-999999999", b"caf\xe9", b"\xff\xfea\0"),
    *(b'{"a": [1.10, 1e400, "\\ud800"]}', b'{"a": 1, "a": 2}', b"NaN"),
    *(b"data:image/png;base64,eA==", b"https://me:pw@example.com/a.png?sig=1"),
    *(b"args.n > 50 // why", b"has(args.s) && args.s.matches('^a')", b"args.l.exists(x, x / 0 == 1)"),
]
ARGUMENTS = {"n": 51, "s": "ab", "l": [1, 2]}


def check(data):
    with suppress(UnicodeDecodeError):
        assert encodable(decoded := decode_text(data)) == decoded
    text = data.decode(errors="surrogateescape")
    saved(encodable(text))
    with suppress(ConfigError):
        moment(time.time() + seconds_in(text, "it"))
    with suppress(ConfigError):
        assert 0 <= to_dollars(cap_in(text)) <= MAX_CAP
    written_json(text)
    address(text)
    condition(text)


def saved(text):
    if "\0" in text or text.startswith("\ufeff"):
        return
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        assert decode_text(f"\ufeff{text}".encode(encoding)) == text
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        assert decode_text(f"#{text}".encode(encoding)) == f"#{text}"


def written_json(text):
    try:
        value = strict_json.loads(text)
    except (ValueError, RecursionError):
        return
    assert value == json.loads(text)


def address(text):
    try:
        media = Media.from_url(text)
    except ValueError:
        return
    assert type(media).from_fields(media.to_fields()) == media
    assert media.url is None or "?" not in repr(media)


def condition(text):
    """Rules are evaluated together for speed, which must give what each gives alone."""
    rule = {"when": text, "then": "ask"}
    try:
        policies = Policy([rule]), Policy([rule, {"when": "false", "then": "deny"}])
    except ConfigError:
        return
    alone, together = (each.decide(ToolFacts("a.b", "read"), ARGUMENTS, Principal()) for each in policies)
    assert alone.then == together.then
