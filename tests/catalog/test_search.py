import pytest

from ferrule.catalog.search import Index

TOOLS = {
    "github.listIssues": "List the issues of a repository on GitHub.",
    "github.create_issue": "Open a new issue.",
    "shop.refund": "Send money back for an order.",
    "shop.order": "Look a purchase up.",
    "shop.order_order_history": "Order of every order, ordered.",
    "db.query": "Run SQL.",
    "post.ship": "Réserver la livraison à domicile.",
    "wetter.heute": "Größe der Hagelkörner.",
    "tianqi.get": "查询城市天气预报",
    "mail.send": "メールを送信する",
}


@pytest.fixture(scope="module")
def index():
    index = Index()
    for name, text in TOOLS.items():
        index.add(name, name, text)
    return index


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("list issues", "github.listIssues"),
        ("creating issues", "github.create_issue"),
        ("how do I give money back?", "shop.refund"),
        ("refunded", "shop.refund"),
        ("queries", "db.query"),
        ("shipping", "post.ship"),
        ("order", "shop.order"),
        ("RESERVER", "post.ship"),
        ("grösse", "wetter.heute"),
        ("天气", "tianqi.get"),
        ("ﾒｰﾙ", "mail.send"),
        ("repo", "github.listIssues"),
        ("refnud", "shop.refund"),
    ],
)
def test_the_tool_that_was_meant_comes_first(index, query, first):
    assert index.search(query)[0] == first


@pytest.mark.parametrize("query", ["", "   ", "the", "(*", "zebra", pytest.param("\0" * 100_000, id="long")])
def test_a_query_with_no_known_word_finds_nothing(index, query):
    assert index.search(query) == Index().search(query) == []


def test_the_limit_holds(index):
    assert len(index.search("shop", 2)) == 2
