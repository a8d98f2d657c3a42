"""Rules about control flow: conditions, and statements that are dropped, added or moved."""

import ast
import re
from collections.abc import Iterator
from itertools import permutations
from textwrap import dedent, indent

from metafix.search.rules.values import fixed_answers
from metafix.search.site import CONTAINERS, Level, Rewrite, Rewrites, Site, ValueKind, callee

MOST_SUBJECTS = 6
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
# By the kinds of value that they apply to: a test, its opposite, and their cost.
_TESTS: dict[tuple[ValueKind, ...], list[tuple[str, str, float]]] = {
    CONTAINERS: [("not {}", "{}", 0), ("len({}) < 2", "len({}) > 1", 2)],
    ("bool", "other"): [("not {}", "{}", 0)],
    ("other",): [("{} is None", "{} is not None", 0)],
    ("number",): [
        ("{} == 0", "{} != 0", 0.5),
        ("{} < 0", "{} >= 0", 0.5),
        ("{} <= 0", "{} > 0", 0.7),
        ("{} < 2", "{} > 1", 1.2),
    ],
}
# By the kind of a variable: a statement that updates it, and its cost.
_UPDATES: dict[ValueKind, dict[str, float]] = {
    "text": {"{0} = {0}.strip()": 0, "{0} = {0}.lower()": 0},
    "number": {"{0} += 1": 0, "{0} -= 1": 0.5, "{0} = 0": 0.5},
    "list": {"{0}.sort()": 0.5},
}


def _conditions(site: Site, focus: ast.AST) -> Iterator[tuple[str, float]]:
    """Yield conditions that make sense at the site, cheapest when they are about what `focus` reads."""
    read = list(ast.walk(focus))
    near = {node.id for node in read if isinstance(node, ast.Name)}
    subjects = [(name, kind, 0.0 if name in near else 0.8) for name, kind in site.variables.items()]
    for text, node in site.scope.expressions.items():
        if node in read and isinstance(node, ast.Subscript | ast.Attribute):
            subjects.append((text, site.scope.kind(node), 0.5))
    subjects = sorted(subjects, key=lambda subject: subject[2])[:MOST_SUBJECTS]
    for subject, kind, cost in subjects:
        for kinds, tests in _TESTS.items():
            if kind is None or kind in kinds:
                doubt = 1 if kind is None and "other" not in kinds else 0
                for *both, extra in tests:
                    yield from ((test.replace("{}", subject), cost + doubt + extra) for test in both)
    for (one, kind, cost), (other, other_kind, other_cost) in permutations(subjects, 2):
        tails = []
        if kind == other_kind:
            tails += [f"== {other}", f"!= {other}"] if one < other else []
            tails += [f"< {other}", f"<= {other}"] if kind == "number" else []
        if other_kind in CONTAINERS and kind in ("number", "text", None):
            tails += [f"in {other}", f"not in {other}"]
        yield from ((f"{one} {tail}", 1.5 + cost + other_cost) for tail in tails)


def extend_condition(site: Site) -> Rewrites:
    if not site.is_condition or isinstance(site.node, ast.Constant) or isinstance(site.parent, ast.UnaryOp):
        return
    for word, operator, level in (("and", ast.And, Level.AND), ("or", ast.Or, Level.OR)):
        if isinstance(getattr(site.parent, "op", None), operator):
            continue  # extending the parent says the same
        old = site.source(level=level)
        for test, cost in _conditions(site, site.node):
            # In front, a test also protects the rest from the error.
            new = f"{test} {word} {old}" if site.clues.raised_errors else f"{old} {word} {test}"
            yield site.becomes(new, cost + isinstance(site.parent, ast.BoolOp))


def other_condition(site: Site) -> Rewrites:
    if site.is_condition and not isinstance(site.node, ast.BoolOp):
        yield from (site.becomes(test, cost) for test, cost in _conditions(site, site.node))


