from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.core.errors import ConfigError
from ferrule.core.media import File, Image
from ferrule.models.contract import ChatMessage, Usage
from ferrule.models.fake import FakeLLMClient
from ferrule.models.prices import Price, cost_of, estimate_tokens, most_it_can_cost
from tests.support.conversations import PNG, ask

MINE = {"openai/mine": Price(2, 10, cache_read="0.2", cache_write=2.5)}
LISTED = {
    "openai/gpt-4o": "openai",
    "anthropic/claude-sonnet-4-5": "anthropic",
    "openai/gemini-2.5-pro": "google",
    "openai/anthropic/claude-sonnet-4.5": "openrouter",
}


def test_a_users_price_charges_each_kind_of_token_exactly():
    usage = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=500, cache_write_tokens=200)
    assert cost_of("openai/mine", usage, MINE) == Decimal(600 + 1000 + 100 + 500) / 1_000_000


def test_a_users_price_beats_the_listed_one_and_covers_cached_tokens():
    usage, prices = Usage(1_000_000, 0, 300, 300), {"openai/gpt-4o": Price(0.1, 0)}
    assert cost_of("openai/gpt-4o", usage, prices) == Decimal("0.1")
    assert most_it_can_cost("openai/gpt-4o", ask(max_tokens=9), {"openai/gpt-4o": Price(0, 0)}) == 0


@pytest.mark.parametrize(("model", "vendor"), LISTED.items())
@pytest.mark.parametrize("input_tokens", [5_000, 300_000])
def test_listed_prices_agree_with_the_price_library_in_every_tier(model, vendor, input_tokens):
    import genai_prices

    counts = {"input_tokens": input_tokens, "output_tokens": 700, "cache_read_tokens": 900}
    counts["cache_write_tokens"] = 400 * ("claude" in model)
    expected = genai_prices.calc_price(
        genai_prices.Usage(**counts), model.partition("/")[2], provider_id=vendor
    )
    assert cost_of(model, Usage(**counts)) == expected.total_price > 0


@pytest.mark.parametrize(
    "model", ["openai/smol", "openai/gpt-oss:20b", "openai/me/tuned", "anthropic/x", "x"]
)
def test_an_unpriced_model_has_no_cost_rather_than_a_cost_of_zero(model):
    assert cost_of(model, Usage(10, 10), MINE) is None
    assert most_it_can_cost(model, ask(max_tokens=10), MINE) is None


def test_the_scripted_model_is_free_unless_it_is_given_a_price():
    model = FakeLLMClient.model
    assert cost_of(model, Usage(10, 10)) == most_it_can_cost(model, ask()) == 0
    assert cost_of(model, Usage(1_000_000, 0), {model: Price(3, 0)}) == 3


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.sampled_from([*LISTED, *MINE]), st.text("aé☕🙂", max_size=9), st.integers(1, 40_000), st.data())
def test_no_reply_costs_more_than_the_most_it_can(model, text, repeats, data):
    request = ask(ChatMessage("user", text * repeats), max_tokens=data.draw(st.integers(1, 64_000)))
    tokens = sum(len(message.content.encode()) for message in request.messages)
    read = data.draw(st.integers(0, tokens))
    usage = Usage(tokens, request.max_tokens, read, data.draw(st.sampled_from([0, tokens - read])))
    assert cost_of(model, usage, MINE) <= most_it_can_cost(model, request, MINE)


def test_the_bound_follows_text_files_by_size_and_allows_for_other_media():
    def most(*media):
        return most_it_can_cost("openai/mine", ask(ChatMessage("user", media=media), max_tokens=100), MINE)

    table = File.from_bytes(b"x" * 4000, media_type="text/csv")
    image, linked = Image.from_bytes(PNG, media_type="image/png"), File.from_url("https://example.com/a.pdf")
    assert most() < Decimal("0.005")
    assert Decimal("0.01") <= most(table) - most() < Decimal("0.011")
    assert most(table) < most(image) < most(linked)


def test_there_is_no_bound_without_max_tokens():
    with pytest.raises(ConfigError, match="no upper bound without max_tokens"):
        most_it_can_cost("openai/mine", ask(), MINE)


@pytest.mark.parametrize("bad", [-1, "$3", "1,5", float("inf"), float("nan"), None, True])
def test_a_bad_price_is_named(bad):
    with pytest.raises(ConfigError, match="the output price must be dollars per million tokens"):
        Price(1, bad)


def test_the_estimate_counts_text_and_the_text_of_files():
    file = File.from_bytes(b"x" * 40_000, media_type="text/plain")
    assert 11_000 <= estimate_tokens([ChatMessage("user", "y" * 4000, media=[file])]) < 11_050
