from types import SimpleNamespace

import pytest

from ferrule.agents.template import MAX_VALUE_CHARS, expand
from ferrule.core import secrets, syntax
from ferrule.core.errors import ConfigError


async def later(): ...


NAMES = {"self": SimpleNamespace(shop="Ada's", limit=50.5), "items": [1, 2], "trick": "{self.shop} {{"}
MODULE = {"RATE": 3, "later": later}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("Work for {self.shop}.", "Work for Ada's."),
        ("${self.limit:.2f} {self.shop!r}", '$50.50 "Ada\'s"'),
        ("{sum(each * RATE for each in items)} {items[:1]} {RATE != 2}", "9 [1] True"),
        ("{dict({'a': '}'})['a']}", "}"),
        ("{{self.shop}} {{{RATE}}}", "{self.shop} {3}"),
        ('{{"a": {{"b": 1}}}}', '{"a": {"b": 1}}'),
        ('{"shop": {"name": "{self.shop}"}}', '{"shop": {"name": "Ada\'s"}}'),
        ("{trick}", "{self.shop} {{"),
    ],
)
def test_expressions_are_expanded_once(template, text):
    assert expand(template, NAMES, MODULE) == text


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"b": [1, {"c": null}]}}',
        '{\n  "ok": true\n}',
        '{"a":1}',
        "{name: string, age: 3} {a: 1}",
        r"\d{3}-\d{1,3} {} {...} {a, b} {two words}",
        "an open { and a } closed } one {",
    ],
)
def test_braces_that_hold_no_expression_stay(text):
    assert expand(text, NAMES, MODULE) == text


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{self.shpo}", r"\{self\.shpo\}.*AttributeError"),
        ("GET /users/{id}", r"\{id\}.*write \{\{ and \}\}"),
        ("{later()}", "it is async"),
        ("{self.shop:.2f}", r"self\.shop:\.2f"),
    ],
)
def test_a_failing_expression_is_named(template, message):
    with pytest.raises(ConfigError, match=message):
        expand(template, NAMES, MODULE)


def test_a_long_value_keeps_both_ends():
    text = expand("{x}", {"x": "a" + "-" * 1_000_000 + "z"}, {})
    assert len(text) < MAX_VALUE_CHARS + 100 and (text[0], text[-1]) == ("a", "z") and "left out" in text


def test_a_known_secret_is_masked():
    secrets.remember("template-secret")
    assert expand("{x}", {"x": "template-secret"}, {}) == secrets.MASK


def test_an_example_of_json_costs_a_few_parses_and_not_one_for_each_later_brace(monkeypatch):
    parse, parsed = syntax.parse, []
    monkeypatch.setattr(syntax, "parse", lambda *args, **more: parsed.append(args) or parse(*args, **more))
    examples = '{"a": {"b": 1}} ' * 100
    assert expand(examples, {}, {}) == examples
    assert len(parsed) <= 400
