"""A docstring, split into text and `{expressions}`. Nothing is evaluated, since the text is the fuzzer's.

Any text can be split, without a warning. Nothing but doubled braces is lost, and text whose braces are all
doubled comes back as it was.
"""

import re
import warnings

from ferrule.agents.template import _parse

MODULES = ["ferrule.agents.template"]


def check(data):
    text = data.decode(errors="replace")
    with warnings.catch_warnings(record=True, action="always") as warned:
        pieces = _parse.__wrapped__(text)
    assert not warned
    joined = "".join(piece if isinstance(piece, str) else f"{{{piece.written}}}" for piece in pieces)
    assert single(joined) == single(text)
    assert "".join(_parse.__wrapped__(text.replace("{", "{{").replace("}", "}}"))) == text


def single(text):
    return re.sub(r"([{}])\1+", r"\1", text)


SEEDS = [
    b"Refunds for {self.shop}: {len(items)} items at {price:.2f}, {name!r:>10}, {day:%Y-%m-%d}.",
    b'Reply as {"a": {"b": 1}} or {{"a": {count}}}, matching \\d{1,3} and {...}.',
    b"{ {k: v for k, v in pairs} } {'}'.join(parts)} {x[1:]} {-not_ + (lambda: y)()}",
]
