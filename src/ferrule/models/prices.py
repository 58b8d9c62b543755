"""What a model call costs in US dollars, and the most that one could cost."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ConfigError
from ferrule.models.contract import ChatMessage, ModelRequest, Usage
from ferrule.models.wire import text_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_MILLION = 1_000_000
_BYTES_PER_TOKEN = 4
_TYPICAL_MEDIA_TOKENS = 1_500
# Upper bounds on what the text of a request does not show: the provider's own framing and
# instructions for tool use, and media, whose cost follows pixels, pages or seconds.
_MOST_PER_REQUEST = 1_000
_MOST_PER_MESSAGE = 32
_MOST_PER_IMAGE = 50_000
_LARGEST_CONTEXT = 2_000_000


@dataclass(frozen=True, slots=True, init=False)
class Price:
    """Dollars per million tokens. Cached tokens cost as much as other input unless they are priced."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None
    cache_write: Decimal | None

    def __init__(
        self,
        input: Decimal | float | str,
        output: Decimal | float | str,
        cache_read: Decimal | float | str | None = None,
        cache_write: Decimal | float | str | None = None,
    ) -> None:
        for name, value in ("input", input), ("output", output):
            object.__setattr__(self, name, _dollars(name, value))
        for name, cached in ("cache_read", cache_read), ("cache_write", cache_write):
            object.__setattr__(self, name, None if cached is None else _dollars(name, cached))


def cost_of(model: str, usage: Usage, overrides: Mapping[str, Price] | None = None) -> Decimal | None:
    """What a reply cost, or `None` if the model has no known price."""
    if overrides and model in overrides:
        return _charge(overrides[model], usage)
    if model.startswith("scripted/"):
        return Decimal(0)
    if (listed := _listed(model)) is None:
        return None
    rates = listed.get_prices(dt.datetime.now(dt.UTC))
    tokens = usage.input_tokens
    price = Price(
        _rate(rates.input_mtok, tokens) or 0,
        _rate(rates.output_mtok, tokens) or 0,
        _rate(vars(rates).get("cache_read_mtok"), tokens),
        _rate(vars(rates).get("cache_write_mtok"), tokens),
    )
    return _charge(price, usage) + _fee(rates)


def most_it_can_cost(
    model: str, request: ModelRequest, overrides: Mapping[str, Price] | None = None
) -> Decimal | None:
    """An upper bound on `cost_of` the reply, or `None` if the model has no known price.

    It counts a token for every byte, at the dearest input rate, and all of `max_tokens`.
    """
    if overrides and model in overrides:
        return _charge_at_most(overrides[model], _most_input(request, None), request)
    if model.startswith("scripted/"):
        return Decimal(0)
    if (listed := _listed(model)) is None:
        return None
    tokens = _most_input(request, listed.context_window)
    # A price can change with the date or the hour while the request is under way.
    return max(
        _charge_at_most(_dearest(rates, tokens), tokens, request) + _fee(rates) for rates in _periods(listed)
    )


def estimate_tokens(messages: Sequence[ChatMessage]) -> int:
    """A rough count for context budgets. Each message is measured once."""
    total = 0
    for message in messages:
        tokens = message.wire.get("tokens")
        if tokens is None:
            size, others = _measure(message)
            tokens = 4 + size // _BYTES_PER_TOKEN + _TYPICAL_MEDIA_TOKENS * len(others)
            message.wire["tokens"] = tokens
        total += tokens
    return total


def _dollars(name: str, value: object) -> Decimal:
    with suppress(InvalidOperation):
        amount = value if isinstance(value, Decimal) else Decimal(str(value))
        if amount.is_finite() and amount >= 0:
            return amount
    raise ConfigError(f"the {name} price must be dollars per million tokens, 0 or more, got {value!r}")


