"""List prices, from the table that ships with genai-prices."""

from functools import cache

import genai_prices

from patchjury.core.transcript import Usage


@cache
def _seller(model: str) -> tuple[str, str | None] | None:
    """The name and provider under which a model is listed. A gateway's model counts at its maker's price."""
    provider, _, name = model.partition(":")
    for listing in ((name, provider.partition("-")[0]), (model, None)):
        try:
            genai_prices.calc_price(genai_prices.Usage(input_tokens=1), listing[0], provider_id=listing[1])
        except LookupError:
            continue
        return listing
    return None


def reports_cost(model: str) -> bool:
    """Whether each answer says what it cost, which then outranks the list."""
    return model.startswith("openrouter:")


def has_price(model: str) -> bool:
    return reports_cost(model) or _seller(model) is not None


@cache
def listed_context_window(model: str) -> int | None:
    if not (listing := _seller(model)):
        return None
    return genai_prices.calc_price(genai_prices.Usage(), listing[0], provider_id=listing[1]).model.context_window


def price(model: str, usage: Usage) -> float | None:
    if not (listing := _seller(model)):
        return None
    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cache_read_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    return float(genai_prices.calc_price(tokens, listing[0], provider_id=listing[1]).total_price)
