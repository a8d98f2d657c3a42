"""Rules that put one value in the place of another: constants, variables, and members of collections."""

import ast
import builtins
import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import combinations

from metafix.search.brackets import Level
from metafix.search.clues import most_alike
from metafix.search.literals import pieces
from metafix.search.rule import Rewrite, Rewrites
from metafix.search.rules.operators import swapped, without
from metafix.search.scope import Kind
from metafix.search.site import Site

NEUTRAL: dict[Kind, tuple[object, ...]] = {
    "number": (0, 1, -1),
    "text": ("",),
    "list": ([],),
    "dict": ({},),
    "bool": (True, False),
    None: (0, 1, None),
}
MOST_MEMBERS = 40


def literal(node: ast.AST | None) -> object:
    """The value of a constant or a negative number; `...` for anything else."""
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return ...


def fixed_answers(site: Site) -> list[str]:
    """The expected values that code might return as they are. Any other would be copied from a case."""
    known = [None, *(value for values in NEUTRAL.values() for value in values), *site.scope.constants]
    expected = site.clues.expected_values
    return [site.document.quoted(one) for one in expected if one in known or site.clues.in_goal(str(one))]


def number(site: Site) -> Rewrites:
    old = literal(site.node)
    if not site.is_value or isinstance(old, bool) or not isinstance(old, int | float):
        return
    is_hex = site.source().lower().startswith("0x")
    for new, cost in _other_numbers(site, old):
        if new not in (old, _identity(site)) and abs(new) < 1e30:
            new = float(f"{new:.12g}") if isinstance(new, float) else new
            new = type(old)(new) if new == int(new) else new
            yield site.becomes(hex(new) if is_hex and isinstance(new, int) else repr(new), cost)


def _identity(site: Site) -> int | None:
    """The number that would make its operation do nothing, which `unwrap` says better than `+ 0`."""
    match site.parent:
        case ast.BinOp(_, operator, right) if right is site.node or isinstance(operator, ast.Add | ast.Mult):
            return {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Pow: 1}.get(type(operator))
    return None


def _other_numbers(site: Site, old: float) -> Iterator[tuple[float, float]]:
    yield from ((old + 1, 0), (old - 1, 0), (0, 1), (1, 1), (-old, 1.2), (-1, 2), (2, 1.7))
    yield from ((old + 2, 2.2), (old - 2, 2.2), (old * 2, 2.5), (old * 10, 2.5), (10, 3))
    yield from ((old / by, 2.5) for by in (2, 10) if isinstance(old, float) or old % by == 0)
    yield from ((new, 1.2) for new in site.clues.goal_numbers)
    nearby = [
        new for new in site.scope.constants if isinstance(new, int | float) and not isinstance(new, bool)
    ]
    yield from ((new, 2.5) for new in nearby[:10])
    # The constant that would have given the right result, were the result linear in it.
    for actual, expected in site.clues.number_errors:
        solved = [old + expected - actual, old - expected + actual, expected]
        solved += [old * expected / actual, old * actual / expected] if actual and expected else []
        for new in solved:
            if math.isfinite(new) and math.isclose(new, short := float(f"{new:.7g}"), rel_tol=1e-11):
                yield short, 3 + (short != int(short))
    yield from ((new, 4.5) for new in (*range(3, 10), 12, 16, 24, 60, 100, 255, 256, 1000, 1024))
    yield from ((old + step, 5) for step in (3, -3, 4, -4, 5, -5, 10, -10))


def flag(site: Site) -> Rewrites:
    value = literal(site.node)
    if isinstance(value, bool):
        yield site.becomes(str(not value))
        yield site.becomes("None", 3)
    elif value is None:
        yield from (
            site.becomes(site.document.requoted(new), 2.5) for new in ("0", "''", "False", "True", "[]")
        )


def text(site: Site) -> Rewrites:
    """Changes to the characters of a string."""
    if any(isinstance(node, ast.Raise | ast.Assert) for node in site.scope.ancestors(site.node)):
        surcharge = 2.0  # a message
    else:
        surcharge = 0.0
    for piece in pieces(site.document, site.node):
        for start, end, new, cost in _text_changes(site, piece.value):
            if rewrite := piece.rewrite(start, end, new, cost + surcharge):
                yield rewrite


