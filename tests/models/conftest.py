import os
from contextlib import ExitStack

import pytest

from ferrule.models import endpoint
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """A client that is given no address gets a server of ours, and never the provider's."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    with ModelServer() as stand_in:
        for provider in endpoint.OWN_SERVERS:
            monkeypatch.setitem(endpoint.OWN_SERVERS, provider, stand_in.url)
        yield
    assert not stand_in.requests


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def serve(monkeypatch):
    """Starts a scripted server. With `official=True`, clients take it for the provider's own."""
    with ExitStack() as stack:

        def start(script=(), *, official=False, **options):
            server = stack.enter_context(ModelServer(script, **options))
            for provider in endpoint.OWN_SERVERS if official else ():
                monkeypatch.setitem(endpoint.OWN_SERVERS, provider, server.url)
            return server

        yield start
