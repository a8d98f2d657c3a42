"""Read file sizes and quotas such as "1.5 GiB"."""

import re

SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]*)")

UNITS = {
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "tb": 10**12,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**31,
    "tib": 2**40,
}


def parse_size(text: str, default_unit: str = "B") -> int:
    """Return the size in bytes, rounded to the nearest byte."""
    match = SIZE.fullmatch(text.strip().lower())
    if match is None:
        raise ValueError(f"not a size: {text!r}")
    amount, unit = match.groups()
    unit = unit or default_unit.lower()
    if unit not in UNITS:
        raise ValueError(f"unknown unit: {unit!r}")
    return round(float(amount) * UNITS[unit])
