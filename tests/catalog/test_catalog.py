import pytest

from ferrule.catalog.catalog import Catalog
from ferrule.core.errors import ConfigError, NotFound


class Support:
    def order(self):
        """Look an order up."""

    def refund(self):
        """Send money back."""


class Sales:
    def quote(self): ...
    def refund(self): ...


@pytest.fixture
def catalog():
    catalog = Catalog()
    catalog.add_object(Support())
    return catalog


def test_two_sources_for_one_name_are_both_named_and_nothing_is_added(catalog):
    with pytest.raises(ConfigError, match=r"support\.refund: Support\.refund \(.*py:\d+\) and Sales\.refund"):
        catalog.add_object(Sales(), "support")
    assert [each.name for each in catalog] == ["support.order", "support.refund"]


@pytest.mark.parametrize("name", ["support.refnud", "refund"])
def test_an_unknown_name_suggests_the_nearest(catalog, name):
    with pytest.raises(NotFound, match=r"did you mean support\.refund\?"):
        catalog.get(name)


def test_search_follows_additions_and_removals(catalog):
    assert [each.name for each in catalog.search("money")] == ["support.refund"]
    catalog.remove("support.refund")
    catalog.add_object(Sales())
    assert [each.name for each in catalog.search("refund money")] == ["sales.refund"]
    assert len(catalog) == 3 and "support.refund" not in catalog
    with pytest.raises(NotFound):
        catalog.remove("support.refund")
