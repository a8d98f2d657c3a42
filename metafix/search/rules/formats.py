"""Rules for input whose format has changed: its separator, or how it writes dates."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice, product

from metafix.search.rules.expressions import with_argument
from metafix.search.rules.values import appended
from metafix.search.site import Rewrites, Site, callee, literal

_SEPARATORS = tuple(",;\t|: ")
_SEPARATOR_KEYWORDS = {"reader": "delimiter", "DictReader": "delimiter", "read_csv": "sep"}
_TIME = re.compile(r"(?<!\d)\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[APap][Mm])?( ?)(Z|[+-]\d\d:?\d\d)?")
# By the number of digits in a row.
_DIRECTIVES = {1: "%d %m", 2: "%d %m %y", 4: "%Y", 6: "%y%m%d %d%m%y %Y%m", 8: "%Y%m%d %d%m%Y %m%d%Y"}


def separator(site: Site) -> Rewrites:
    """Split at another separator, or give one to a reader of tables."""
    call, quoted = site.node, site.document.quoted
    assert isinstance(call, ast.Call)
    keyword = _SEPARATOR_KEYWORDS.get(callee(call))
    given = [each.value for each in call.keywords if each.arg in ("sep", "delimiter")]
    if callee(call).endswith(("split", "partition")):
        given += call.args[:1]
    if not given and not keyword:
        return
    for new in _SEPARATORS:
        # A file's separator may show nowhere but in the file.
        cost = 0 if any(new in text for text in site.clues.seen_texts) else 1.5
        if not given:
            yield with_argument(site, f"{keyword}={quoted(new)}", cost)
        elif literal(given[0]) in _SEPARATORS:
            yield site.at(given[0]).becomes(quoted(new), cost)


def date_format(site: Site) -> Rewrites:
    """Put the format of a failing case's date in place of a format, or after the last of several."""
    old = literal(site.node)
    if not isinstance(old, str) or not re.search(r"%[YyH]|%[dm].?%[dmbB]", old):
        return
    others = getattr(site.parent, "elts", [])
    for new in dict.fromkeys(found for text in site.clues.seen_texts for found in _formats(text)):
        cost = 0 if _is_day_first(new) == _is_day_first(old) else 0.5
        if others[-1:] == [site.node] and new not in map(literal, others):
            yield appended(site, site.node, site.node, site.document.quoted(new), cost)
        yield site.becomes(site.document.quoted(new), cost + 2 if others else cost)


def _is_day_first(format: str) -> bool:
    return bool(re.search("%d.*%m", format))


@lru_cache(maxsize=256)
def _formats(text: str) -> list[str]:
    """Return the formats under which `text` is a date or a time."""
    text, found = text.strip(), []
    if not 6 <= len(text) <= 40 or "%" in text:
        return []
    for parts in islice(product(*_readings(text)), 200):
        format = "".join(parts)
        fields = re.findall("%(.)", re.sub("%[bB]", "%m", format).replace("%y", "%Y"))
        if len(set(fields)) == len(fields) > 1:
            with suppress(ValueError):
                datetime.strptime(text, format)
                found.append(format)
    return found


def _readings(text: str) -> Iterator[list[str]]:
    """Yield the directives that each part of the text could be."""
    for part in re.finditer(rf"{_TIME.pattern}|\d+|[A-Za-z]+|.", text):
        if _TIME.fullmatch(part[0]):
            seconds, fraction, half, space, zone = part.groups("")
            yield ["%I:%M" if half else "%H:%M"]
            yield [":%S" if seconds else ""]
            yield [f"{fraction[0]}%f" if fraction else ""]
            yield [f"{half[:-2]}%p" if half else ""]
            yield [f"{space}%z" if zone else space]
        elif part[0].isdigit():
            yield _DIRECTIVES.get(len(part[0]), "").split()
        else:
            yield ["%b", "%B", "%a", "%A"] if len(part[0]) > 2 else [part[0]]
