"""For testing agents. pytest loads this package at every start, so its names are imported on first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferrule.testing.harness import Harness
    from ferrule.testing.replays import assert_replays

__all__ = ["Harness", "assert_replays"]
_MODULE_OF = {"Harness": "harness", "assert_replays": "replays"}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'ferrule.testing' has no attribute {name!r}")
    return getattr(__import__(f"ferrule.testing.{_MODULE_OF[name]}", fromlist=[name]), name)
