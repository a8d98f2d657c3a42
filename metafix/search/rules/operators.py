"""Rules that change how an expression combines the values that it already has."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from metafix.search.brackets import Level, level_needed, level_of
from metafix.search.rule import Rewrite, Rewrites
from metafix.search.site import Site

# What may have been meant by each operator, the likeliest first.
_COMPARISONS = {
    "<": "<= > >= != ==",
    "<=": "< >= > == !=",
    ">": ">= < <= != ==",
    ">=": "> <= < == !=",
    "==": "!= <= >= < > in",
    "!=": "== < > <= >=",
}
_OPPOSITES = {"in": "not in", "not in": "in", "is": "is not", "is not": "is"}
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
_OPERATOR = re.compile(r"#.*|(not\s+in|is\s+not|\w+|[-+*/%<>=!&|^@]+)")


def _between(site: Site, left: ast.AST, right: ast.AST) -> Iterator[tuple[int, int, str]]:
    start, end = site.document.span(left)[1], site.document.span(right)[0]
    for found in _OPERATOR.finditer(site.document.text, start, end):
        if found[1]:
            yield *found.span(), " ".join(found[1].split())


def comparison(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.Compare)
    for left, right in pairwise([site.node.left, *site.node.comparators]):
        for start, end, old in _between(site, left, right):
            for place, new in enumerate(_COMPARISONS.get(old, "").split()):
                yield Rewrite(start, end, new, (0, 1, 1.5, 2, 2, 3)[place])
            if old == "==" and isinstance(site.parent, ast.Expr):
                yield Rewrite(start, end, "=")
            if old in _OPPOSITES:
                yield Rewrite(start, end, _OPPOSITES[old])
                yield Rewrite(start, end, "!=" if "not" in old else "==", 2.5)


def arithmetic(site: Site) -> Rewrites:
    match site.node:
        case ast.BinOp(left, _, right):
            for start, end, old in _between(site, left, right):
                for place, new in enumerate(_ARITHMETIC.get(old, "").split()):
                    yield Rewrite(start, end, new, min(place, 1) + 0.4 * place)
        case ast.AugAssign(target, _, value):
            for start, end, old in _between(site, target, value):
                yield Rewrite(start, end, "=", 0.7)
                for place, new in enumerate(_ARITHMETIC.get(old[:-1], "").split()):
                    yield Rewrite(start, end, f"{new}=", min(place, 1) + 0.4 * place)
        case ast.Assign([ast.Name(name) as target], value) if name in site.variables:
            for start, end, _ in _between(site, target, value):
                yield from (
                    Rewrite(start, end, new, cost) for new, cost in (("+=", 1), ("-=", 2.5), ("*=", 2.5))
                )


def connective(site: Site) -> Rewrites:
    assert isinstance(site.node, ast.BoolOp)
    values, other = site.node.values, "or" if isinstance(site.node.op, ast.And) else "and"
    places = [place for pair in pairwise(values) for place in _between(site, *pair)]
    yield from (Rewrite(start, end, other) for start, end, _ in places)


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
        case ast.BinOp(left, operator, right):
            if not (isinstance(operator, ast.Add | ast.Mult) and site.kind == "number"):
                yield swapped(site, left, right)
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]) | ast.IfExp(_, left, right):
            yield swapped(site, left, right)
        case ast.BoolOp(_, values):
            yield from (swapped(site, *pair, 1) for pair in pairwise(values))
        case ast.Tuple(parts) | ast.List(parts) if len(parts) <= 6:
            yield from (swapped(site, *pair) for pair in pairwise(parts))
            if len(parts) > 2:
                yield swapped(site, parts[0], parts[-1], 1)
        case ast.Slice(ast.expr() as left, ast.expr() as right):
            yield swapped(site, left, right, 1)


def swapped(site: Site, left: ast.AST, right: ast.AST, cost: float = 0.0) -> Rewrite:
    first, second = site.at(left).becomes(site.source(right)), site.at(right).becomes(site.source(left))
    middle = site.document.text[first.end : second.start]
    return Rewrite(first.start, second.end, first.text + middle + second.text, cost)


def grouping(site: Site) -> Rewrites:
    """Move the brackets: `a + b * c` and `(a + b) * c` turn into each other."""
    if not (parts := _halves(site, site.node)):
        return
    left, outer, right = parts
    level = level_of(site.node)
    if (inner := _halves(site, right)) and (level_of(right) != level or outer in ("-", "/", "//", "%", "*")):
        head = f"{site.source(left, level)} {outer} {site.source(inner[0], level + 1)}"
        head = f"({head})" if level < level_of(right) else head
        yield site.becomes(f"{head} {inner[1]} {site.source(inner[2], level_needed(inner[2], right))}")
    if (inner := _halves(site, left)) and (level_of(left) != level or inner[1] in ("-", "/", "//", "%", "*")):
        tail = f"{site.source(inner[2], level)} {outer} {site.source(right, level + 1)}"
        tail = f"({tail})" if level <= level_of(left) else tail
        yield site.becomes(f"{site.source(inner[0], level_of(left))} {inner[1]} {tail}")


def _halves(site: Site, node: ast.AST) -> tuple[ast.expr, str, ast.expr] | None:
    match node:
        case ast.BinOp(left, _, right) | ast.BoolOp(_, [left, right]):
            return next(((left, operator, right) for _, _, operator in _between(site, left, right)), None)
    return None


def unwrap(site: Site) -> Rewrites:
    """Keep a part of an expression and drop the rest."""
    match site.node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            yield site.becomes(site.source(left), 0.5 * (not isinstance(right, ast.Constant)))
            yield site.becomes(site.source(right), 1 + isinstance(right, ast.Constant))
        case ast.BoolOp(_, values):
            yield from (without(site, values, index) for index in range(len(values)))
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
        case ast.Compare(left, [_, _], [middle, right]):
            start, end = site.document.span(site.node)
            yield site.becomes(site.document.text[site.document.span(middle)[0] : end], 1)
            yield site.becomes(site.document.text[start : site.document.span(middle)[1]], 1)


def without(site: Site, parts: "list[ast.expr] | list[ast.AST]", index: int, cost: float = 0.0) -> Rewrite:
    """Drop one of two or more parts of the site's node, with the comma or operator beside it."""
    if len(parts) == 2 and isinstance(site.node, ast.BoolOp):
        return site.becomes(site.source(parts[1 - index]), cost)
    spans = [site.at(part).becomes("_")[:2] for part in parts]
    if index + 1 < len(parts):
        return Rewrite(spans[index][0], spans[index + 1][0], "", cost)
    return Rewrite(spans[index - 1][1], spans[index][1], "", cost)


