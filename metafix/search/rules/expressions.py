"""Rules about operators and calls: how an expression combines the values that it has."""

import ast
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

from metafix.search.site import (
    CONTAINERS,
    Level,
    Rewrite,
    Rewrites,
    Site,
    ValueKind,
    callee,
    level_of,
    literal,
)
from metafix.source.syntax import TOKEN

# What may have been meant by each operator, the likeliest first.
_COMPARISONS = {
    "<": "<= > >= != ==",
    "<=": "< >= > == !=",
    ">": ">= < <= != ==",
    ">=": "> <= < == !=",
    "==": "!= <= >= < > in",
    "!=": "== < > <= >=",
}
_OPPOSITES = {"in": "not in", "not in": "in", "is": "is not", "is not": "is", "and": "or", "or": "and"}
_ARITHMETIC = {
    "+": "- * / // % | ^",
    "-": "+ * / // %",
    "*": "+ / ** - // %",
    "/": "// * % - +",
    "//": "/ % * - +",
    "%": "// / * - +",
    "**": "* + /",
    "&": "| ^ -",
    "|": "& ^ -",
    "^": "| & **",
    "<<": ">>",
    ">>": "<<",
}
_SEPARATORS = tuple(",;\t|: ")
_SEPARATOR_KEYWORDS = {"reader": "delimiter", "DictReader": "delimiter", "read_csv": "sep"}
# By function: arguments that are often left out, and their costs.
_EXTRA_ARGUMENTS: dict[str, dict[str, float]] = {
    "sorted sort": {"reverse=True": 0},
    "split rsplit replace enumerate round": {"1": 1, "2": 1},
    "pop": {"0": -1},
    "open": {"newline=''": 1, "encoding='utf-8'": 1, "encoding='utf-8-sig'": 1},
    "decode encode": {"errors='ignore'": 1},
}
# By the kinds that they apply to: a template and its cost.
_WRAPPERS: dict[tuple[ValueKind, ...], dict[str, float]] = {
    ("text",): {"{}.strip()": 0, "{}.lower()": 0, "{}.upper()": 1, "int({})": 1, "float({})": 1.5},
    ("number",): {"abs({})": 0, "int({})": 1, "round({})": 1.2, "float({})": 1.5, "max({}, 0)": 2},
    ("text", "list"): {"{}[::-1]": 1, "{}[1:]": 1.5, "{}[:-1]": 1.5, "{}[0]": 2, "{}[-1]": 2},
    ("list", "set"): {"sorted({})": 0, "list({})": 1.5, "sorted(set({}))": 2},
    ("dict",): {"{}.items()": 1, "{}.values()": 1},
    CONTAINERS: {"len({})": 1.5, "set({})": 1.2, "sorted({})": 2, "list({})": 2.5},
    ("number", "other"): {"str({})": 1.5, "bool({})": 2},
}
_CLEAN_UPS = {
    "replace({}, '')": 0,
    "replace({}, ' ')": 0.7,
    "rstrip({})": 0.2,
    "lstrip({})": 0.2,
    "strip({})": 0.3,
    "split({})[0]": 1.5,
}


def comparison(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.Compare)
    for start, end, old in _operators(site, site.node.left, *site.node.comparators):
        for new, cost in zip(_COMPARISONS.get(old, "").split(), (0, 1, 1.5, 2, 2, 3), strict=False):
            yield Rewrite(start, end, new, cost)
        if old == "==" and isinstance(site.parent, ast.Expr):
            yield Rewrite(start, end, "=")
        if old in _OPPOSITES:
            yield Rewrite(start, end, _OPPOSITES[old])
            yield Rewrite(start, end, "!=" if "not" in old else "==", 2.5)


def connective(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.BoolOp)
    for start, end, old in _operators(site, *site.node.values):
        yield Rewrite(start, end, _OPPOSITES[old])


def arithmetic(site: Site) -> Rewrites:
    match site.node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            for start, end, old in _operators(site, left, right):
                operator, equals, _ = old.partition("=")
                if equals:
                    yield Rewrite(start, end, "=", 0.7)
                for place, new in enumerate(_ARITHMETIC.get(operator, "").split()):
                    yield Rewrite(start, end, new + equals, min(place, 1) + 0.4 * place)
        case ast.Assign([ast.Name(name) as target], value) if name in site.variables:
            yield from (Rewrite(start, end, "+=", 1) for start, end, _ in _operators(site, target, value))


def _operators(site: Site, *operands: ast.AST) -> Iterator[tuple[int, int, str]]:
    """Yield the span and the text of each operator between the operands."""
    for (_, start), (end, _) in pairwise(map(site.document.span, operands)):
        tokens = TOKEN.finditer(site.document.text, start, end)
        if words := [token for token in tokens if not token["comment"] and token[0] not in "()\\"]:
            yield words[0].start(), words[-1].end(), " ".join(word[0] for word in words)


