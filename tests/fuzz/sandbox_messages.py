"""What the host reads from a sandbox: the framing, the messages, and the values in them.

Bytes give messages or a `Breach`, the same however they were split on their way. A value gives `InvalidCall`,
or something that crosses again unchanged and holds no object that the code was never given.
"""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Flag
from typing import Annotated, NamedTuple

from pydantic import BaseModel, SecretStr

from ferrule import Agent, Image, hidden
from ferrule.agents.crossing import Crossing
from ferrule.core.codec import dumps
from ferrule.core.errors import InvalidCall
from ferrule.sandbox.messages import Breach, Inbox, request_from
from ferrule.sandbox.wire import HEADER, frame

MODULES = ["ferrule.sandbox.messages", "ferrule.agents.crossing", "ferrule.core.codec"]
UNSEEN = "hunter2"


class Order(BaseModel):
    id: int
    total: Decimal = Decimal(0)
    margin: Annotated[str, hidden] = "none"


@dataclass
class Cart:
    orders: list[Order] = field(default_factory=list)


class Point(NamedTuple):
    x: int
    y: int = 0


class Right(Flag):
    READ = 1
    WRITE = 2


class Till:
    def ring(self) -> None: ...

    def __repr__(self):
        return UNSEEN


class Shop(Agent):
    pass


SHOP = Shop()
GIVEN = [
    Cart([Order(id=1, margin=UNSEEN)]),
    Point(1, 2),
    Right.READ,
    Right(3),
    SecretStr(UNSEEN),
    Till(),
    Order,
]


def opened():
    crossing = Crossing(SHOP)
    return crossing, [crossing.encode(value) for value in GIVEN]


def check(data):
    # A length is hard to hit upon, so the bytes are also tried as the body of one message.
    for stream in (data, len(data).to_bytes(HEADER) + data):
        messages = read([stream])
        assert read(stream[at : at + 7] for at in range(0, len(stream), 7)) == messages
        for message in messages:
            if not isinstance(message, str):
                assert read([frame(message)]) == [message]
                take(message)


def read(pieces):
    inbox, messages = Inbox(), []
    try:
        for piece in pieces:
            inbox.add(piece)
            while taken := inbox.take():
                messages.append(taken[0])
    except Breach as breach:
        messages.append(str(breach))
    return messages


def take(message):
    if message[0] == "returned":
        cross(message[1])
    elif message[0] == "request":
        try:
            request = request_from(message[2:])
        except Breach:
            return
        assert not request.name.startswith("_")
        for data in (*request.args, *request.kwargs.values(), *request.path):
            cross(data)


def cross(data):
    crossing, _ = opened()
    try:
        value = crossing.read(*crossing.write(data))
    except InvalidCall as refusal:
        assert UNSEEN not in str(refusal) or UNSEEN in dumps(data)
        return
    sent = crossing.encode(value)
    assert UNSEEN not in dumps(sent) or UNSEEN in dumps(data)
    assert set(crossing._objects) == {"self", "1"}
    assert bare(crossing.encode(crossing.receive(json.loads(dumps(sent))))) == bare(sent)


def bare(data):
    """Without the numbers of origins, which are new for each copy of a record."""
    return json.loads(dumps(data), object_hook=lambda node: node | {"origin": None})


_crossing, _sent = opened()
SEEDS = [
    *(dumps(["returned", data]).encode() for data in _sent),
    dumps(
        ["returned", _crossing.encode([Image("image/png", b"x"), {1: {2.5}}, Decimal("1.0"), range(3)])]
    ).encode(),
    dumps(["returned", _sent[3] | {"v": _sent[0]}]).encode(),
    dumps(["request", 1, "call", "self", "order", [_sent[1]], {"till": _sent[5]}, [], ""]).encode(),
    dumps(["request", 2, "change", "self", "items", [1], {}, [0, "a"], "append"]).encode(),
    dumps(["request", 3, "sleep", "", "", [0.5], {}, [], ""]).encode(),
    frame(["idle", 0]) + frame(["cancel", 3]) + frame(["done", "out", "", None]),
]
