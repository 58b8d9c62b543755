"""A foreign JSON Schema, however malformed: it has a stub, and a call passes or is an `InvalidCall`."""

import json
from contextlib import suppress

from ferrule.catalog.doc import doc
from ferrule.catalog.schema_signature import SchemaSignature
from ferrule.catalog.schema_stubs import parameter_names
from ferrule.core.errors import InvalidCall
from ferrule.core.operation import Operation

MODULES = ["ferrule.catalog.schema_signature", "ferrule.catalog.schema_stubs"]
SEEDS = [bytes(range(start, 256, step)) for start in range(4) for step in (1, 3, 7)]
KEYS = (
    *("properties", "type", "required", "$ref", "$defs", "anyOf", "oneOf", "allOf", "not", "enum", "const"),
    *("items", "prefixItems", "additionalProperties", "default", "title", "description", "pattern"),
    *("minimum", "multipleOf", "$id", "$schema", "a", "b-c", "b_c", "class"),
)
SCALARS = (
    *("object", "array", "string", "integer", "null", "a", "b-c", "", "(", "\ud800", "#", "#/$defs/a"),
    *("#/properties/a", "urn:elsewhere", None, True, 0, -1, 1.5, 10**30),
)


def build(stream, depth=0):
    n = next(stream, 0)
    if n % 4 == 0 or depth > 5:
        return SCALARS[n // 4 % len(SCALARS)]
    if n % 4 == 1:
        return [build(stream, depth + 1) for _ in range(n // 4 % 3)]
    return members(stream, n // 4 % 4, depth)


def members(stream, count, depth=0):
    return {KEYS[next(stream, 0) % len(KEYS)]: build(stream, depth + 1) for _ in range(count)}


def check(data):
    stream = iter(data)
    properties = members(stream, 2)
    signature = SchemaSignature({"properties": properties} | members(stream, 2))
    assert "def tool(" in doc(Operation(name="tool", handler=print, signature=signature))
    spelt = parameter_names(properties).values()
    assert len(set(spelt)) == len(properties) and all(name.isidentifier() for name in spelt)
    with suppress(InvalidCall):
        arguments = signature.validate("tool", signature.bind("tool", [build(stream)], members(stream, 1)))
        assert json.loads(json.dumps(arguments, allow_nan=False)) == arguments
