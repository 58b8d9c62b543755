import pytest

from ferrule.catalog.schema_signature import SchemaSignature
from ferrule.core.errors import InvalidCall


@pytest.mark.parametrize(
    ("schema", "arguments"), [({"required": ["\ud800"]}, {}), ({}, {"a": {"\ud800": 1}})]
)
def test_half_a_surrogate_pair_in_a_name_is_an_invalid_call(schema, arguments):
    with pytest.raises(InvalidCall):
        SchemaSignature(schema).validate("server.tool", arguments)
