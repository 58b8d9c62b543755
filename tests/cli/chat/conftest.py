from contextlib import ExitStack

import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def model(cli):
    """Starts a scripted model, which the commands then use."""
    with ExitStack() as stack:

        def start(script):
            server = stack.enter_context(ModelServer(script))
            cli.env |= server.env()
            return server

        yield start
