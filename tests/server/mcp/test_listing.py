import json
import weakref
from types import SimpleNamespace

from ferrule.core.principal import Principal
from ferrule.server.mcp.listing import Listing, Listings
from ferrule.server.mcp.peer import Peer
from tests.support.mcp_front import STATELESS


def test_tokens_share_a_listing_and_one_that_is_out_of_date_is_let_go():
    listings, old, new = Listings(None), [], []
    one, other = Principal(token="one"), Principal(token="other")
    first = weakref.ref(listings.of(old, one))
    assert listings.of(old, other) is first()
    assert listings.of(new, one) is listings.of(new, other)
    assert first() is None


def test_an_output_schema_that_is_no_object_is_kept_from_an_older_client():
    tool = {"name": "sizes", "outputSchema": {"type": "array"}}
    listing = Listing([SimpleNamespace(name="sizes", definition=tool)])
    assert json.loads(listing.tools(Peer(Principal(), STATELESS, stateless=True))) == [tool]
    assert json.loads(listing.tools(Peer(Principal()))) == [{"name": "sizes"}]
