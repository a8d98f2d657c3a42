"""Rules that edit the structure of a regular expression."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import combinations, pairwise

from metafix.search.clues import Clues
from metafix.search.literals import pieces
from metafix.search.regex import Item, Pattern, in_set
from metafix.search.rule import Rewrites
from metafix.search.rules.calls import callee, with_argument
from metafix.search.site import Site

# A span of the pattern, its new text, and the cost.
Replacements = Iterator[tuple[int, int, str, float]]

_FLAGS_POSITION = {"compile": 1, "split": 3, "sub": 4, "subn": 4}
_FLAGS_POSITION |= dict.fromkeys(["match", "fullmatch", "search", "findall", "finditer"], 2)
_FLAGS = {"IGNORECASE": 0, "DOTALL": 1, "MULTILINE": 1, "ASCII": 1.5, "VERBOSE": 2.5}
_SYNTAX = re.compile(r"\\[dswbDSW.]|\(\?|\[\^?[^\]]+\][*+?{]|\[[^\]]*\w-\w|\.[*+]|^\^|\)[?*+$]|\w\|\w")
_REPEATS = {
    "": {"?": 0.5, "+": 0.5, "*": 1.2, "{1,2}": 2.5, "{2}": 3},
    "?": {"": 0, "*": 0.3, "+": 1},
    "*": {"+": 0, "?": 0.7, "": 1, "*?": 0.7},
    "+": {"*": 0, "": 1, "?": 1.2, "+?": 0.7, "{1,2}": 2.5, "{2}": 2.5, "{2,}": 2.5, "{1,3}": 3, "{4}": 3},
}
_CLASSES = {
    r"\d": [r"\w", r"[\d.]", "[0-9]", "[1-9]", r"[\da-fA-F]", r"\D"],
    r"\w": [r"\d", r"\S", "[a-zA-Z]", "[a-zA-Z0-9]", ".", r"\W"],
    r"\s": ["[ ]", r"[ \t]", r"\S", r"\W"],
    r"\S": [r"\w", ".", r"\s"],
    r"\W": [r"[\W_]", r"\s", r"\w"],
    r"\D": [r"\d", "[a-zA-Z]"],
    ".": [r"\.", r"\S", r"\w", r"\d", r"[\s\S]"],
    " ": [r"\s", r"\s+", r"\s*"],
}
_RANGES = ("a-z", "A-Z", "0-9", "a-f", "A-F", r"\s")
_ANCHORS = {"$": [r"\Z", r"\b"], r"\Z": ["$"], "^": [r"\A", r"\b"], r"\A": ["^"], r"\b": [r"\B", "$", "^"]}


def in_patterns(changes: Callable[[Pattern, Clues], Replacements]) -> Callable[[Site], Rewrites]:
    """Make a rule of a function that changes a pattern."""

    def propose(site: Site) -> Rewrites:
        found = list(pieces(site.document, site.node))
        if not found or not _is_pattern(site, "".join(piece.value for piece in found)):
            return
        for piece in found:
            for start, end, new, cost in changes(
                _pattern(piece.value, _is_verbose(site, piece.value)), site.clues
            ):
                if rewrite := piece.rewrite(start, end, new, cost):
                    yield rewrite

    return propose


_pattern = lru_cache(maxsize=256)(Pattern)


def _is_pattern(site: Site, text: str) -> bool:
    inner = site.node
    for outer in site.scope.ancestors(site.node):
        if isinstance(outer, ast.Call) and _is_of_re(site, outer):
            return outer.args[0] is inner
        inner = outer
    if _SYNTAX.search(text):
        return True
    # A small part of a pattern says little by itself, but it is seldom the only part around.
    others = (value for value in site.scope.constants if isinstance(value, str))
    return bool(re.search(r".[*+?]", text)) and any(map(_SYNTAX.search, others))


def _is_of_re(site: Site, call: ast.Call) -> bool:
    return (
        callee(call) in _FLAGS_POSITION
        and bool(call.args)
        and site.source(call.func).startswith(("re.", "regex."))
    )


def _is_verbose(site: Site, text: str) -> bool:
    has_flag = re.search(r"\bre\.(X|VERBOSE)\b|\(\?[a-z]*x", site.source(site.statement))
    return bool(has_flag or re.search(r"\n[ \t]", text))


def quantifier(pattern: Pattern, clues: Clues) -> Replacements:
    for item in pattern.items:
        if item.looks_around:
            continue
        # A character inside a word is seldom what should repeat.
        base = 2.0 if item.first.text.isalpha() or pattern.is_in_run(item) else 0.0
        for new, cost in _other_repeats(item.repeat):
            yield item.body_end, item.end, new, base + cost


def _other_repeats(old: str) -> Iterator[tuple[str, float]]:
    if len(old) > 1 and old.endswith("?"):
        yield old[:-1], 0
        yield from (
            (f"{new}?", cost + 0.5) for new, cost in _other_repeats(old[:-1]) if new[-1:] in ("*", "+")
        )
    elif old in _REPEATS:
        yield from _REPEATS[old].items()
    else:
        low, comma, high = old[1:-1].partition(",")
        least, most = int(low or 0), int(high) if high else None if comma else int(low)
        yield from (("+", 0.7), ("*", 1.5), ("", 2), ("?", 2))
        bounds = [(least + step, most, 0.0) for step in (-1, 1)] + [(1, most, 0.3), (least, None, 1.0)]
        if most is not None:
            bounds += [(least, most + step, 0.4 * abs(step) - 0.4) for step in (1, -1, 2, -2, 3, 4, 6)]
            bounds += [(most + step, most + step, 0.0) for step in (1, -1, 2, -2) if least == most]
        for first, last, cost in bounds:
            if first >= 0 and (last is None or 0 < last >= first):
                yield f"{{{first}}}" if first == last else f"{{{first},{last or ''}}}", cost


def character_set(pattern: Pattern, clues: Clues) -> Replacements:
    for token in pattern.tokens:
        if token.role != "set" or not (members := pattern.members(token)):
            continue
        is_negated = token.text.startswith("[^")
        yield token.start, members[0].start, "[" if is_negated else "[^", 2.5
        # A hyphen is literal only at an end, so new members go before one that is already there.
        end = members[-1].start if members[-1].text == "-" and len(members) > 1 else members[-1].end
        lacking = {c: cost for c, cost in clues.characters.items() if _matches(token.text, c) == is_negated}
        for character, cost in lacking.items():
            is_last = character == "-" and end == token.end - 1
            yield end, end, "-" if is_last else in_set(character), cost + 1.5 * character.isalnum()
        for new in _RANGES:
            costs = [cost for character, cost in lacking.items() if _matches(f"[{new}]", character)]
            is_counterpart = new.swapcase() in token.text
            yield end, end, new, min(costs, default=3) + (0 if is_counterpart else 1)
        for member in members:
            if len(members) > 1:
                yield member.start, member.end, "", 1.2
            if member.text.isalpha():
                yield member.end, member.end, member.text.swapcase(), 1
            if len(member.text) == 3 and member.text[1] == "-":
                for new, cost in _other_ranges(member.text[0], member.text[2]):
                    yield member.start, member.end, new, cost
        for new, breadth in ((r"\d", 0), (r"\w", 0), (r"[^\W\d_]", 0.3), (r"\S", 1.2), (".", 1.5)):
            # A class is the natural way to say "in any script".
            is_called_for = any(not c.isascii() and _matches(new, c) for c in lacking) and not is_negated
            yield token.start, token.end, new, breadth + (0.3 if is_called_for else 2.5)


def _other_ranges(low: str, high: str) -> Iterator[tuple[str, float]]:
    if not (low.isalnum() and high.isalnum()):
        yield f"{low}\\-{high}", 0  # a hyphen that was not meant as a range
        return
    for first, last in ("09", "az", "AZ"):
        if first <= low <= last:
            yield from ((f"{first}-{high}", 0.3), (f"{low}-{last}", 0.3))
    for step in (1, -1):
        for first, last in ((chr(ord(low) + step), high), (low, chr(ord(high) + step))):
            if first.isalnum() and last.isalnum() and first <= last:
                yield f"{first}-{last}", 0.7


def character(pattern: Pattern, clues: Clues) -> Replacements:
    """A single character or class that should match more, less or something else."""
    for token in pattern.tokens:
        if token.role != "atom":
            continue
        old, span = token.text, (token.start, token.end)
        for place, new in enumerate(_CLASSES.get(old, ())):
            yield *span, new, min(2, 0.5 * place)
        if old == ".":
            yield from ((*span, f"[^{in_set(symbol)}]", 1 + cost) for symbol, cost in clues.symbols.items())
            continue
        member = old if old[1:].isalnum() else in_set(old[-1])
        if old.isalpha():
            yield *span, f"[{old}{old.swapcase()}]", 1
        for new, cost in clues.characters.items():
            if not _matches(old, new) and new.isalnum() == old.isalnum():
                cost += 2 * old.isalnum()
                yield *span, f"[{member}{'-' if new == '-' else in_set(new)}]", 0.5 + cost
                yield *span, pattern.escaped(new), 2 + cost
        if old.isdecimal():
            yield from ((*span, str((int(old) + step) % 10), 1.5) for step in (1, -1))


def anchor(pattern: Pattern, clues: Clues) -> Replacements:
    if not pattern.tokens:
        return
    first = next((token for token in pattern.tokens if token.role != "skip"), pattern.tokens[0])
    start, end = first.start, pattern.tokens[-1].end
    if first.role != "anchor":
        yield from ((start, start, new, cost) for new, cost in (("^", 0.3), (r"\b", 1), (r"(?<!\d)", 3)))
    if pattern.tokens[-1].role != "anchor":
        yield from ((end, end, new, cost) for new, cost in (("$", 0), (r"\b", 1), (r"(?!\d)", 3)))
        if first.role != "anchor":
            yield from (
                (start, end, f"{a}{pattern.text[start:end]}{b}", 2) for a, b in ("^$", (r"\b", r"\b"))
            )
    for token in pattern.tokens:
        if token.role == "anchor":
            yield token.start, token.end, "", 0.7
            for place, new in enumerate(_ANCHORS.get(token.text, ())):
                yield token.start, token.end, new, 0.5 + 1.5 * place
    for item in _word_ends(pattern):
        yield from ((item.end, item.end, new, cost) for new, cost in ((r"\b", 3), ("$", 3.5), (r"(?!\d)", 4)))


def alternative(pattern: Pattern, clues: Clues) -> Replacements:
    text = pattern.text
    for branches in filter(None, pattern.choices):
        spans = [(branch[0].start, branch[-1].end) for branch in branches]
        start, end = spans[0][0], spans[-1][1]
        is_whole = branches is pattern.choices[-1]
        has_words = any(text[first:last].isalpha() for first, last in spans)
        base = (0 if len(spans) > 1 else 2) + (0 if has_words else 1.5)
        for word, cost in clues.words.items():
            yield end, end, f"|{pattern.escaped(word)}", base + cost
            yield start, start, f"{pattern.escaped(word)}|", base + cost + 0.3
        if len(spans) == 1:
            continue
        if is_whole:  # the anchors were meant for every branch
            yield start, end, f"(?:{text[start:end]})", 0
        yield start, end, "|".join(sorted((text[a:b] for a, b in spans), key=len, reverse=True)), 2
        for at, (first, last) in enumerate(spans):
            yield (spans[at - 1][1], last, "", 1.5) if at else (first, spans[1][0], "", 1.5)
        for (a, b), (c, d) in combinations(spans[:12], 2):
            is_hidden = text[c:d].startswith(text[a:b])
            yield a, d, text[c:d] + text[b:c] + text[a:b], 0 if is_hidden else 1.5 + (len(spans) > 3)


def group(pattern: Pattern, clues: Clues) -> Replacements:
    """Whether a group captures, and which runs of items are optional, repeated or needless."""
    for token in pattern.tokens:
        for one, other in (("(", "(?:"), ("(?=", "(?!"), ("(?<=", "(?<!")):
            if token.text in (one, other):
                yield token.start, token.end, other if token.text == one else one, 0.5
    for branch in pattern.branches:
        for at, item in enumerate(branch):
            in_word = 1.5 * item.first.text.isalpha()
            yield item.start, item.end, "", 0.5 + in_word
            for size, last in enumerate(branch[at + 1 : at + 6]):
                run = pattern.text[item.start : last.end]
                cost = 1.5 + in_word + (0 if last is branch[-1] else 0.5 + 0.3 * size)
                yield item.start, last.end, f"(?:{run})?", cost
                yield item.start, last.end, f"(?:{run})*", cost + 1.5


def item_order(pattern: Pattern, clues: Clues) -> Replacements:
    for branch in pattern.branches:
        for one, other in pairwise(branch):
            # It is easy to put a lookaround on the wrong side of what it is about.
            cost = 0 if one.looks_around or other.looks_around else 3
            first, second = pattern.text[one.start : one.end], pattern.text[other.start : other.end]
            yield one.start, other.end, second + pattern.text[one.end : other.start] + first, cost


def optional_part(pattern: Pattern, clues: Clues) -> Replacements:
    """Allow for something that the failing inputs have and the pattern does not expect."""
    parts = {f"{pattern.escaped(symbol)}?": 0.3 + cost for symbol, cost in clues.symbols.items()}
    parts |= {f"{c}?": 1.5 + cost for c, cost in clues.characters.items() if c.isalpha() and cost < 1.5}
    blank = min((cost for symbol, cost in clues.symbols.items() if symbol.isspace()), default=None)
    if blank is not None:
        parts[r"\s*"] = blank
    before_digits = {"[+-]?": clues.symbols["+"]} if "+" in clues.symbols and "-" in clues.symbols else {}
    after_digits = {r"(?:\.\d+)?": clues.symbols["."]} if "." in clues.symbols else {}
    if re.search(r"\d[eE][+-]?\d", clues.failing_input):
        after_digits[r"(?:[eE][+-]?\d+)?"] = 0.5
    starts = {branch[0].start for branch in pattern.branches}
    for at in sorted(starts | {item.end for item in _word_ends(pattern)}):
        for new, cost in (parts | before_digits | after_digits).items():
            yield at, at, new, cost


def _word_ends(pattern: Pattern) -> Iterator[Item]:
    """Every item but the letters inside a word."""
    for item in pattern.items:
        if not (item.first.text.isalpha() and pattern.text[item.end : item.end + 1].isalpha()):
            yield item


def flags(site: Site) -> Rewrites:
    call = site.node
    assert isinstance(call, ast.Call)
    if not _is_of_re(site, call):
        return
    module, position = site.source(call.func).partition(".")[0], _FLAGS_POSITION[callee(call)]
    given = [*call.args[position:], *(keyword.value for keyword in call.keywords if keyword.arg == "flags")]
    for name, cost in _FLAGS.items():
        if given:
            yield site.at(given[0]).becomes(f"{site.source(given[0])} | {module}.{name}", cost)
        else:
            is_next = len(call.args) == position < 3 and not call.keywords
            yield with_argument(site, f"{'' if is_next else 'flags='}{module}.{name}", cost)


@lru_cache(maxsize=1 << 12)
def _matches(part: str, character: str) -> bool:
    try:
        # A set that begins with a bracket draws a warning, which is not the user's news.
        return bool(re.fullmatch(re.sub(r"(?<=\[)\[", r"\\[", part), character))
    except re.error:
        return False
