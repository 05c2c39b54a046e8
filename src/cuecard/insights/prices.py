"""Summing model usage, with its cost by the list prices that come with `genai-prices`. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from cuecard.insights.figures import Spending
from cuecard.storage.facts.queries import UsageSum

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_PROVIDER_IDS = {"claude": "anthropic", "grok": "x-ai", "openai": None, "": None}
"""Where their names differ from ours. `openai` also stands for any gateway, so there the model's name decides."""


@lru_cache(256)
def _listed_model(model: str, provider: str) -> ModelInfo | None:
    """A server of one's own, such as Ollama, is no provider that they know, and so has no price."""
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), model, provider_id=_PROVIDER_IDS.get(provider, provider)).model
    except LookupError:
        return None


def add_up(spending: Spending, sums: Iterable[UsageSum]) -> None:
    """Each request has the price of its day and hour, and of its prompt's size."""
    priced: dict[tuple[int, int], tuple[ModelPrice, list[UsageSum]]] = {}
    for one in sums:
        spending.model_requests += one.requests
        spending.estimated_requests += one.estimated
        spending.prompt_tokens += one.prompt_tokens
        spending.cached_tokens += one.cached_tokens
        spending.completion_tokens += one.completion_tokens
        listed = _listed_model(one.model, one.provider)
        price = listed.get_prices(datetime.fromtimestamp(one.at, UTC)) if listed else None
        if price and price.input_mtok is not None:  # a listing without one would come to nothing
            priced.setdefault((id(price), one.band), (price, []))[1].append(one)
        else:
            spending.unpriced_requests += one.requests
    spending.tokens = spending.prompt_tokens + spending.completion_tokens
    if priced:
        spending.cost = round(float(sum(_cost(*alike) for alike in priced.values())), 10)


def _cost(price: ModelPrice, sums: list[UsageSum]) -> Decimal:
    """By the average request, since a price may depend on the size of one prompt."""
    from genai_prices import Usage

    requests = Decimal(sum(one.requests for one in sums))
    prompt = sum(one.prompt_tokens for one in sums)
    average = Usage(
        input_tokens=prompt / requests,
        cache_read_tokens=min(prompt, sum(one.cached_tokens for one in sums)) / requests,
        output_tokens=sum(one.completion_tokens for one in sums) / requests,
    )
    return price.calc_price(average)["total_price"] * requests
