"""Whatever schema an MCP server sends, the console draws a form for it, in which its text stays text."""

import json

from ferrule.core.errors import InvalidCall
from ferrule.server.console.rendering import TEMPLATES
from ferrule.server.console.schema_form import arguments_in, fields_of

MODULES = ["ferrule.server.console.schema_form"]
SEEDS = [
    b'{"properties": {"<x>": {"type": "string", "description": "<x>", "default": "<x>", "format": "<x>"}}}',
    b'{"required": ["a"], "properties": {"a": {"anyOf": [{"const": "<x>", "title": "<x>"}, {"enum": [1]}]}}}',
    b'{"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "object", "$ref": "#"}}}',
    b'{"properties": {"a": {"type": ["array", "null"], "items": {"type": "string"}}, "b": {"type": "<x>"}}}',
]
PAGE = TEMPLATES.from_string(
    '{% from "schema_form.html" import controls with context %}{{ controls(fields) }}'
)


def check(data: bytes) -> None:
    try:
        schema = json.loads(data)
    except (ValueError, RecursionError):
        return
    if not isinstance(schema, dict):
        return
    fields = fields_of(schema)
    assert "<x" not in PAGE.render(fields=fields)
    try:
        given = arguments_in(fields, lambda key: "1")
    except InvalidCall:
        return
    assert [*given] == [field.name for field in fields]