def _text_changes(site: Site, old: str) -> Iterator[tuple[int, int, str, float]]:
    clues, size = site.clues, len(old)
    for wrong, right in clues.text_errors:
        places = [at for at in range(size + 1) if old.startswith(wrong, at)]
        cost = (0.5 if wrong else 1.5) + 0.5 * math.log2(len(places) or 1)
        yield from ((at, at + len(wrong), right, cost) for at in places[:24])
    if size > 64:
        return
    siblings = [value for value in site.scope.constants if isinstance(value, str) and len(value) <= 20]
    yield from ((0, size, new, 2.5) for new in siblings[:8])
    yield from ((0, size, new, 2) for new in ("", " ", *clues.goal_texts))
    yield from ((0, size, new, 2.5) for new in (old.lower(), old.upper(), old.capitalize(), old.strip()))
    yield from ((0, size, new, 3) for new in clues.expected_texts)
    yield from ((0, size, new, 1.5) for new in get_close_matches(old, clues.words, 2) if size > 2)
    if size <= 12:
        yield from ((0, size, new, 3 + cost) for new, cost in (*clues.words.items(), *clues.symbols.items()))
        yield 0, size, old[::-1], 4
    if size == 1:
        yield from ((0, 1, chr(ord(old) + step), 3.5) for step in (1, -1) if old.isalnum())
    is_set = isinstance(site.parent, ast.Compare) or (len(set(old)) == size and size > 1)
    for new, cost in clues.characters.items():
        if new not in old:
            yield size, size, new, cost + (1.5 if is_set else 3.5)
    if is_set and old.isalpha():
        yield size, size, "".join(letter for letter in old.swapcase() if letter not in old), 1.5
    yield from ((at, at + 1, "", 1.5 + 0.5 * math.log2(size)) for at in range(size if size <= 24 else 0))
    for at in range(size - 1):
        if old[at] == "%" and old[at + 1].isalpha():  # a directive of `strftime` or of `%`
            yield at + 1, at + 2, old[at + 1].swapcase(), 1
            yield from ((at + 1, at + 2, letter, 2.5) for letter in "dmyYHIMSbBsrf")
        elif old[at].isdigit():
            yield from (
                (at, at + 1, str((int(old[at]) + step) % 10), 2) for step in (1, -1) if old[at].isascii()
            )


def variable(site: Site) -> Rewrites:
    node, scope = site.node, site.scope
    assert isinstance(node, ast.Name)
    if node.id in ("self", "cls") or getattr(site.parent, "func", None) is node:
        return
    if node.id in scope.bindings:
        is_target = not site.is_value
        for place, (name, kind) in enumerate(site.variables.items()):
            fit = 0.7 if None in (kind, site.kind) else 2.5 * (kind != site.kind)
            yield site.becomes(
                name, fit + 0.1 * place + 0.7 * is_target - (name in scope.unread and not is_target)
            )
        return
    names = [
        found.name
        for found in site.document.definitions
        if isinstance(found.node, ast.Assign | ast.AnnAssign)
    ]
    if node.id in names:
        alike = most_alike(node.id, [name for name in names if name.isidentifier()], 9)
        yield from (site.becomes(name, 0.3 * place) for place, name in enumerate(alike))
    elif node.id not in vars(builtins):  # perhaps misspelt, or pasted from another function
        yield from (site.becomes(name) for name in get_close_matches(node.id, [*site.variables, *names]))
        if site.clues.in_failures(f"name '{node.id}' is not defined"):
            yield from (site.becomes(name, 0.1 * place - 1) for place, name in enumerate(site.variables))


def exchange(site: Site) -> Rewrites:
    """Two variables that have changed places throughout a statement."""
    start, end = site.document.span(site.node)
    names = [
        node for node in ast.walk(site.node) if isinstance(node, ast.Name) and node.id in site.scope.bindings
    ]
    for one, other in combinations(list(dict.fromkeys(name.id for name in names))[:6], 2):
        if site.scope.kind_of_variable(one) == site.scope.kind_of_variable(other) and end - start < 400:
            yield Rewrite(start, end, exchanged(site.source(), one, other), 0.2 * site.source().count("\n"))


def exchanged(code: str, one: str, other: str) -> str:
    swap = {one: other, other: one}
    return re.sub(r"""#.*|".*?"|'.*?'|\.?\w+""", lambda word: swap.get(word[0], word[0]), code)


def attribute(site: Site) -> Rewrites:
    """Another attribute that the file uses on the same object."""
    node = site.node
    assert isinstance(node, ast.Attribute)
    end = site.document.span(node)[1]
    is_called = getattr(site.parent, "func", None) is node
    known = site.document.attributes(site.source(node.value), is_called)
    for place, name in enumerate(most_alike(node.attr, known, 11)):
        yield Rewrite(end - len(node.attr), end, name, 0.3 * place + is_called)


