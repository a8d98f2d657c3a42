"""Rules that put one value in the place of another: constants, names, and members of collections."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

from metafix.search.rules.expressions import without
from metafix.search.site import Rewrite, Rewrites, Site, ValueKind, literal, respelling_cost
from metafix.source.syntax import INTERPOLATED, TOKEN

NEUTRAL: dict[ValueKind, tuple[object, ...]] = {
    "number": (0, 1, -1),
    "text": ("",),
    "list": ([],),
    "dict": ({},),
    "bool": (True, False),
    None: (0, 1, None),
}
# Families of names that get mistaken for one another.
_FUNCTIONS = """
    min max | any all | min max sum len | int float round | int float str bool | str repr | ord chr
    sorted reversed list set tuple | floor ceil round
"""
_METHODS = """
    lower upper | lower upper title capitalize swapcase casefold | strip lstrip rstrip
    startswith endswith | lstrip removeprefix | rstrip removesuffix
    split rsplit | split splitlines partition | partition rpartition
    find rfind | index rindex | find index count | ljust rjust center zfill | isupper islower
    isdigit isalpha isalnum isspace isupper islower | append extend | add update | append remove
    pop popleft | keys values items | match fullmatch search | start end | group groups | encode decode
    floor ceil | weekday isoweekday | years months weeks days hours minutes seconds milliseconds microseconds
