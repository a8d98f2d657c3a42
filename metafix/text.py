"""Bounding text that came from a user, a candidate or a model."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]|\x1b\(B")

_UNUSUAL = re.compile(r"[^\t\n -~]")
_RUN = re.compile(r"(.{1,8}?)\1{100,}")


def clip(text: str, limit: int) -> str:
    """Return at most `limit` characters, cut in the middle, since texts often differ only at the end."""
    if len(text) <= limit:
        return text
    tail = (limit - 3) // 3
    return f"{text[: limit - 3 - tail]}...{text[len(text) - tail :]}"


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(text.split()), limit)


def legible(text: str) -> str:
    """Return the text with invisible characters escaped, and long repetitions counted."""
    text = _RUN.sub(lambda run: f"{run[1] * 10}[... {len(run[0]) // len(run[1]):,} times in all]", text)
    return _UNUSUAL.sub(lambda each: each[0] if each[0].isprintable() else ascii(each[0])[1:-1], text)


def plain(output: str) -> str:
    return _COLOUR.sub("", output)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def first_lines(text: str, most: int) -> str:
    lines = text.splitlines()
    return "\n".join([*lines[:most], "..."] if len(lines) > most else lines)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return the end of an error message that names the nearest choice, or nothing if none is near."""
    guesses = get_close_matches(word.strip().lower(), list(choices), n=1)
    return f"; did you mean '{guesses[0]}'?" if guesses else ""


def storable(text: str) -> str:
    """Escape lone surrogates, which a file's name or a model's reply may hold and SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()
