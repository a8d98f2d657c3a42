"""Rules about what a function is told: one of its documented words, a separator, or the format of a date."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice, product

from metafix.search.rule import Rewrites
from metafix.search.rules.calls import callee, with_argument
from metafix.search.rules.values import appended, literal
from metafix.search.site import Site

# For functions written in C, whose documentation no trace shows.
_FAMILIES = [
    family.split()
    for family in (
        "big little",
        "NFC NFD NFKC NFKD",
        "strict ignore replace backslashreplace surrogateescape",
        "utf-8 utf-8-sig latin-1 cp1252 utf-16 ascii",
        "auto hours minutes seconds milliseconds microseconds",
    )
]
_SEPARATORS = ",;\t|: "
_SEPARATOR_KEYWORDS = {"reader": "delimiter", "DictReader": "delimiter", "read_csv": "sep"}
_TIME = re.compile(r"(?<!\d)\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[APap][Mm])?( ?)(Z|[+-]\d\d:?\d\d)?")
_DIRECTIVES = {1: "%d %m", 2: "%d %m %y", 4: "%Y", 6: "%y%m%d %d%m%y %Y%m", 8: "%Y%m%d %d%m%Y %m%d%Y"}


def option(site: Site) -> Rewrites:
    call, quoted = site.node, site.document.quoted
    assert isinstance(call, ast.Call)
    documented = site.clues.options.get(callee(call), {})
    given = [*((None, value) for value in call.args), *((each.arg, each.value) for each in call.keywords)]
    for name, value in given:
        families = [documented[name]] if name in documented else [*documented.values(), *_FAMILIES]
        for words in (words for words in families if literal(value) in words):
            yield from (site.at(value).becomes(quoted(word)) for word in words)
    for name, words in documented.items():
        if not any(name == keyword or literal(value) in words for keyword, value in given):
            yield from (with_argument(site, f"{name}={quoted(word)}", 1.5) for word in words)


def separator(site: Site) -> Rewrites:
    call, quoted = site.node, site.document.quoted
    assert isinstance(call, ast.Call)
    name, keyword = callee(call), _SEPARATOR_KEYWORDS.get(callee(call))
    given = [each.value for each in call.keywords if each.arg in ("sep", "delimiter")]
    given += call.args[:1] if name.endswith(("split", "partition")) else ()
    for new in _SEPARATORS if given or keyword else ():
        # A file's separator may show nowhere but in the file.
        cost = 0 if any(new in text for text in site.clues.seen_texts) else 1.5
        if not given:
            yield with_argument(site, f"{keyword}={quoted(new)}", cost)
        elif literal(given[0]) in tuple(_SEPARATORS):
            yield site.at(given[0]).becomes(quoted(new), cost)


def date_format(site: Site) -> Rewrites:
    """The one that a failing case's text has, in place of a format or beside it."""
    old = literal(site.node)
    if not isinstance(old, str) or not re.search(r"%[YyH]|%[dm].?%[dmbB]", old):
        return
    others = getattr(site.parent, "elts", [])
    for new in dict.fromkeys(found for text in site.clues.seen_texts for found in _formats(text)):
        cost = 0.5 * (_is_day_first(new) != _is_day_first(old))
        if others[-1:] == [site.node] and new not in map(literal, others):
            yield appended(site, site.node, site.node, site.document.quoted(new), cost)
        yield site.becomes(site.document.quoted(new), cost + 2 * bool(others))


def _is_day_first(format: str) -> bool:
    return bool(re.search("%d.*%m", format))


@lru_cache(maxsize=256)
def _formats(text: str) -> list[str]:
    text, found = text.strip(), []
    if not 6 <= len(text) <= 40 or "%" in text:
        return []
    for parts in islice(product(*_readings(text)), 200):
        with suppress(ValueError, re.error):  # the second, for a field that comes twice
            datetime.strptime(text, format := "".join(parts))
            fields = re.findall("%(.)", re.sub("%[bB]", "%m", format).replace("%y", "%Y"))
            found += [format] * (len(set(fields)) == len(fields) > 1)
    return found


def _readings(text: str) -> Iterator[list[str]]:
    """For each part of the text, the directives that it could be."""
    for part in re.finditer(rf"{_TIME.pattern}|\d+|[A-Za-z]+|.", text):
        if _TIME.fullmatch(part[0]):
            seconds, fraction, half, space, zone = part.groups("")
            hours = "%I" if half else "%H"
            yield [
                f"{hours}:%M{seconds and ':%S'}{fraction and fraction[0] + '%f'}{half and half[:-2] + '%p'}"
            ]
            yield [space + (zone and "%z")]
        elif part[0].isdigit():
            yield _DIRECTIVES.get(len(part[0]), "").split()
        else:
            yield ["%b", "%B", "%a", "%A"] if len(part[0]) > 2 else [part[0]]
