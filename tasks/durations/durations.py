"""Read durations such as "1h 30m" from configuration files."""

import re

PART = re.compile(r"(\d+(?:\.\d)?)\s*(ms|[dhms])\s*")

SECONDS = {
    "ms": 0.001,
    "s": 1,
    "m": 60,
    "h": 3600,
    "d": 86400,
}


def parse_duration(text: str) -> float:
    """Return the number of seconds that the parts of the text add up to."""
    rest = text.strip().lower()
    if not rest:
        raise ValueError("empty duration")
    total = 0.0
    while rest:
        match = PART.match(rest)
        if match is None:
            raise ValueError(f"not a duration: {text!r}")
        amount, unit = match.groups()
        total += float(amount) * SECONDS[unit]
        rest = rest[match.end() :]
    return total