def widen_test(site: Site) -> Rewrites:
    """Make a test for one text accept a second, or tell None from empty."""
    match site.node:
        case ast.Compare(left, [ast.Is()], [ast.Constant(None)]):
            yield site.becomes(f"not {site.source(left, Level.NOT)}")
        case ast.Compare(left, [ast.IsNot()], [ast.Constant(None)]):
            yield site.becomes(site.source(left))
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [ast.Constant(str(value)) as right]):
            head = f"{site.source(left, Level.BIT_OR)} {'in' if isinstance(operator, ast.Eq) else 'not in'}"
            for new, cost in _alternatives(site, value):
                yield site.becomes(f"{head} ({site.source(right)}, {new})", cost)
        case ast.Call(args=[ast.Constant(str(value)) as affix]) if callee(site.node).endswith("swith"):
            for new, cost in _alternatives(site, value):
                yield site.at(affix).becomes(f"({site.source(affix)}, {new})", cost)
        case ast.UnaryOp(ast.Not(), ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() as subject):
            yield site.becomes(f"{site.source(subject)} is None", 0.5)
        case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() if site.is_condition:
            if site.kind != "bool" and not isinstance(site.parent, ast.UnaryOp):
                yield site.becomes(f"{site.source()} is not None", 0.5)


def _alternatives(site: Site, value: str) -> Iterator[tuple[str, float]]:
    options = {value.swapcase(): 0.5, **(site.clues.characters if len(value) == 1 else site.clues.words)}
    for symbol, cost in site.clues.symbols.items():
        options |= {new: cost for new in (symbol + value, value + symbol) if new in site.clues.failing_input}
    return ((site.document.quoted(new), 2 + cost) for new, cost in options.items() if new != value)


def error_class(site: Site) -> Rewrites:
    """Raise the error that the cases want, or catch the one that they met."""
    match site.node:
        case ast.Raise(ast.Call(kind) | (ast.Name() as kind)):
            yield from (site.at(kind).becomes(new) for new in site.clues.expected_errors)
        case ast.Try(handlers=handlers):
            for caught in (site.at(handler.type) for handler in handlers if handler.type):
                names = ", ".join(map(site.source, getattr(caught.node, "elts", [caught.node])))
                for new in site.clues.raised_errors:
                    yield from (caught.becomes(f"({names}, {new})"), caught.becomes(new, 0.5))


def filter_items(site: Site) -> Rewrites:
    """Give a comprehension a condition, or take its conditions away."""
    for clause in getattr(site.node, "generators", ()):
        items = site.at(clause.iter)
        end = items.becomes("_").end
        if clause.ifs:
            yield Rewrite(end, site.document.span(clause.ifs[-1])[1], "", -2.5)
        else:
            yield from (Rewrite(end, end, f" if {test}", c) for test, c in _conditions(items, clause.target))


def guard(site: Site) -> Rewrites:
    """Leave early, before a statement, in a case that the code does not handle."""
    if not site.starts_line or not site.variables:
        return
    is_first = site.parent is site.scope.node and not site.previous
    opens_loop = site.parent is site.loop and not site.previous
    # A guard belongs right after its variable gets a value.
    fresh = {getattr(part, "id", "") for part in ast.walk(site.previous or site.node)} & site.variables.keys()
    exits = list(_exits(site))
    for test, cost in _conditions(site, site.node):
        if not is_first:
            cost += 0.5 if opens_loop or fresh.intersection(re.findall(r"\w+", test)) else 2
        if cost <= 4.5:
            for leave, extra in exits:
                yield site.preceded_by(f"if {test}:", site.document.indent_step + leave, cost=cost + extra)


def _exits(site: Site) -> Iterator[tuple[str, float]]:
    if site.loop:
        yield from (("continue", 0.0), ("break", 0.7))
    for error in site.clues.expected_errors[:2]:
        known = [text for text in site.scope.short_sources(ast.Raise, longest=200) if error in text]
        subject = next(reversed(site.variables))
        message = site.document.requoted(f"f'invalid {subject}: {{{subject}!r}}'")
        yield (known[-1] if known else f"raise {error}({message})"), 0.0
    yield from ((f"return {answer}", 0.3) for answer in fixed_answers(site)[:3])
    yield from ((text, 1.2) for text in site.scope.short_sources(ast.Return, longest=30)[:3])


