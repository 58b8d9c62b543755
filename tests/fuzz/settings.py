"""A `ferrule.toml` is read, or refused with a short `ConfigError` that names the file."""

import tempfile
from pathlib import Path

from ferrule.core.errors import ConfigError
from ferrule.runtime.project import load_project

MODULES = ["ferrule.runtime.project_file", "ferrule.runtime.server_settings", "ferrule.services.settings"]
SEEDS = [
    b'model = "openai/x"\nserve = ["a.py:A"]\napproval_expires = "3d"\n[limits]\nturns = 5\nseconds = 1e3\n',
    b'[model_options]\nbase_url = "http://localhost/v1"\ntimeout_s = 9\nretry_config = { max_retries = 1 }\n',
    b'[prices."openai/x"]\ninput = 0.1\noutput = 4\n[search]\nembedder = "none"\n',
    b'[[policy]]\ntool = "a.*"\nthen = "ask"\nexpires = "1h"\nreason = "why"\n',
    b'[server]\nport = 1\ngrace_s = 2\nfronts = { rest = false }\nhosts = ["a"]\norigins = "https://a"\n',
    b'[sandbox]\nexecutor = "monty"\ntimeout_s = 1\n[delegation]\nworkspaces = "work"\nnetwork = true\n',
    b'[services]\nenabled = false\n[services.files]\nquota = "1GB"\n[services.agents]\nmax_depth = 3\n',
]


def check(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "ferrule.toml")).write_bytes(data)
        try:
            assert load_project(path.parent).root == path.parent
        except ConfigError as error:
            said = str(error)
        else:
            return
        assert str(path) in said, said
