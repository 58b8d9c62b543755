import pytest
import yaml

from ferrule.companions.mining import guides


@pytest.mark.parametrize("description", ["Joins a --- b ----- c", '#1 in "sales"'])
def test_a_description_reads_back_here_and_in_a_reader_that_splits_at_any_rule(description):
    text = guides.written("a", description, "Do it.")
    assert guides.checked(text).description == description
    assert yaml.safe_load(text.split("---", 2)[1])["description"] == description