def offset(site: Site) -> Rewrites:
    """Off by one, and other arithmetic that was left out."""
    cost = site.mismatch("number")
    if cost is None or not site.is_value or isinstance(site.node, ast.Constant):
        return
    # Off-by-one errors gather in bounds and indices.
    callee = getattr(getattr(site.parent, "func", None), "id", "")
    cost += 0 if isinstance(site.parent, ast.Slice | ast.Subscript) or callee == "range" else 1
    last = getattr(site.node, "right", None)
    cost += 2 * (isinstance(last, ast.Constant) and level_of(site.node) == Level.SUM)
    term, factor = site.source(level=Level.SUM), site.source(level=Level.PRODUCT)
    yield site.becomes(f"{term} + 1", cost)
    yield site.becomes(f"{term} - 1", cost)
    yield site.becomes(f"-{site.source(level=Level.SIGN)}", cost + 1.5)
    for tail in ("* 2", "/ 2", "// 2", "% 2", "% 10"):
        yield site.becomes(f"{factor} {tail}", cost + 2.5)
    yield site.becomes(f"{site.source(level=Level.ATOM)} ** 2", cost + 3)


def missing_term(site: Site) -> Rewrites:
    if not site.is_value or site.kind in ("bool", "dict", "other") or isinstance(site.node, ast.Constant):
        return
    term, factor = site.source(level=Level.SUM), site.source(level=Level.PRODUCT)
    for name in site.variables_of(site.kind) if site.kind else site.variables:
        cost = -1.5 * (name in site.scope.unread)
        yield site.becomes(f"{term} + {name}", cost)
        if site.kind in ("text", "list"):
            yield site.becomes(f"{name} + {site.source(level=Level.PRODUCT)}", cost + 0.5)
        else:
            yield site.becomes(f"{term} - {name}", cost + 0.5)
            yield site.becomes(f"{name} - {factor}", cost + 1)
            for operator in ("*", "%", "/", "//"):
                yield site.becomes(f"{factor} {operator} {name}", cost + 1)
    if site.kind in ("number", None):
        numbers = [*site.clues.goal_numbers, *(c for c in site.scope.constants if type(c) in (int, float))]
        for number in [n for n in dict.fromkeys(numbers) if n not in (0, 1)][:6]:
            yield from (site.becomes(f"{factor} {operator} {number}", 1.5) for operator in "*/%+-")
        for name in site.variables_of("text", "list"):
            yield from (site.becomes(f"{factor} {operator} len({name})", 2) for operator in "/%-")
            yield site.becomes(f"len({name}) - {factor}", 2)
    if site.kind in ("text", None):
        for wrong, right in site.clues.text_errors:
            if not wrong:
                yield site.becomes(f"{term} + {site.document.quoted(right)}", 1)
                yield site.becomes(f"{site.document.quoted(right)} + {factor}", 1)