def _charge(price: Price, usage: Usage) -> Decimal:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    total = max(usage.input_tokens - read - written, 0) * price.input + usage.output_tokens * price.output
    total += read * (price.input if price.cache_read is None else price.cache_read)
    total += written * (price.input if price.cache_write is None else price.cache_write)
    return total / _MILLION


def _charge_at_most(price: Price, input_tokens: int, request: ModelRequest) -> Decimal:
    if request.max_tokens is None:
        raise ConfigError("a request's cost has no upper bound without max_tokens; set it")
    rate = max(price.input, price.cache_read or 0, price.cache_write or 0)
    return (input_tokens * rate + request.max_tokens * price.output) / _MILLION


def _measure(message: ChatMessage) -> tuple[int, list[str]]:
    """Its text in UTF-8 bytes, which no tokenizer's count exceeds, and the kind of each other thing in it."""
    parts = [message.content, message.tool_call_id]
    for call in message.tool_calls:
        parts += (call.id, call.name, call.arguments)
    others = []
    for media in message.media:
        if (text := text_of(media)) is None:
            others.append(media.kind)
        else:
            parts += (f"\n\n{media!r}\n", text)
    return len("".join(parts).encode(errors="replace")), others


def _most_input(request: ModelRequest, context_window: int | None) -> int:
    schemas = [[tool.name, tool.description, tool.schema] for tool in request.tools]
    total = _MOST_PER_REQUEST + len(json.dumps([schemas, request.output_schema]))
    unmeasured = False
    for message in request.messages:
        if "most_tokens" not in message.wire:
            size, others = _measure(message)
            native = len(json.dumps(message.native, default=str)) if message.native else 0
            framing = _MOST_PER_MESSAGE * (1 + len(message.tool_calls))
            most = size + native + framing + _MOST_PER_IMAGE * len(others)
            message.wire["most_tokens"] = most, any(kind != "image" for kind in others)
        most, open_ended = message.wire["most_tokens"]
        total += most
        unmeasured = unmeasured or open_ended
    return max(total, context_window or _LARGEST_CONTEXT) if unmeasured else total


@lru_cache(maxsize=256)
def _listed(model: str) -> ModelInfo | None:
    """The entry in genai-prices' bundled data, if it is priced by the token."""
    from genai_prices.data_snapshot import get_snapshot

    provider, _, name = model.partition("/")
    # `openai/` is a wire format: `openai/gemini-…` is Google's, and `openai/vendor/…` OpenRouter's.
    # A name with a tag, such as `mistral:7b`, is a model on the user's own machine.
    vendors = ["openrouter"] if "/" in name else [provider] if ":" in name else [provider, None]
    for vendor in vendors:
        with suppress(LookupError):
            _, listed = get_snapshot().find_provider_model(name, None, vendor, None)
            rates = vars(_periods(listed)[-1])
            if "input_mtok" in rates or not rates:
                return listed
    return None


def _periods(listed: ModelInfo) -> list[ModelPrice]:
    return [period.prices for period in listed.prices] if isinstance(listed.prices, list) else [listed.prices]


def _rate(listed: Any, input_tokens: int) -> Decimal | None:
    """A long prompt moves every token of its request to a higher tier."""
    if listed is None or isinstance(listed, Decimal):
        return listed
    rate: Decimal = listed.base
    for tier in listed.tiers:
        if input_tokens > tier.start:
            rate = tier.price
    return rate


def _dearest(rates: ModelPrice, most_tokens: int) -> Price:
    def dearest(*keys: str) -> Decimal:
        reachable = (_rate(vars(rates).get(key), tokens) for key in keys for tokens in (0, most_tokens))
        return max(rate or Decimal(0) for rate in reachable)

    return Price(dearest("input_mtok", "cache_read_mtok", "cache_write_mtok"), dearest("output_mtok"))


def _fee(rates: ModelPrice) -> Decimal:
    return (_rate(vars(rates).get("requests_kcount"), 0) or Decimal(0)) / 1000
