"""Each stated limit, just under and just over."""

import pytest

from ferrule.models import connections
from ferrule.models.contract import ModelUnavailable
from ferrule.models.failures import Failure
from tests.support.conversations import ask
from tests.support.model_server import Raw


def test_a_servers_words_in_an_error():
    assert [Failure("x" * size, 400).said for size in (500, 501)] == ["x" * 500] * 2


async def test_the_size_of_a_reply(serve, monkeypatch):
    monkeypatch.setattr(connections, "MAX_REPLY_BYTES", 1 << 20)
    reply = '{"choices": [{"message": {"content": "Hi"}}]}'
    client = serve([Raw(reply.ljust(size)) for size in (1 << 20, (1 << 20) + 1)]).client("openai")
    assert (await client.complete(ask())).content == "Hi"
    with pytest.raises(ModelUnavailable, match="larger than 1 MiB"):
        await client.complete(ask())
