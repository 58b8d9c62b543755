import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ferrule.models.contract import ChatMessage
from tests.support.commands import eventually
from tests.support.conversations import ask
from tests.support.model_server import Reply
from tests.support.waiting import until

# Every way in which a program can leave a client behind, in one process because the SDK is slow to import.
CARELESS = """
import asyncio, gc, os, sys, threading
from ferrule.models.contract import ChatMessage
from ferrule.models.contract import ModelRequest
from ferrule.models.client import get_llm_client

def client():
    return get_llm_client(os.environ["FERRULE_MODEL"])

async def use(llm):
    print((await llm.complete(ModelRequest(messages=[ChatMessage("user", "hi")]))).content)

async def dropped():
    await use(client())
    owner = [client()]
    owner.append(owner)
    await use(owner[0])
    del owner
    gc.collect()
    await asyncio.sleep(0.01)

kept = client()
assert not sys.modules.keys() & {"openai", "anthropic", "aiohttp", "httpx2", "genai_prices"}
asyncio.run(use(kept))
asyncio.run(use(kept))
asyncio.run(use(client()))
asyncio.run(dropped())

closed = asyncio.new_event_loop()
closed.run_until_complete(use(kept))
closed.close()
asyncio.run(use(kept))
gc.collect()

background = asyncio.new_event_loop()
threading.Thread(target=background.run_forever, daemon=True).start()
asyncio.run_coroutine_threadsafe(use(kept), background).result()

left_open = asyncio.new_event_loop()
left_open.run_until_complete(use(kept))
"""


def echo(request):
    return Reply(request.text.splitlines()[-1])


@pytest.mark.slow
def test_the_sdk_loads_on_first_use_and_nothing_is_reported_unclosed(serve, provider):
    env = {**os.environ, **serve(echo).env(provider)}
    done = subprocess.run([sys.executable, "-c", CARELESS], env=env, capture_output=True, text=True)
    assert (done.stderr, done.stdout, done.returncode) == ("", "hi\n" * 9, 0)


@pytest.mark.parametrize("on_text", [None, len])
async def test_calls_share_one_connection(serve, provider, on_text):
    server = serve(echo, official=bool(on_text))
    client = server.client(provider)
    for _ in range(3):
        await client.complete(ask(on_text=on_text))
    assert len({request.port for request in server.requests}) == 1


async def test_a_local_servers_connection_is_not_used_again_after_a_stream(serve, provider):
    server = serve(echo)
    client = server.client(provider)
    for on_text in (len, None, None):
        await client.complete(ask(on_text=on_text))
    streamed, second, third = (request.port for request in server.requests)
    assert streamed != second == third


def test_one_client_serves_several_loops_at_once_and_closes_with_each(serve, provider):
    server = serve(echo)
    client = server.client(provider)

    async def batch(name):
        calls = [client.complete(ask(ChatMessage("user", f"{name} {n}"))) for n in range(5)]
        return [reply.content for reply in await asyncio.gather(*calls)]

    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(lambda name: asyncio.run(batch(name)), "abcdef"))
    assert batches == [[f"{name} {n}" for n in range(5)] for name in "abcdef"]
    eventually(lambda: not server.connections)


async def test_two_hundred_calls_are_under_way_at_once(serve):
    together = threading.Barrier(200, timeout=60)
    client = serve(lambda request: Reply(str(together.wait()))).client()
    replies = await asyncio.gather(*(client.complete(ask()) for _ in range(200)))
    assert len({reply.content for reply in replies}) == 200


async def test_closing_lets_a_call_finish_and_the_client_can_be_used_again(serve, provider):
    arrived, go_on = threading.Event(), threading.Event()
    server = serve(lambda request: arrived.set() or (go_on.wait(60) and Reply("ok")))
    client = server.client(provider)
    call = asyncio.create_task(client.complete(ask()))
    await asyncio.to_thread(arrived.wait, 60)
    await client.aclose()
    go_on.set()
    assert (await call).content == "ok"
    await until(lambda: not server.connections)
    assert (await client.complete(ask())).content == "ok"
    assert len(server.requests) == 2
