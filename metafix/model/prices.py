"""A model's price and window, from the table that genai-prices ships with; nothing is fetched."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from metafix.model.endpoint import DEFAULT_MODEL, DEFAULT_URL, Endpoint

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_OLLAMA_TAG = re.compile(r":([\d.]+b|latest)\b")


@dataclass(frozen=True)
class Listing:
    provider: "Provider"
    model: "ModelInfo"

    def price(self, tokens_in: int, tokens_out: int, cache_read: int = 0, cache_written: int = 0) -> float:
        """In US dollars. The cache's tokens are among `tokens_in`."""
        from genai_prices import Usage

        read = min(cache_read, tokens_in)
        usage = Usage(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cache_read_tokens=read,
            cache_write_tokens=min(cache_written, tokens_in - read),
        )
        return float(self.model.calc_price(usage, self.provider).total_price)


def find_listing(name: str | None, endpoint: Endpoint | None) -> Listing | None:
    if endpoint and endpoint.is_local and (not name or _OLLAMA_TAG.search(name)):
        return None  # it runs weights of its own, whichever hosted model the name resembles
    from genai_prices import Usage, calc_price

    # Without the address, for a gateway in front of a model that has a list price.
    for url in (endpoint.url if endpoint else DEFAULT_URL, None):
        with suppress(LookupError):
            found = calc_price(Usage(), name or DEFAULT_MODEL, provider_api_url=url)
            return Listing(found.provider, found.model)
    return None