def negation(site: Site) -> Rewrites:
    match site.node:
        case ast.UnaryOp(_, operand):
            yield site.becomes(site.source(operand))
        case ast.Compare(ops=[_]) | ast.Constant():
            pass  # another operator or constant says it better
        case _ if site.is_condition and not isinstance(site.parent, ast.UnaryOp):
            yield site.becomes(f"not {site.source(level=Level.NOT)}", 0.5)


def operand_order(site: Site) -> Rewrites:
    match site.node:
        case ast.BinOp(_, ast.Add() | ast.Mult()) if site.kind == "number":
            pass
        case ast.BinOp(left, _, right) | ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            yield _swapped(site, left, right)
        case ast.IfExp(_, left, right):
            yield _swapped(site, left, right)
        case ast.BoolOp(_, values):
            yield from (_swapped(site, *pair, 1) for pair in pairwise(values))
        case ast.Tuple(parts) | ast.List(parts) if len(parts) <= 6:
            yield from _swaps(site, parts)


def argument_order(site: Site) -> Rewrites:
    return _swaps(site, [each.value if isinstance(each, ast.keyword) else each for each in _given(site)])


def _swaps(site: Site, parts: Sequence[ast.AST]) -> Rewrites:
    for (i, left), (j, right) in combinations(enumerate(parts[:8]), 2):
        yield _swapped(site, left, right, 0.7 * (j - i - 1))


def _swapped(site: Site, left: ast.AST, right: ast.AST, cost: float = 0.0) -> Rewrite:
    first, second = site.at(left).becomes(site.source(right)), site.at(right).becomes(site.source(left))
    middle = site.document.text[first.end : second.start]
    return Rewrite(first.start, second.end, first.text + middle + second.text, cost)


def grouping(site: Site) -> Rewrites:
    """Move the brackets, so that `a + b * c` and `(a + b) * c` turn into each other."""
    halves = _halves(site.node)
    for at, inner in enumerate(halves):
        if parts := _halves(inner):
            operands = [*halves[:at], *parts, *halves[at + 1 :]]
            one, other = (text for *_, text in _operators(site, *operands))
            level = max(level_of(site.node), level_of(inner)) + 1
            a, b, c = (site.source(each, level) for each in operands)
            yield site.becomes(f"{a} {one} {b} {other} {c}")
            yield site.becomes(f"({a} {one} {b}) {other} {c}" if at else f"{a} {one} ({b} {other} {c})", 0.1)


