"""Whether today's values are the recorded ones, and how either is shown."""

from __future__ import annotations

import json
import re
from typing import Any

from ferrule.core.codec import TAG, Codec, Json, dumps
from ferrule.core.plain import canonical, plain
from ferrule.core.secrets import MASK
from ferrule.journal.journal import Journal
from ferrule.journal.values import Values
from ferrule.runtime.rehearsal.masking import Mask, rewritten
from ferrule.runtime.rehearsal.report import Step

_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")
_CELL_OUTPUT = "ferrule.agents.cells:Output"


class _AsExported(Values):
    """Writes today's values in the form that a recording has: whole, and with no secret."""

    def write(self, data: Json) -> str:
        return dumps(data)

    def encode_scalar(self, value: Any, kind: type) -> Json:
        return Codec.encode_scalar(self, value, kind)

    def encode_portable(self, value: Any, depth: int) -> Json:
        return Codec.encode_portable(self, value, depth)

    def encode_secret(self, value: Any) -> Json:
        return {TAG: "secret"}


class Comparison:
    """Both sides are masked alike, so another key or another checkout is no difference."""

    def __init__(self, journal: Journal, mask: Mask) -> None:
        self._values, self._mask = _AsExported(journal.vault, journal.read_blob), mask

    def today(self, value: Any) -> Json:
        return self.recorded(self._values.write_result(value))

    def recorded(self, stored: str | None) -> Json:
        return self.masked(self._values.read(stored))

    def masked(self, data: Json) -> Json:
        return self._mask(rewritten(data, str, _cell_output))

    def outcome_of_today(self, name: str, value: Any, error: Exception | None) -> tuple[str, Step]:
        if error is not None:
            return self.outcome(name, None, self._values.write_error(error))
        return self.outcome(name, self._values.write_result(value), None)

    def outcome(self, name: str, result: str | None, error: str | None) -> tuple[str, Step]:
        """What is compared, and what is shown."""
        if error is None:
            data = self.recorded(result)
            return key_of(data), Step(name=name, result=plain(data))
        data = self._mask(json.loads(error))
        kind = data["type"].rpartition(":")[2].rpartition(".")[2]
        text = f"{kind}: {data['message']}"
        return f"raised {_ADDRESS.sub('', text)}", Step(name=name, error=text)

    def call(self, name: str, arguments: Json, error: str | None = None) -> Step:
        return Step(name=name, arguments=plain(arguments), error=error and self._mask(error))


def key_of(data: Json) -> str:
    return _ADDRESS.sub("", dumps(canonical(data, [])))


def agrees(recorded: Json, once: Json, again: Json) -> bool:
    """`once` and `again` are two validations of one call. What differs between them is new every time."""
    if key_of(once) == key_of(again):
        return key_of(recorded) == key_of(once)
    if all(type(each) is dict for each in (recorded, once, again)):
        keys = recorded.keys()
        return keys == once.keys() == again.keys() and all(
            agrees(recorded[k], once[k], again[k]) for k in keys
        )
    if all(type(each) is list for each in (recorded, once, again)):
        return len(recorded) == len(once) == len(again) and all(map(agrees, recorded, once, again))
    return True


def holds_a_mask(data: Json) -> bool:
    return MASK in dumps(plain(data))


def _cell_output(data: Json) -> Json:
    """A cell's value is kept as text, in which class names and the order of keys would count."""
    if data.get("type") != _CELL_OUTPUT:
        return None
    fields = data["fields"]
    shown = {"output": fields.get("text")} | {key: True for key in ("failed",) if fields.get(key)}
    if fields.get("returned"):
        attached = {str(number): each for number, each in enumerate(fields.get("attached", {}).get("v", ()))}
        shown["result"] = rewritten(
            json.loads(fields["value"]),
            str,
            lambda item: attached.get(item.get("ref"), {}) if item[TAG] == "attached" else None,
        )
    if media := fields.get("media", {}).get("v"):
        shown["media"] = media
    return shown
