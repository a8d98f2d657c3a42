"""What a call costs, where that is known."""

from contextlib import suppress


def price(model: str, url: str, tokens_in: int, tokens_out: int, cached: int = 0) -> float | None:
    """In US dollars, from the table that genai-prices ships with; nothing is fetched."""
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=tokens_in, output_tokens=tokens_out, cache_read_tokens=min(cached, tokens_in))
    with suppress(LookupError):
        return float(calc_price(usage, model, provider_api_url=url).total_price)
    with suppress(LookupError):  # a gateway in front of a model that has a list price
        return float(calc_price(usage, model).total_price)
    return None
