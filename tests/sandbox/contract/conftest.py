"""The tests in this folder hold for every executor."""

import pytest


@pytest.fixture(params=["cpython", "monty"])
def executor(request):
    if request.param == "cpython":
        request.getfixturevalue("needs_jail")
    return request.param
