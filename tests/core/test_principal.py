import pytest

from ferrule.core.errors import InvalidCall
from ferrule.core.principal import Principal


@pytest.mark.parametrize("narrowed", [{"patterns": (("a.*", "b\0"),)}, {"chain": ("\ud800",)}])
def test_a_caller_whose_record_postgresql_could_not_read_as_json_is_refused(narrowed):
    with pytest.raises(InvalidCall, match="must be plain text"):
        Principal(**narrowed).stored()
