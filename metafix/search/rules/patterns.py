"""Rules that edit a pattern: a regular expression, or the format of a date."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice, pairwise, product
from typing import NamedTuple

from metafix.search.clues import Clues
from metafix.search.rules.values import TextChanges, appended, in_string
from metafix.search.site import Rewrites, Site, literal

_ESCAPE = r"\\(?:x\w\w|u\w{4}|U\w{8}|N\{[^}]*\}|.)"
_TOKEN = re.compile(
    rf"""
    (?P<skip>\(\?[aiLmsux]+\)|\(\?\#[^)]*\)|%(?:\(\w+\))?s|\{{[A-Za-z_]\w*\}}|\ufffc)
  | (?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])
  | (?P<anchor>[$^]|\\[AZbB])
  | (?P<repeat>(?:[*+?]|\{{\d*,\d*\}}|\{{\d+\}})\??)
  | (?P<atom>\(\?P=\w+\)|{_ESCAPE}|[^()|])
  | (?P<open>\((?:\?(?:P<\w+>|<?[=!]|[aiLmsux-]*:|>|\(\w+\)))?)
  | (?P<close>\))
  | (?P<bar>\|)
    """,
    re.VERBOSE | re.DOTALL,
)
_VERBOSE_TOKEN = re.compile(rf"(?P<ignored>\s+|\#[^\n]*)|{_TOKEN.pattern}", _TOKEN.flags)
_MEMBER = re.compile(rf"(?:{_ESCAPE}|.)(?:-(?:{_ESCAPE}|[^\]]))?", re.DOTALL)
_TAKES_PATTERN = re.compile(r"(re|regex)\.(compile|split|subn?|(full)?match|search|findall|finditer)$")
_LOOKS_LIKE_PATTERN = re.compile(
    r"\\[dswbDSW.]|\(\?|\[\^?[^\]]+\][*+?{]|\[[^\]]*\w-\w|\.[*+]|^\^|\)[?*+$]|\w\|\w"
)

# What may have been meant in place of each token: with their costs, or the likeliest first.
_REPEATS = {
    "": {"?": 0.5, "+": 0.5, "*": 1.2},
    "?": {"": 0, "*": 0.3, "+": 1},
    "*": {"+": 0, "?": 0.7, "": 1, "*?": 0.7},
    "+": {"*": 0, "": 1, "?": 1.2, "+?": 0.7},
    "*?": {"*": 0, "+?": 0.5},
    "+?": {"+": 0, "*?": 0.5},
}
_CLASSES = {
    r"\d": [r"\w", r"[\d.]"],
    r"\w": [r"\d", r"\S", "[a-zA-Z]"],
    ".": [r"\.", r"\S", r"\w"],
    " ": [r"\s", r"\s+", r"\s*"],
}
_GROUPS = {"(": "(?:", "(?:": "("}
_RANGES = ("a-z", "A-Z", "0-9", "a-f", "A-F", r"\s")

_TIME = re.compile(r"(?<!\d)\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[APap][Mm])?( ?)(Z|[+-]\d\d:?\d\d)?")
# By the number of digits in a row.
_DIRECTIVES = {1: "%d %m", 2: "%d %m %y", 4: "%Y", 6: "%y%m%d %d%m%y %Y%m", 8: "%Y%m%d %d%m%Y %m%d%Y"}


class _Item(NamedTuple):
    """An atom, set or whole group, with the quantifier after it."""

    first: str  # its first token
    start: int
    body_end: int
    end: int

    @property
    def looks_around(self) -> bool:
        return self.first.startswith(("(?=", "(?!", "(?<"))


class Regex:
    """A pattern's tokens and items. It may be a fragment of a longer one, so brackets need not match."""

    def __init__(self, text: str, is_verbose: bool) -> None:
        self.text, self._is_verbose = text, is_verbose
        found = (_VERBOSE_TOKEN if is_verbose else _TOKEN).finditer(text)
        self.tokens = [token for token in found if token.lastgroup != "ignored"]
        self.items: list[_Item] = []
        self.choices: list[list[list[_Item]]] = []  # the branches of each group, and last the pattern's own
        self._read_group(0, is_nested=False)
        self.branches = [branch for branches in self.choices for branch in branches]

    def of_kind(self, kind: str) -> list[re.Match[str]]:
        return [token for token in self.tokens if token.lastgroup == kind]

    def word_ends(self) -> list[int]:
        """Return where each item ends, except the letters inside a word."""
        return [
            i.end for i in self.items if not (i.first.isalpha() and self.text[i.end : i.end + 1].isalpha())
        ]

    def escaped(self, text: str) -> str:
        return _escaped(text, r"\.^$*+?{}[]|()" + (" #" if self._is_verbose else ""))

    def _read_group(self, at: int, is_nested: bool) -> int:
        """Read up to the bracket that closes the group, and return that bracket's index."""
        tokens, branches = self.tokens, [list[_Item]()]
        while at < len(tokens) and not (is_nested and tokens[at].lastgroup == "close"):
            first, kind = tokens[at], tokens[at].lastgroup
            if kind == "open":
                at = self._read_group(at + 1, is_nested=True)
            if kind in ("bar", "close"):
                branches.append([])
            if kind not in ("bar", "repeat", "anchor") and at < len(tokens):
                end = tokens[at].end()
                after = _TOKEN.match(self.text, end)
                self.items.append(
                    _Item(first[0], first.start(), end, after.end() if after and after["repeat"] else end)
                )
                if kind != "close":
                    branches[-1].append(self.items[-1])
            at += 1
        self.choices.append(list(filter(None, branches)))
        return at


_regex = lru_cache(maxsize=256)(Regex)


def in_patterns(change: Callable[[Regex, Clues], TextChanges]) -> Callable[[Site], Rewrites]:
    """Make a rule of a function that changes a pattern."""

    def propose(site: Site) -> Rewrites:
        def changes(text: str) -> TextChanges:
            has_flag = re.search(r"\bre\.(X|VERBOSE)\b|\(\?[a-z]*x", site.source(site.statement))
            return change(_regex(text, bool(has_flag or re.search(r"\n[ \t]", text))), site.clues)

        return in_string(site, changes) if _is_pattern(site) else ()

    return propose


def _is_pattern(site: Site) -> bool:
    for inner, outer in pairwise([site.node, *site.scope.ancestors(site.node)]):
        if isinstance(outer, ast.Call) and outer.args and _TAKES_PATTERN.match(site.source(outer.func)):
            return outer.args[0] is inner
    text = str(getattr(site.node, "value", site.source()))
    if _LOOKS_LIKE_PATTERN.search(text):
        return True
    # A small part of a pattern says little by itself, but it is seldom the only part around.
    others = (value for value in site.scope.constants if isinstance(value, str))
    return bool(re.search(r".[*+?]", text)) and any(map(_LOOKS_LIKE_PATTERN.search, others))


def quantifier(regex: Regex, clues: Clues) -> TextChanges:
    for item in regex.items:
        if not item.looks_around:
            # A character inside a word is seldom what should repeat.
            base = 2.0 if item.first.isalpha() else 0.0
            for new, cost in _other_repeats(regex.text[item.body_end : item.end]):
                yield item.body_end, item.end, new, base + cost


def _other_repeats(old: str) -> Iterator[tuple[str, float]]:
    if not old.startswith("{"):
        yield from _REPEATS.get(old, {"?": 0}).items()
        return
    low, _, high = old.strip("{}?").partition(",")
    least, most = int(low or 0), int(high or low or 0)
    yield from {"+": 0.7, "*": 1.5, f"{{{least},}}": 1, f"{{1,{max(most, 1)}}}": 0.3}.items()
    for step in (1, -1):
        for first, last in ((least + step, most), (least, most + step), (least + step, most + step)):
            if 0 <= first <= last:
                yield f"{{{first}}}" if first == last else f"{{{first},{last}}}", 0


def character_set(regex: Regex, clues: Clues) -> TextChanges:
    for token in regex.of_kind("set"):
        is_negated = token[0].startswith("[^")
        members = list(_MEMBER.finditer(regex.text, token.start() + 1 + is_negated, token.end() - 1))
        if not members:
            continue
        # A hyphen is literal only at an end, so new members go before one that is already there.
        end = members[-1].start() if members[1:] and members[-1][0] == "-" else members[-1].end()
        lacking = {c: cost for c, cost in clues.characters.items() if _matches(token[0], c) == is_negated}
        for character, cost in lacking.items():
            is_last = character == "-" and end == members[-1].end()
            yield end, end, "-" if is_last else _in_set(character), cost + (1.5 if character.isalnum() else 0)
        for new in _RANGES:
            costs = [cost for character, cost in lacking.items() if _matches(f"[{new}]", character)]
            yield end, end, new, min(costs, default=3) + (0 if new.swapcase() in token[0] else 1)
        for member in members:
            if members[1:]:
                yield *member.span(), "", 1.2
            for low, high in ("09", "az", "AZ"):  # a range that stops short
                if re.fullmatch(f"[{low}-{high}]-[{low}-{high}]", member[0]):
                    yield *member.span(), f"{low}-{high}", 0.3
                    yield *member.span(), member[0][:2] + min(high, chr(ord(member[0][2]) + 1)), 0.7
        for new, breadth in {r"\d": 0, r"\w": 0, r"[^\W\d_]": 0.3, r"\S": 1.2, ".": 1.5}.items():
            # A class is the natural way to say "in any script".
            is_called_for = not is_negated and any(not c.isascii() and _matches(new, c) for c in lacking)
            yield *token.span(), new, breadth + (0.3 if is_called_for else 2.5)


def character(regex: Regex, clues: Clues) -> TextChanges:
    """Make a single character or class match more, less or something else."""
    for token in regex.of_kind("atom"):
        old, span = token[0], token.span()
        for place, new in enumerate(_CLASSES.get(old, ())):
            yield *span, new, min(2, 0.5 * place)
        if old == ".":
            yield from ((*span, f"[^{_in_set(symbol)}]", 1 + cost) for symbol, cost in clues.symbols.items())
            continue
        if old.isalpha():
            yield *span, f"[{old}{old.swapcase()}]", 1
        member = old if old[1:].isalnum() else _in_set(old[-1])
        for new, cost in clues.characters.items():
            if not _matches(old, new) and new.isalnum() == old.isalnum():
                cost += 2 if old.isalnum() else 0
                yield *span, f"[{member}{'-' if new == '-' else _in_set(new)}]", 0.5 + cost
                yield *span, regex.escaped(new), 2 + cost


def anchor(regex: Regex, clues: Clues) -> TextChanges:
    tokens = [token for token in regex.tokens if not token["skip"]]
    if not tokens:
        return
    start, end = tokens[0].start(), regex.tokens[-1].end()
    if not tokens[0]["anchor"]:
        yield from ((start, start, "^", 0.3), (start, start, r"\b", 1))
    if not tokens[-1]["anchor"]:
        yield from ((end, end, "$", 0), (end, end, r"\b", 1))
    yield from ((*token.span(), "", 0.7) for token in regex.of_kind("anchor"))
    yield from ((at, at, r"\b", 3) for at in regex.word_ends())


def alternative(regex: Regex, clues: Clues) -> TextChanges:
    """Offer a word of the failing inputs beside a group's branches."""
    for branches in filter(None, regex.choices):
        spans = [(branch[0].start, branch[-1].end) for branch in branches]
        start, end = spans[0][0], spans[-1][1]
        has_words = any(regex.text[first:last].isalpha() for first, last in spans)
        base = (0 if spans[1:] else 2) + (0 if has_words else 1.5)
        for word, cost in clues.words.items():
            yield end, end, f"|{regex.escaped(word)}", base + cost
            yield start, start, f"{regex.escaped(word)}|", base + cost + 0.3


def group(regex: Regex, clues: Clues) -> TextChanges:
    """Change whether a group captures, or make a run of items optional or absent."""
    yield from ((*token.span(), _GROUPS[token[0]], 0.5) for token in regex.tokens if token[0] in _GROUPS)
    for branch in regex.branches:
        for at, item in enumerate(branch):
            in_word = 1.5 if item.first.isalpha() else 0
            yield item.start, item.end, "", 0.5 + in_word
            for size, last in enumerate(branch[at + 1 : at + 6]):
                run = regex.text[item.start : last.end]
                cost = 1.5 + in_word + (0 if last is branch[-1] else 0.5 + 0.3 * size)
                yield item.start, last.end, f"(?:{run})?", cost


def item_order(regex: Regex, clues: Clues) -> TextChanges:
    """Put a lookaround on the other side of what it is about."""
    text = regex.text
    for branch in regex.branches:
        for a, b in pairwise(branch):
            if a.looks_around or b.looks_around:
                yield a.start, b.end, text[b.start : b.end] + text[a.start : b.start], 0


def optional_part(regex: Regex, clues: Clues) -> TextChanges:
    """Allow for a character that the failing inputs have and the pattern does not expect."""
    for at in sorted({*regex.word_ends(), *(branch[0].start for branch in regex.branches)}):
        for symbol, cost in clues.symbols.items():
            yield at, at, f"{regex.escaped(symbol)}?", cost + 0.3
            if symbol.isspace():
                yield at, at, r"\s*", cost


def _in_set(character: str) -> str:
    return _escaped(character, r"\]^-[")


def _escaped(text: str, special: str) -> str:
    return "".join(f"\\{c}" if c in special else c if c.isprintable() else ascii(c)[1:-1] for c in text)


@lru_cache(maxsize=1 << 12)
def _matches(part: str, character: str) -> bool:
    try:
        # A set that begins with a bracket draws a warning, which is not the user's news.
        return bool(re.fullmatch(re.sub(r"(?<=\[)\[", r"\\[", part), character))
    except re.error:
        return False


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