"""

_ESCAPE = r"""\\(?:[\\'"abfnrtv\n]|[0-7]{1,3}|x\w\w|u\w{4}|U\w{8}|N\{[^}]*\})"""
_FIELD = r"\{\{|\}\}|\{[^{}]*(?:\{[^{}]*\}[^{}]*)*\}"
FIELD = "\ufffc"  # stands for a field of an f-string

# Changes to the value of a string: a span of it, the new text, and the cost.
TextChanges = Iterable[tuple[int, int, str, float]]


def number(site: Site) -> Rewrites:
    old = literal(site.node)
    if not site.is_value or isinstance(old, bool) or not isinstance(old, int | float):
        return
    is_hex = site.source().lower().startswith("0x")
    for new, cost in _other_numbers(site, old):
        if new not in (old, _identity(site)) and abs(new) < 1e30:
            new = float(f"{new:.12g}") if isinstance(new, float) else new
            new = type(old)(new) if new == int(new) else new
            cost += respelling_cost(_digits(old), _digits(new))
            yield site.becomes(hex(new) if is_hex and isinstance(new, int) else repr(new), cost)


def _digits(number: float) -> str:
    """Return a number's significant digits."""
    return repr(abs(number)).replace(".", "").strip("0")


def _identity(site: Site) -> int | None:
    """Return the number that would make its operation do nothing, which `unwrap` says better than `+ 0`."""
    match site.parent:
        case ast.BinOp(_, operator, right) if right is site.node or isinstance(operator, ast.Add | ast.Mult):
            return {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Pow: 1}.get(type(operator))
    return None


def _other_numbers(site: Site, old: float) -> Iterator[tuple[float, float]]:
    nearby = [new for new in site.scope.constants if isinstance(new, int | float) and type(new) is not bool]
    parts = [old / by for by in (2, 10) if isinstance(old, float) or old % by == 0]
    by_cost: dict[float, list[float]] = {
        0: [old + 1, old - 1],
        1: [0, 1],
        1.2: [-old, *site.clues.goal_numbers],
        1.7: [2],
        2: [-1],
        2.2: [old + 2, old - 2],
        2.5: [old * 2, old * 10, *parts, *nearby[:10]],
        3: [10],
        4.5: [*range(3, 10), 12, 16, 24, 60, 100, 255, 256, 1000, 1024],
    }
    yield from ((new, cost) for cost, numbers in by_cost.items() for new in numbers)


def flag(site: Site) -> Rewrites:
    value = literal(site.node)
    if isinstance(value, bool):
        yield site.becomes(str(not value))
        yield site.becomes("None", 3)
    elif value is None:
        yield from (site.becomes(site.document.quoted(new), 2.5) for new in (0, "", False, True, list[int]()))


def text(site: Site) -> Rewrites:
    """Change the characters of a string."""
    is_message = isinstance(site.statement, ast.Raise | ast.Assert)
    for rewrite in in_string(site, lambda old: _text_changes(site, old)):
        yield rewrite._replace(cost=rewrite.cost + 2) if is_message else rewrite


def _text_changes(site: Site, old: str) -> TextChanges:
    clues, size = site.clues, len(old)
    for wrong, right in clues.text_errors:
        places = [at for at in range(size + 1) if old.startswith(wrong, at)]
        for at in places[:24]:
            yield at, at + len(wrong), right, (0.5 if wrong else 1.5) + 0.5 * math.log2(len(places))
    if size > 64:
        return
    siblings = [value for value in site.scope.constants if isinstance(value, str) and len(value) <= 20]
    by_cost = {
        1.5: most_alike(old, clues.words, 1) if size > 2 else [],
        2: ["", " "],
        2.5: [*siblings[:8], old.lower(), old.upper(), old.capitalize(), old.strip()],
        3: clues.expected_texts,
    }
    yield from ((0, size, new, cost) for cost, texts in by_cost.items() for new in texts)
    if size <= 12:
        yield from ((0, size, new, 3 + cost) for new, cost in (clues.words | clues.symbols).items())
    is_set = isinstance(site.parent, ast.Compare) or len(set(old)) == size > 1
    for new, cost in clues.characters.items():
        if new not in old:
            yield size, size, new, cost + (1.5 if is_set else 3.5)
    for at, character in enumerate(old):
        if size <= 24:
            yield at, at + 1, "", 1.5 + 0.5 * math.log2(size)
        if character in "0123456789":
            yield from ((at, at + 1, str((int(character) + step) % 10), 2) for step in (1, -1))


def in_string(site: Site, change: Callable[[str], TextChanges]) -> Rewrites:
    """Edit a literal through its value, so that its prefix, quotes and other escapes stay as written."""
    if not isinstance(site.node, INTERPOLATED) and not isinstance(literal(site.node), str | bytes):
        return
    # A literal has several tokens when it is written as adjacent strings.
    for token in TOKEN.finditer(site.document.text, *site.document.span(site.node)):
        prefix, quote = token["prefix"], token["quote"]
        if not quote:
            continue
        is_raw, has_fields = "r" in prefix.lower(), bool(re.search("(?i)[ft]", prefix))
        forms = [form for form, is_used in ((_ESCAPE, not is_raw), (_FIELD, has_fields)) if is_used]
        found = re.compile("|".join([*forms, "(?s:.)"])).finditer(site.document.text, *token.span("body"))
        characters = [each for each in found if each[0] != "\\\n"]
        value = "".join(_meaning(each[0]) for each in characters)
        offsets = [*(each.start() for each in characters), token.end("body")]
        for start, end, new, cost in change(value):
            if FIELD in new + value[start:end]:
                continue
            if not is_raw:
                new = repr(f"{new}'\"")[1:-4].replace("\\'", "'").replace(quote[0], f"\\{quote[0]}")
            elif len(quote) == 1 and ("\n" in new or quote in new.replace(f"\\{quote}", "")):
                continue  # a raw string cannot spell it
            if has_fields:
                new = new.replace("{", "{{").replace("}", "}}")
            yield Rewrite(offsets[start], offsets[end], new, cost)


def _meaning(written: str) -> str:
    if len(written) == 1 or written in ("{{", "}}"):
        return written[0]
    try:
        return FIELD if written[0] == "{" else written.encode().decode("unicode_escape")
    except UnicodeError:  # only text has this escape, and these are bytes
        return FIELD


def related_name(site: Site) -> Rewrites:
    """Use another function, method or keyword of the same family."""
    start, end = site.document.span(site.node)
    match site.node:
        case ast.Name(name) if name not in site.scope.bindings:
            yield from (site.becomes(other, cost) for other, cost in _relatives(name, _FUNCTIONS).items())
        case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
            start = start if isinstance(site.node, ast.keyword) else end - len(name)
            for other, cost in _relatives(name, _METHODS).items():
                yield Rewrite(start, start + len(name), other, cost)


@lru_cache(maxsize=1 << 10)
def _relatives(name: str, table: str) -> dict[str, float]:
    """Return the names that share a family with this one. The smaller the family, the less they cost."""
    families = sorted(map(str.split, re.split(r"[|\n]", table)), key=len, reverse=True)
    return {other: min(2.0, 0.6 * (len(each) - 2)) for each in families if name in each for other in each}


def variable(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.Name)
    old, scope = site.node.id, site.scope
    if old in ("self", "cls") or site.is_called:
        return
    constants = [d.name for d in site.document.definitions if isinstance(d.node, ast.Assign | ast.AnnAssign)]
    if old in scope.bindings:
        for place, (name, kind) in enumerate(site.variables.items()):
            cost = 0.7 if None in (kind, site.kind) else 0 if kind == site.kind else 2.5
            cost += -(name in scope.unread) if site.is_value else 0.7
            yield site.becomes(name, cost + 0.1 * place)
    elif old in constants:
        for place, name in enumerate(most_alike(old, filter(str.isidentifier, constants), 9)):
            yield site.becomes(name, 0.3 * place)
    elif old in site.clues.undefined_names:  # perhaps pasted from another function
        yield from (site.becomes(name, 0.1 * place - 1) for place, name in enumerate(site.variables))


def attribute(site: Site) -> Rewrites:
    """Use another attribute that the file uses on the same object."""
    assert isinstance(site.node, ast.Attribute)
    old, end = site.node.attr, site.document.span(site.node)[1]
    uses = re.findall(rf"{re.escape(site.source(site.node.value))}\.(\w+)(\(?)", site.document.text)
    known = dict.fromkeys(name for name, bracket in uses if bool(bracket) == site.is_called)
    for place, name in enumerate(most_alike(old, known, 11)):
        yield Rewrite(end - len(old), end, name, 0.3 * place + site.is_called)


def most_alike(word: str, options: Iterable[str], most: int) -> list[str]:
    """Return the options that share most pairs of letters with the word, which is quicker than a diff."""
    ours = _pairs(word)
    return sorted(options, key=lambda option: -len(ours & _pairs(option)) / len(ours | _pairs(option)))[:most]


@lru_cache(maxsize=1 << 12)
def _pairs(word: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {word.lower()} "))


def simpler_value(site: Site) -> Rewrites:
    """Put a variable or a neutral constant for a whole expression, or a variable for a constant."""
    if not site.is_value:
        return
    quoted, is_constant = site.document.quoted, literal(site.node) is not ...
    size = min(2.0, 0.15 * (len(list(ast.walk(site.node))) - 2))  # how much it throws away
    if not isinstance(site.node, ast.Name) and site.kind != "bool":
        for name, kind in site.variables.items():
            if None in (kind, site.kind) or kind == site.kind:
                yield site.becomes(name, max(0, size) + (kind != site.kind) - (name in site.scope.unread))
    if not is_constant:
        yield from (site.becomes(quoted(value), 0.5 + size) for value in NEUTRAL.get(site.kind, ()))
    if isinstance(site.parent, ast.Return):
        # One constant may have been mistaken for any other.
        for answer in map(quoted, site.clues.expected_values) if is_constant else fixed_answers(site):
            yield site.becomes(answer, 1.5 + size)


def fixed_answers(site: Site) -> list[str]:
    """Return the expected values that code might return as they are. Others would be copied from a case."""
    known = [*(value for values in NEUTRAL.values() for value in values), *site.scope.constants]
    expected = site.clues.expected_values
    return [site.document.quoted(one) for one in expected if one in known or site.clues.in_goal(str(one))]


def other_expression(site: Site) -> Rewrites:
    """Put an expression that the definition uses elsewhere, or a variable's length."""
    if not site.is_value or site.kind == "bool":
        return
    options = {text: site.scope.kind(node) for text, node in list(site.scope.expressions.items())[:16]}
    for name in site.variables_of("text", "list")[:4]:
        options[f"len({name})"] = "number"
    for new, kind in options.items():
        if None in (kind, site.kind):
            yield site.becomes(new, 0.7)
        elif kind == site.kind:
            yield site.becomes(new)


def drop_member(site: Site) -> Rewrites:
    match site.node:
        case ast.List(members) | ast.Set(members) | ast.Tuple([_, _, _, *_] as members) if members[1:]:
            for at, member in enumerate(members):
                yield without(site, members, at, 0 if is_mentioned(site, member) else 1.5)
        case ast.Dict(keys, values) if len(keys) > 1:
            for key, value in zip(keys, values, strict=True):
                if key:
                    start, end = site.document.span(key)[0], site.document.span(value)[1]
                    comma = re.compile(r"\s*,\s*").match(site.document.text, end)
                    yield Rewrite(
                        start, comma.end() if comma else end, "", 1 if is_mentioned(site, key) else 2.5
                    )


def is_mentioned(site: Site, member: ast.AST) -> bool:
    """Return whether a failing case mentions one of the constants in a member of a table."""
    return any(site.clues.in_failures(str(n.value)) for n in ast.walk(member) if isinstance(n, ast.Constant))


def add_member(site: Site) -> Rewrites:
    quoted = site.document.quoted
    match site.node:
        case ast.Dict([*_, ast.expr() as last] as keys, values):
            sources = {str(literal(key)): site.source(value) for key, value in zip(keys, values, strict=True)}
            wanted = [*site.clues.expected_values, *site.clues.expected_texts, *site.clues.goal_numbers]
            for key, cost in _new_members(site, list(map(literal, keys))):
                # A new key is often another name for an entry; otherwise the cases must give its value.
                alike = enumerate(most_alike(str(key), sources, 12))
                options = dict.fromkeys(map(quoted, wanted), 2.0)
                options |= {sources[other]: 0.5 + 0.2 * place for place, other in alike}
                for value, extra in options.items():
                    yield appended(site, last, values[-1], f"{quoted(key)}: {value}", cost + extra)
        case ast.List(members) | ast.Tuple(members) | ast.Set(members) if members and site.is_value:
            for new, cost in _new_members(site, list(map(literal, members))):
                yield appended(site, members[-1], members[-1], quoted(new), cost)


def _new_members(site: Site, known: list[object]) -> Iterator[tuple[object, float]]:
    clues, options = site.clues, list[tuple[object, float]]()
    if texts := [value for value in known if isinstance(value, str)]:
        words = clues.characters if all(len(value) == 1 for value in texts) else clues.words
        options += [(word, cost + (0 if clues.in_goal(word) else 0.5)) for word, cost in words.items()]
        options += [("", 1.5)]
        options += [(new, 2.5) for new in clues.expected_texts]
    if numbers := [value for value in known if type(value) is int]:
        gaps = [value + step for value in numbers[:12] for step in (1, -1)]
        options += [(new, 1.5) for new in (0, 1, *gaps, *clues.goal_numbers)]
    return ((new, cost) for new, cost in options if new not in known)


def appended(site: Site, first: ast.AST, last: ast.AST, new: str, cost: float) -> Rewrite:
    """Add a member after the one that runs from `first` to `last`, laid out as that one is."""
    text, start, end = site.document.text, site.document.span(first)[0], site.document.span(last)[1]
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    if margin.strip():
        return Rewrite(end, end, f", {new}", cost)
    if rest := re.compile(r" *, *(#.*)?(?=\n)").match(text, end):
        return Rewrite(rest.end(), rest.end(), f"\n{margin}{new},", cost)
    return Rewrite(end, end, f",\n{margin}{new}", cost)
