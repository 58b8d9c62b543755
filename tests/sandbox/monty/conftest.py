import pytest


@pytest.fixture
def executor():
    return "monty"
