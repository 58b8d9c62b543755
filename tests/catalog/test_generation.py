import abc
import functools
import runpy
import textwrap

import pytest

from ferrule import Agent
from ferrule.catalog.generation import is_generation

GENERATES = [
    "...",
    '"""Doc."""\n...',
    '"""Doc."""\n...  # the model writes this',
    '"""Doc.\n\nMore.\n"""\nx = await g()\n...',
    "if x:\n    return 1\n...",
    "if x:\n    return\n...",
    "for i in x:\n    if i:\n        return None\n...",
    "try:\n    g()\nexcept E:\n    pass\n...",
    "async with x:\n    g()\n...",
    "def inner():\n    return x\n...",
]
ORDINARY = [
    "pass",
    '"""Doc."""',
    '"""Wait..."""',
    '"""Doc."""\npass',
    "return ...",
    "g()",
    "x = ...",
    "...\nreturn 1",
    "return 1  # and so on...",
    "if x:\n    ...",
    "if x:\n  ...",
    "if x:\n    g()\nelse:\n    ...",
    "try:\n    g()\nexcept E:\n    ...",
    "for i in x:\n    ...",
    "with x:\n    ...",
    "def inner(): ...",
    "def inner():\n    ...",
    "yield 1\n...",
    "g(\n...\n)",
]


@pytest.fixture(params=["file", "no source"])
def define(request, tmp_path):
    def run(code):
        if request.param == "file":
            (tmp_path / "module.py").write_text(code)
            return runpy.run_path(str(tmp_path / "module.py"))
        names = {}
        exec(code, names)
        return names

    return run


@pytest.mark.parametrize("body", GENERATES + ORDINARY)
def test_only_a_final_ellipsis_makes_a_generation_method(define, body):
    cls = define(f"class A:\n    async def f(self, x):\n{textwrap.indent(body, ' ' * 8)}\n")["A"]
    assert is_generation(cls.f) is (body in GENERATES)


@pytest.mark.parametrize(
    "code",
    [
        "async def f(self): ...",
        "async def f(\n    self,\n) -> int: ...",
        "@(lambda f: f)\nasync def f(self): ...",
        'class A:\n\tasync def f(self):\n\t\t"""Größe\nat the margin"""\n\t\t...\nf = A.f',
    ],
)
def test_any_layout_is_understood(define, code):
    assert is_generation(define(code + "\n")["f"])


def test_a_sync_function_or_another_value_is_not_one():
    def plain(): ...

    assert not any(map(is_generation, [plain, len, 3, None, property(), int]))


def test_it_is_seen_through_decorators():
    async def f(): ...

    assert is_generation(staticmethod(functools.wraps(f)(lambda: f())))


def test_an_agent_is_warned_of_a_method_that_lacks_only_async():
    with pytest.warns(UserWarning, match="use async def") as caught:

        class Desk(Agent):
            def forgotten(self) -> str:
                """Deal with it."""
                ...

            def hook(self) -> None:
                """For subclasses."""
                ...

            @abc.abstractmethod
            def required(self) -> str:
                """For subclasses."""
                ...

    assert [(str(each.message).split()[0], each.filename) for each in caught] == [
        ("Desk.forgotten", __file__)
    ]