def _halves(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.BoolOp(_, [left, right]):
            return [left, right]
    return []


def unwrap(site: Site) -> Rewrites:
    """Keep a part of an expression and drop the rest."""
    match site.node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            is_constant = isinstance(right, ast.Constant)
            yield site.becomes(site.source(left), 0 if is_constant else 0.5)
            yield site.becomes(site.source(right), 2 if is_constant else 1)
        case ast.BoolOp(_, [left, right]):
            yield from (site.becomes(site.source(each)) for each in (right, left))
        case ast.BoolOp(_, values):
            yield from (without(site, values, at) for at in range(len(values)))
        case ast.Call(function, arguments) if site.is_value:
            if isinstance(function, ast.Attribute):
                yield site.becomes(site.source(function.value), 0.5)
            for argument in arguments:
                if not isinstance(argument, ast.Starred | ast.Constant):
                    yield site.becomes(site.source(argument), 0.5 * len(arguments))
        case ast.Subscript(whole, index) if site.is_value:
            yield site.becomes(site.source(whole), 0.5 if isinstance(index, ast.Slice) else 2)
        case ast.Attribute(owner) if site.is_value:
            yield site.becomes(site.source(owner), 3)


def without(site: Site, parts: Sequence[ast.AST], at: int, cost: float = 0.0) -> Rewrite:
    """Drop one of two or more parts of the site's node, with the comma or operator beside it."""
    part = site.at(parts[at]).becomes("_")
    if at + 1 < len(parts):
        return Rewrite(part.start, site.at(parts[at + 1]).becomes("_").start, "", cost)
    return Rewrite(site.at(parts[at - 1]).becomes("_").end, part.end, "", cost)


def offset(site: Site) -> Rewrites:
    """Add or subtract one."""
    cost = site.mismatch("number")
    if cost is None or not site.is_computed:
        return
    # Off-by-one errors gather in bounds and indices.
    if not isinstance(site.parent, ast.Slice | ast.Subscript) and callee(site.parent) != "range":
        cost += 1
    if level_of(site.node) == Level.SUM and isinstance(getattr(site.node, "right", None), ast.Constant):
        cost += 2
    for tail in ("+ 1", "- 1"):
        yield site.becomes(f"{site.source(level=Level.SUM)} {tail}", cost)


def drop_argument(site: Site) -> Rewrites:
    match _given(site):
        case [] | [ast.GeneratorExp()]:
            pass
        case [only]:
            is_optional = isinstance(only, ast.keyword | ast.Constant)
            yield Rewrite(*site.document.span(only), "", 0 if is_optional else 2)
        case arguments:
            for at, argument in enumerate(arguments):
                yield without(site, arguments, at, 0 if argument is arguments[-1] else 0.5)


def add_argument(site: Site) -> Rewrites:
    for names, extras in _EXTRA_ARGUMENTS.items():
        if callee(site.node) in names.split():
            for new, cost in extras.items():
                yield _with_argument(site, site.document.requoted(new), cost)
    yield from (_with_argument(site, name, 1) for name in site.variables if name in site.scope.unread)


def separator(site: Site) -> Rewrites:
    """Split at another separator, or give one to a reader of tables."""
    call, quoted = site.node, site.document.quoted
    assert isinstance(call, ast.Call)
    given = [each.value for each in call.keywords if each.arg in ("sep", "delimiter")]
    if callee(call).endswith(("split", "partition")):
        given += call.args[:1]
    for new in _SEPARATORS:
        # A file's separator may show nowhere but in the file.
        cost = 0 if any(new in text for text in site.clues.seen_texts) else 1.5
        if given and literal(given[0]) in _SEPARATORS:
            yield site.at(given[0]).becomes(quoted(new), cost)
        elif not given and (keyword := _SEPARATOR_KEYWORDS.get(callee(call))):
            yield _with_argument(site, f"{keyword}={quoted(new)}", cost)


def _given(site: Site) -> list[ast.AST]:
    """Return the arguments of a call, in the order in which they are written."""
    assert isinstance(site.node, ast.Call)
    return sorted([*site.node.args, *site.node.keywords], key=site.document.span)


def _with_argument(site: Site, new: str, cost: float) -> Rewrite:
    closing = site.document.span(site.node)[1] - 1
    start, end = max(map(site.document.span, _given(site)), default=(closing, closing))
    if end > closing:  # a generator that has only the call's brackets
        return Rewrite(start, end, f"({site.document.text[start:end]}, {new})", cost)
    return Rewrite(end, end, f", {new}" if start < end else new, cost)


def wrap(site: Site) -> Rewrites:
    """Put a value through a conversion or a clean-up."""
    if not site.is_computed or site.kind == "bool":
        return
    # A value is converted where it is made or handed on more often than in the middle of a formula.
    base = 0.0 if isinstance(site.parent, ast.Return | ast.Assign | ast.For | ast.comprehension) else 0.7
    for kinds, templates in _WRAPPERS.items():
        if (fit := site.mismatch(*kinds)) is not None:
            for template, cost in templates.items():
                inner = site.source(level=Level.ATOM if template.startswith("{}") else Level.CHOICE)
                yield site.becomes(template.format(inner), base + fit + cost)


def clean_text(site: Site) -> Rewrites:
    """Remove or replace a character that only the failing inputs have."""
    fit = site.mismatch("text")
    if fit is None or not site.is_computed:
        return
    for symbol, cost in site.clues.symbols.items():
        for call, extra in _CLEAN_UPS.items():
            new = site.document.requoted(call).format(site.document.quoted(symbol))
            yield site.becomes(f"{site.source(level=Level.ATOM)}.{new}", fit + cost + extra)


def index(site: Site) -> Rewrites:
    """Drop or add a bound of a slice, or look up with `get`."""
    node = site.node
    assert isinstance(node, ast.Subscript)
    if isinstance(node.slice, ast.Slice) and not node.slice.step:
        lower, upper = (site.source(each) if each else "" for each in (node.slice.lower, node.slice.upper))
        for new in (f":{upper}", f"1:{upper}", f"{lower}:", f"{lower}:-1"):
            yield site.at(node.slice).becomes(new)
    elif site.is_value and "KeyError" in site.clues.raised_errors:
        yield site.becomes(f"{site.source(node.value, Level.ATOM)}.get({site.source(node.slice)})", 1)


def part_of(site: Site) -> Rewrites:
    """Slice or index a sequence by a variable."""
    fit = site.mismatch("text", "list")
    if fit is not None and site.is_value:
        for name in site.variables_of("number")[:5]:
            cost = fit - (name in site.scope.unread)
            yield from (
                site.becomes(f"{site.source()}[{key}]", cost) for key in (name, f":{name}", f"{name}:")
            )