def only_if(site: Site) -> Rewrites:
    """Make a statement conditional."""
    if site.starts_line and "\n" not in site.source():
        for test, cost in _conditions(site, site.node):
            yield site.becomes(f"if {test}:\n{site.indent}{site.document.indent_step}{site.source()}", cost)


def keyword(site: Site) -> Rewrites:
    """Put one keyword for another, or keep a result that is computed and then thrown away."""
    start = site.document.span(site.node)[0]
    match site.node:
        case ast.Break() | ast.Continue() | ast.Pass() | ast.Return() if site.loop:
            cost = 1.5 if isinstance(site.node, ast.Return) else 0
            yield from (site.becomes(new, cost) for new in ("continue", "break"))
        case ast.Expr(value):
            yield Rewrite(start, start, "return ", 1.5)
            for part in ast.walk(value):
                if isinstance(part, ast.Name) and part.id in site.variables:
                    yield Rewrite(start, start, f"{part.id} = ", 1.5)


def drop_statement(site: Site) -> Rewrites:
    node, document = site.statement, site.document
    if not site.block or not document.has_own_lines(node):
        return
    start, end = document.line_span(node)
    size = min(2.0, 0.3 * site.source().count("\n"))
    if len(site.block) > 1 or site.is_elif:
        yield Rewrite(start, end, "", size)
    if isinstance(node, ast.If) and not site.is_elif:
        for branch in (node.body, node.orelse):  # which is then always taken
            if branch and site.at(branch[0]).starts_line:
                lines = document.text[document.line_span(branch[0])[0] : document.line_span(branch[-1])[1]]
                yield Rewrite(start, end, indent(dedent(lines), site.indent), 0.7)


def move_statement(site: Site) -> Rewrites:
    """Move a statement above the one before it, into that one's block, or out of the end of its own."""
    node, parent, document = site.statement, site.parent, site.document
    if not site.starts_line:
        return
    (start, end), lines, text = document.line_span(node), document.line_source(node), document.text
    if site.previous:
        first = document.line_span(site.previous)[0]
        yield Rewrite(first, end, lines + text[first:start], 0.5)
    if inner := getattr(site.previous, "orelse", None) or getattr(site.previous, "body", None):
        yield Rewrite(start, end, indent(dedent(lines), document.indent(inner[-1])), 0.5)
    if isinstance(parent, ast.If | ast.For | ast.While) and site.previous and site.block[-1] is node:
        last = document.line_span(parent)[1]
        yield Rewrite(start, last, text[end:last] + indent(dedent(lines), document.indent(parent)))


def add_statement(site: Site) -> Rewrites:
    """Add a missing step before the statement or, at the end of a block, after it."""
    if not site.starts_line:
        return
    steps, is_outermost = list(_steps(site)), site.parent is site.scope.node
    # A step is most often forgotten at the end of a block, and a clean-up at the start of a function.
    extra = 0 if is_outermost and not site.previous else 0.7
    yield from (site.preceded_by(step, cost=cost + extra) for step, cost in steps)
    if site.block[-1] is not site.node or isinstance(site.node, _JUMPS):
        return
    if is_outermost:
        used = {getattr(part, "id", "") for part in ast.walk(site.node)} & site.scope.bindings.keys()
        steps += [(f"return {name}", 0) for name in sorted(used)]
        steps += [(f"return {answer}", -1) for answer in fixed_answers(site)]
    yield from (site.followed_by(step, cost=cost) for step, cost in steps)


def _steps(site: Site) -> Iterator[tuple[str, float]]:
    variables = list(site.variables.items())[:8]
    for name, kind in variables:
        yield from ((step.format(name), cost) for step, cost in _UPDATES.get(kind, {}).items())
    for (name, kind), (other, other_kind) in permutations(variables, 2):
        if kind in (other_kind, None):
            yield f"{name} = {other}", 1
    for known in site.scope.short_sources(ast.Assign, ast.AugAssign, ast.Expr):
        if known != site.source():
            yield known, 1
