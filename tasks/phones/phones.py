"""Put phone numbers from an address book into E.164 form."""

import re

# Region: (country calling code, prefix for dialling abroad, prefix for dialling at home)
REGIONS = {
    "US": ("1", "011", "1"),
    "GB": ("44", "00", "0"),
    "DE": ("49", "00", "0"),
    "NO": ("47", "00", ""),
}

PUNCTUATION = re.compile(r"[\s().-]")
E164 = re.compile(r"\+[1-9]\d{7,14}")


def normalize_phone(text: str, region: str = "US") -> str:
    """Return the number, as dialled from the region, in E.164 form."""
    country, abroad, home = REGIONS[region]
    number = PUNCTUATION.sub("", text)
    if number.startswith(abroad):
        number = "+" + number.removeprefix(abroad)
    elif not number.startswith("+"):
        number = "+" + country + number.removeprefix(home)
    if not E164.fullmatch(number):
        raise ValueError(f"not a phone number: {text!r}")
    return number
