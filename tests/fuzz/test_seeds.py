"""The targets keep working where atheris is not installed."""

import importlib

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_for_its_seeds(name):
    target = importlib.import_module(f"tests.fuzz.{name}")
    assert target.SEEDS
    for module in target.MODULES:
        importlib.import_module(module)
    for seed in target.SEEDS:
        target.check(seed)
