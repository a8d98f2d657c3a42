"""Clean up the dates that people type into forms."""

from datetime import datetime

FORMATS = (
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%S",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%b %d, %Y",
)


def normalize_date(text: str, default_year: int = 2024) -> str:
    """Return the date as ISO 8601 in UTC."""
    text = " ".join(text.split())
    for fmt in FORMATS:
        try:
            moment = datetime.strptime(text, fmt)
        except ValueError:
            continue
        return moment.isoformat() + "Z"
    raise ValueError(f"unrecognised date: {text!r}")
