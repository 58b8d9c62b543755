"""The arguments are checked and converted. What comes out is what policy sees, and what runs."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from ferrule.core.codec import CodecError, Json
from ferrule.core.errors import InvalidCall
from ferrule.gate import defaults
from ferrule.gate.call import Call, Proceed


def validate(call: Call, proceed: Proceed) -> Awaitable[Any]:
    if call.encoded is None:
        finalise(call)
    if call.recorded and call.run.values.defaulted:
        defaults.keep_first(call)
    if call.resumed:
        call.started_with = call.record.arguments
    call.record.arguments = stored(call, call.encoded)
    return proceed(call)


def finalise(call: Call) -> None:
    call.arguments = call.operation.signature.validate(call.name, call.supplied)
    call.encoded = encode(call, call.arguments)


def encode(call: Call, arguments: dict[str, Any]) -> Json:
    try:
        return call.run.values.encode(arguments)
    except CodecError as error:
        raise InvalidCall(f"{call.name}: the arguments cannot be recorded: {error}") from None


def stored(call: Call, encoded: Json) -> str:
    """The root's arguments are stored in three places, and written out only once."""
    if call.written and call.written[0] is encoded:
        return call.written[1]
    try:
        call.written = encoded, call.run.values.write(encoded)
        return call.written[1]
    except CodecError as error:
        raise InvalidCall(f"{call.name}: the arguments cannot be recorded: {error}") from None