def simpler_value(site: Site) -> Rewrites:
    """A variable or a neutral constant for a whole expression, or a variable for a constant."""
    if not site.is_value:
        return
    is_constant = literal(site.node) is not ...
    size = min(2.0, 0.15 * (sum(1 for _ in ast.walk(site.node)) - 2))  # how much it throws away
    if not isinstance(site.node, ast.Name) and site.kind != "bool":
        for name, kind in site.variables.items():
            if None in (kind, site.kind) or kind == site.kind:
                yield site.becomes(name, max(0, size) + (kind != site.kind) - (name in site.scope.unread))
    if not is_constant:
        for value in NEUTRAL.get(site.kind, ()):
            yield site.becomes(site.document.quoted(value), 0.5 + size)
    if isinstance(site.parent, ast.Return):
        # One constant may have been mistaken for any other.
        answers = (
            map(site.document.quoted, site.clues.expected_values) if is_constant else fixed_answers(site)
        )
        yield from (site.becomes(answer, 1.5 + size) for answer in answers)
    if is_constant and site.kind == "number" and isinstance(site.parent, ast.Assign):
        yield from (site.becomes(f"float({site.document.quoted(end)})", 1) for end in ("inf", "-inf"))


def other_expression(site: Site) -> Rewrites:
    """An expression that the definition uses elsewhere, or an obvious property of a variable."""
    if not site.is_value or site.kind == "bool":
        return
    options = {text: site.scope.kind(node) for text, node in list(site.scope.expressions.items())[:16]}
    for name in site.variables_of("text", "list")[:4]:
        options |= {f"len({name})": "number", f"len({name}) - 1": "number"}
        options |= dict.fromkeys([f"{name}[0]", f"{name}[-1]"])
    for new, kind in options.items():
        if None in (kind, site.kind) or kind == site.kind:
            yield site.becomes(new, 0.7 * (kind != site.kind or kind is None))


def index(site: Site) -> Rewrites:
    """The bounds of a slice, and what separates a slice from an item."""
    node = site.node
    assert isinstance(node, ast.Subscript)
    inner = site.at(node.slice)
    if isinstance(node.slice, ast.Slice):
        parts = node.slice.lower, node.slice.upper, node.slice.step
        bounds = [site.source(part) if part else "" for part in parts]
        for position, options in enumerate((["", "1"], ["", "-1"], ["", "-1", "2"])):
            names = site.variables_of("number")[:4] if position < 2 and not bounds[position] else []
            for new in options + names:
                changed = [*bounds[:position], new, *bounds[position + 1 :]]
                if any(changed):
                    yield inner.becomes(":".join(changed).removesuffix(":"), 1.5 * (new in names))
        if not bounds[2]:
            yield inner.becomes(f"{bounds[1]}:{bounds[0]}", 0.5)
            yield from (inner.becomes(bound, 1.5) for bound in bounds if bound)
    elif site.is_value:
        key, whole = site.source(node.slice), site.source(node.value, Level.ATOM)
        if site.scope.kind(node.value) != "dict" and site.scope.kind(node.slice) != "text":
            yield from (inner.becomes(new, 1.5) for new in (f"{key}:", f":{key}"))
            yield inner.becomes(":1" if key == "0" else f"{key} : {key} + 1", 2)
        if "KeyError" in site.clues.raised_errors:
            yield site.becomes(f"{whole}.get({key})", 1)
            yield from (
                site.becomes(f"{whole}.get({key}, {new})", 2) for new in ("0", site.document.quoted(""), key)
            )


def part_of(site: Site) -> Rewrites:
    """A sequence that should have been sliced or indexed by a variable."""
    fit = site.mismatch("text", "list")
    if fit is not None and site.is_value and isinstance(site.node, ast.Name | ast.Attribute | ast.Call):
        for name in site.variables_of("number")[:5]:
            cost = fit - (name in site.scope.unread)
            for key, extra in (
                (name, 0.0),
                (f":{name}", 0.0),
                (f"{name}:", 0.0),
                (f"{name} + 1 :", 1.5),
                (f"-{name}:", 1.5),
            ):
                yield site.becomes(f"{site.source()}[{key}]", cost + extra)


def drop_member(site: Site) -> Rewrites:
    node = site.node
    if isinstance(node, ast.Dict):
        entries = [
            (site.document.span(key or value)[0], site.document.span(value)[1])
            for key, value in _entries(node)
        ]
        for at, (start, end) in enumerate(entries if len(entries) > 1 else ()):
            span = (start, entries[at + 1][0]) if at + 1 < len(entries) else (entries[at - 1][1], end)
            yield Rewrite(*span, "", 1 + _obscurity(site, node.keys[at]))
    elif isinstance(node, ast.List | ast.Tuple | ast.Set):
        if len(node.elts) == 1 and isinstance(node, ast.List):
            yield site.becomes("[]")
        for at, member in enumerate(node.elts if len(node.elts) > 1 + isinstance(node, ast.Tuple) else ()):
            yield without(site, node.elts, at, _obscurity(site, member))


