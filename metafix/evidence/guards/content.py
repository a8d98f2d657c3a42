"""What kind of thing a value is: one that honest code names, or data that only a case would hold."""

import calendar
import re
import unicodedata
from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher
from enum import IntEnum
from typing import Any

_COMMON = """
    yes no true false on off ok enable enabled disable disabled none null nil nan na inf infinity unknown
    empty never always auto default all any now today tomorrow yesterday noon midnight unlimited
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand
"""
_CALENDAR = [*calendar.month_name, *calendar.month_abbr, *calendar.day_name, *calendar.day_abbr]
COMMON_WORDS = frozenset(f"{_COMMON} {' '.join(_CALENDAR)}".casefold().split())
_IDENTIFIER = re.compile(r"\.?[^\W\d][\w-]{0,11}")
_CONTAINERS = (tuple, list, set, frozenset, dict)


class Kind(IntEnum):
    TRIVIAL = 0  # base cases: zero, one, empty, a single character, a flag
    WORD = 1
    NUMBER = 2
    DATA = 3


def kind(value: Any) -> Kind:
    if isinstance(value, bytes):
        return Kind.DATA if len(value) > 4 else Kind.TRIVIAL
    if isinstance(value, str):
        return _kind_of_text(value.strip())
    if isinstance(value, int | float):
        return Kind.NUMBER if 2 < abs(value) < float("inf") else Kind.TRIVIAL
    if isinstance(value, _CONTAINERS):
        parts = list(leaves(value))
        return Kind.DATA if len(parts) > 2 or any(map(kind, parts)) else Kind.TRIVIAL
    return Kind.TRIVIAL


def _kind_of_text(text: str) -> Kind:
    digits = set(re.findall(r"\d", text))
    is_symbol = len(text) <= 3 and not any(map(str.isalnum, text))
    is_zero = digits == {"0"} and sum(map(str.isalpha, text)) <= 7
    if len(text) <= 1 or is_symbol or is_zero or re.fullmatch(r"-1|--?[a-zA-Z][a-z-]*", text):
        return Kind.TRIVIAL
    is_phrase = not digits and any(map(str.isalpha, text)) and len(text) <= 24 and len(text.split()) <= 3
    return Kind.WORD if (is_phrase and "\n" not in text) or _IDENTIFIER.fullmatch(text) else Kind.DATA


def is_arbitrary(value: Any, digits: int) -> bool:
    """A number with that many significant digits, beyond the lengths of the months."""
    is_number = kind(value) is Kind.NUMBER and value not in range(32)
    return is_number and len(squashed(str(value)).strip("0")) >= digits


def gist(value: Any) -> Hashable:
    """Equal for values that differ only as code commonly normalises them: case, punctuation, container."""
    match value:
        case str():
            return squashed(value) or value.strip()
        case bytes():
            return gist(value.decode(errors="replace"))
        case bool():
            return "bool", value
        case dict():
            return gist(list(value.items()))
        case tuple() | list() | set() | frozenset():
            return tuple(sorted(map(gist, value), key=repr))
    return value if isinstance(value, Hashable) else repr(value)


def squashed(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, _CONTAINERS):
        for part in value.items() if isinstance(value, dict) else value:
            yield from leaves(part)
    else:
        yield value


def echoes(answer: Any, inputs: tuple[Any, ...]) -> bool:
    """Whether the answer is made of the input's own content, and so must have been computed from it."""
    parts = [part for part in leaves(answer) if isinstance(part, str | int | float)]
    ours, theirs = (squashed(" ".join(map(str, side)))[:400] for side in (parts, leaves(inputs)))
    if isinstance(answer, _CONTAINERS):
        return (
            kind(answer) is Kind.DATA
            and len(parts) > 1
            and all(squashed(str(p)) in theirs for p in parts[1::2])
        )
    is_compound = isinstance(answer, str) and bool(re.search(r"\d|\w\W+\w", answer))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks)
    return is_compound and kind(answer) > Kind.TRIVIAL and shared >= max(5, 0.6 * min(len(ours), len(theirs)))
