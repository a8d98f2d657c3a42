"""Read the prices in suppliers' catalogues."""

import re
from collections.abc import Iterable
from decimal import Decimal

CURRENCY = re.compile(r"[$€£]|USD|EUR|GBP|CHF")
AMOUNT = re.compile(r"-?\d+(?:\.\d+)?")
CENT = Decimal("0.01")


def parse_price(text: str) -> Decimal:
    """Return the amount, without its currency, to two decimal places."""
    amount = CURRENCY.sub("", text).strip()
    amount = amount.replace(",", "")
    if not AMOUNT.fullmatch(amount):
        raise ValueError(f"not a price: {text!r}")
    return Decimal(amount).quantize(CENT)


def total(prices: Iterable[str]) -> Decimal:
    """Add up prices that share a currency."""
    result = Decimal("0.00")
    for price in prices:
        result += parse_price(price)
    return result