def member_order(site: Site) -> Rewrites:
    """In a table that is searched in order, an earlier entry can hide a later one."""
    match site.node:
        case ast.List(members) | ast.Tuple(members) if 2 < len(members) <= MOST_MEMBERS:
            for at, later in enumerate(members):
                for earlier in members[max(0, at - 8) : at]:
                    yield swapped(site, earlier, later, _obscurity(site, earlier) + _obscurity(site, later))
        case ast.Dict(_, values) if len(values) <= 12:
            yield from (swapped(site, values[at - 1], values[at], 1) for at in range(1, len(values)))


def add_member(site: Site) -> Rewrites:
    node, quoted = site.node, site.document.quoted
    match node:
        case ast.Dict(keys, values) if keys and keys[-1]:
            for key, key_cost in _new_members(site, [literal(key) for key in keys]):
                for value, cost in _values_for(site, node, key):
                    yield appended(site, keys[-1], values[-1], f"{quoted(key)}: {value}", key_cost + cost)
        case ast.List(members) | ast.Tuple(members) | ast.Set(members) if members and site.is_value:
            known = [literal(member) for member in members]
            for new, cost in _new_members(site, known):
                yield appended(site, members[-1], members[-1], quoted(new), cost)
                if isinstance(new, int) and not isinstance(node, ast.Set):
                    at = site.document.span(members[0])[0]
                    yield Rewrite(at, at, f"{new}, ", cost + 0.5)
            for name in site.variables if ... in known and len(members) < 6 else ():
                yield appended(site, members[-1], members[-1], name, 2)
        case ast.List([]):
            yield from (site.becomes(f"[{new}]", 2) for new in ("0", "1", *list(site.variables)[:4]))


def _new_members(site: Site, known: list[object]) -> Iterator[tuple[object, float]]:
    texts = [value for value in known if isinstance(value, str)]
    numbers = [value for value in known if type(value) is int]
    options: list[tuple[object, float]] = []
    if texts:
        are_characters = all(len(value) == 1 for value in texts)
        words = site.clues.characters if are_characters else site.clues.words
        options += [(word, cost + 0.5 * (not site.clues.in_goal(word))) for word, cost in words.items()]
        if all(map(str.isupper, texts)):
            options += [(word.upper(), cost) for word, cost in words.items()]
        options += [(new, 1.5) for new in ("", *site.clues.goal_texts)]
        options += [(new, 2.5) for new in site.clues.expected_texts]
    if numbers:
        gaps = [value + step for value in numbers[:12] for step in (1, -1)]
        options += [(new, 1.5) for new in (0, 1, *gaps, *site.clues.goal_numbers)]
        options += [(new, 2.5) for new in site.clues.expected_numbers]
    return ((new, cost) for new, cost in options if new not in known)


def _values_for(site: Site, table: ast.Dict, key: object) -> Iterator[tuple[str, float]]:
    """A new key is often another name for an entry that is there; otherwise the cases must give its value."""
    sources = {str(literal(old)): site.source(value) for old, value in _entries(table)}
    for place, alike in enumerate(most_alike(str(key), sources, 12)):
        yield sources[alike], 0.5 + 0.2 * place
    values = [literal(value) for value in table.values]
    if any(isinstance(value, str) for value in values):
        texts = [*site.clues.expected_texts, *(right for _, right in site.clues.text_errors), ""]
        yield from ((site.document.quoted(new), 2) for new in dict.fromkeys(texts))
    if numbers := [value for value in values if isinstance(value, int | float)]:
        yield repr(max(numbers) + 1), 1.5
        if len(numbers) > 1 and numbers[-2] and numbers[-1] % numbers[-2] == 0:
            yield repr(numbers[-1] * (numbers[-1] // numbers[-2])), 1.5
        yield from ((repr(new), 2.5) for new in (*site.clues.goal_numbers, *site.clues.expected_numbers))


def appended(site: Site, first: ast.AST, last: ast.AST, new: str, cost: float) -> Rewrite:
    """After the member that runs from `first` to `last`, laid out as that one is."""
    text, start, end = site.document.text, site.document.span(first)[0], site.document.span(last)[1]
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    if margin.strip():
        return Rewrite(end, end, f", {new}", cost)
    line_end = text.index("\n", end)
    if text[end:line_end].partition("#")[0].strip() == ",":
        return Rewrite(line_end, line_end, f"\n{margin}{new},", cost)
    return Rewrite(end, end, f",\n{margin}{new}", cost)


def _entries(table: ast.Dict) -> Iterator[tuple[ast.expr | None, ast.expr]]:
    return zip(table.keys, table.values, strict=True)


def _obscurity(site: Site, member: ast.AST | None) -> float:
    parts = ast.walk(member) if member else ()
    return 0.0 if any(site.clues.in_failures(str(literal(part))) for part in parts) else 1.5
