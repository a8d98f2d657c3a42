"""Shortening text between words, since half of a credential no longer looks like one and goes unmasked."""

from __future__ import annotations

import re

LONGEST_WORD = 200  # anything longer has to be cut somewhere
_WORD = re.compile(r"[A-Za-z0-9_.+/=-]*")


def word_around(text: str, place: int) -> tuple[int, int]:
    """The start and end of the word that a cut at `place` would split; or `place` twice."""
    sides = text[max(0, place - LONGEST_WORD) : place][::-1], text[place : place + LONGEST_WORD]
    before, after = (len(_WORD.findall(side)[0]) for side in sides)
    is_split = before and after and before + after < LONGEST_WORD
    return (place - before, place + after) if is_split else (place, place)


def cut(text: str, limit: int) -> str:
    """At most `limit` characters, from the start."""
    if len(text) <= limit:
        return text
    return f"{text[: word_around(text, max(0, limit - 3))[0]]}..."[:limit]
