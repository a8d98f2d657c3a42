"""Bounding text that came from a user, a candidate or a model."""


def clip(text: str, limit: int) -> str:
    """Return at most `limit` characters, cut in the middle, since texts often differ only at the end."""
    if len(text) <= limit:
        return text
    tail = (limit - 3) // 3
    return f"{text[: limit - 3 - tail]}...{text[len(text) - tail :]}"


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(text.split()), limit)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def storable(text: str) -> str:
    """Escape lone surrogates, which a file's name or a model's reply may hold and SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()
