"""Rules that edit a pattern: a regular expression, or the format of a date."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import groupby, islice, pairwise, product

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
_LOOKAROUND = re.compile(r"\(\?<?[=!][^()]*\)")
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
_ITEMS = ("atom", "set", "skip", "close")  # the tokens that a quantifier may follow
_GROUPS = {"(": "(?:", "(?:": "("}
_RANGES = ("a-z", "A-Z", "0-9", "a-f", "A-F", r"\s")

# What each part of a date or a time may stand for. The first that matches counts.
_DIRECTIVES = {
    r"\d\d?:\d\d(?=(:\d\d)? ?[APap][Mm])": "%I:%M",
    r"\d\d?:\d\d": "%H:%M",
    r":\d\d\.\d+": ":%S.%f",
    r":\d\d": ":%S",
    r"[APap][Mm]\b": "%p",
    r"(Z|[+-]\d\d:\d\d|\+\d{4})$": "%z",
    r"\d{8}": "%Y%m%d %d%m%Y %m%d%Y",
    r"\d{4}": "%Y",
    r"\d\d?": "%d %m %y",
    r"[A-Za-z]{3,}": "%b %B %a %A",
}

_Tokens = list[re.Match[str]]


def in_patterns(change: Callable[[_Tokens, Clues], TextChanges]) -> Callable[[Site], Rewrites]:
    """Make a rule of a function that changes a pattern. That may be a fragment, with unmatched brackets."""

    def propose(site: Site) -> Rewrites:
        def changes(text: str) -> TextChanges:
            has_flag = re.search(r"\bre\.(X|VERBOSE)\b|\(\?[a-z]*x", site.source(site.statement))
            found = (_VERBOSE_TOKEN if has_flag or re.search(r"\n[ \t]", text) else _TOKEN).finditer(text)
            tokens = [token for token in found if token.lastgroup != "ignored"]
            return change(tokens, site.clues) if tokens else ()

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


def _of_kind(tokens: _Tokens, *kinds: str) -> _Tokens:
    return [token for token in tokens if token.lastgroup in kinds]


def _repeat(token: re.Match[str]) -> str:
    """Return the quantifier that follows a token, if one does."""
    following = _TOKEN.match(token.string, token.end())
    return following[0] if following and following["repeat"] else ""


def _end(token: re.Match[str]) -> int:
    return token.end() + len(_repeat(token))


def _word_ends(tokens: _Tokens) -> list[int]:
    """Return where each item ends, except the letters inside a word."""
    items = _of_kind(tokens, *_ITEMS)
    return [
        _end(each)
        for each in items
        if not re.fullmatch("[a-zA-Z]{2}", each.string[each.start() : each.end() + 1])
    ]


def quantifier(tokens: _Tokens, clues: Clues) -> TextChanges:
    for token in _of_kind(tokens, *_ITEMS):
        # A character inside a word is seldom what should repeat.
        base = 2.0 if token[0].isalpha() else 0.0
        for new, cost in _other_repeats(_repeat(token)):
            yield token.end(), _end(token), new, base + cost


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


def character_set(tokens: _Tokens, clues: Clues) -> TextChanges:
    for token in _of_kind(tokens, "set"):
        is_negated = token[0].startswith("[^")
        members = list(_MEMBER.finditer(token.string, token.start() + 1 + is_negated, token.end() - 1))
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


def character(tokens: _Tokens, clues: Clues) -> TextChanges:
    """Make a single character or class match more, less or something else."""
    for token in _of_kind(tokens, "atom"):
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
                yield *span, _escaped(new), 2 + cost


def anchor(tokens: _Tokens, clues: Clues) -> TextChanges:
    first, last = next((token for token in tokens if not token["skip"]), tokens[0]), tokens[-1]
    if not first["anchor"]:
        yield from ((first.start(), first.start(), new, cost) for new, cost in (("^", 0.3), (r"\b", 1)))
    if not last["anchor"]:
        yield from ((last.end(), last.end(), new, cost) for new, cost in (("$", 0), (r"\b", 1)))
    yield from ((*token.span(), "", 0.7) for token in _of_kind(tokens, "anchor"))
    yield from ((at, at, r"\b", 3) for at in _word_ends(tokens))


def alternative(tokens: _Tokens, clues: Clues) -> TextChanges:
    """Offer a word of the failing inputs as one more branch."""
    bars = _of_kind(tokens, "bar")
    for word, cost in clues.words.items():
        for token in [*_of_kind(tokens, "close"), *bars[:1]]:
            yield token.start(), token.start(), f"|{_escaped(word)}", cost + (0 if bars else 2)
        yield tokens[-1].end(), tokens[-1].end(), f"|{_escaped(word)}", cost + (0 if bars else 2)


def group(tokens: _Tokens, clues: Clues) -> TextChanges:
    """Change whether a group captures, drop an item, or make a run of items optional."""
    yield from ((*token.span(), _GROUPS[token[0]], 0.5) for token in tokens if token[0] in _GROUPS)
    for is_plain, run in groupby(tokens, lambda token: token.lastgroup in ("atom", "set", "repeat")):
        items = _of_kind(list(run), "atom", "set") if is_plain else []
        for at, first in enumerate(items):
            start, in_word = first.start(), 1.5 if first[0].isalpha() else 0
            yield start, _end(first), "", 0.5 + in_word
            for size, last in enumerate(items[at + 1 : at + 6]):
                cost = 1.5 + in_word + (0 if last is items[-1] else 0.5 + 0.3 * size)
                yield start, _end(last), f"(?:{first.string[start : _end(last)]})?", cost


def item_order(tokens: _Tokens, clues: Clues) -> TextChanges:
    """Put a lookaround before what it is about."""
    for token in _of_kind(tokens, "atom", "set"):
        if look := _LOOKAROUND.match(token.string, _end(token)):
            yield token.start(), look.end(), look[0] + token[0] + _repeat(token), 0


def optional_part(tokens: _Tokens, clues: Clues) -> TextChanges:
    """Allow for a character that the failing inputs have and the pattern does not expect."""
    starts = (token.end() for token in tokens if token["open"] or token["bar"] or token[0] == "^")
    for at in sorted({tokens[0].start(), *starts, *_word_ends(tokens)}):
        for symbol, cost in clues.symbols.items():
            yield at, at, f"{_escaped(symbol)}?", cost + 0.3
            if symbol.isspace():
                yield at, at, r"\s*", cost


def _in_set(character: str) -> str:
    return _escaped(character, r"\]^-[")


def _escaped(text: str, special: str = r"\.^$*+?{}[]|()#") -> str:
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
    for parts in islice(product(*_directives(text)), 200):
        format = "".join(parts)
        fields = re.findall("%(.)", re.sub("%[bB]", "%m", format).replace("%y", "%Y"))
        if len(set(fields)) == len(fields) > 1:
            with suppress(ValueError):
                datetime.strptime(text, format)
                found.append(format)
    return found


def _directives(text: str) -> Iterator[list[str]]:
    """Yield what each part of the text could be."""
    while text:
        found = ((re.match(pattern, text), options.split()) for pattern, options in _DIRECTIVES.items())
        size, options = next(((part.end(), options) for part, options in found if part), (1, [text[0]]))
        yield options
        text = text[size:]
