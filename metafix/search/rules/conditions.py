"""Rules that test for something that the code does not yet test for."""

import ast
import re
from collections.abc import Iterator
from itertools import combinations, pairwise

from metafix.search.brackets import Level, bracketed
from metafix.search.rule import Rewrite, Rewrites
from metafix.search.rules.calls import callee
from metafix.search.rules.values import NEUTRAL, exchanged, fixed_answers, literal
from metafix.search.scope import CONTAINERS, Kind
from metafix.search.site import Site

MOST_SUBJECTS = 6
# By the kinds of value that they apply to: a test, its opposite, and their cost.
_TESTS: dict[tuple[Kind, ...], list[tuple[str, str, float]]] = {
    CONTAINERS: [("not {}", "{}", 0), ("len({}) == 1", "len({}) != 1", 2), ("len({}) < 2", "len({}) > 1", 2)],
    ("bool", "other"): [("not {}", "{}", 0)],
    ("other",): [("{} is None", "{} is not None", 0)],
    ("number",): [
        ("{} == 0", "{} != 0", 0.5),
        ("{} < 0", "{} >= 0", 0.5),
        ("{} <= 0", "{} > 0", 0.7),
        ("{} == 1", "{} != 1", 1.5),
        ("{} < 2", "{} > 1", 1.2),
        ("{} % 2 == 0", "{} % 2 == 1", 1.5),
    ],
    ("text",): [
        ("not {}.strip()", "{}.strip()", 1.5),
        *((f"not {{}}.is{name}()", f"{{}}.is{name}()", 2) for name in ("digit", "alpha", "upper", "lower")),
    ],
}
_ERRORS = ("ValueError", "TypeError", "KeyError", "IndexError", "AttributeError")
_ALWAYS_FAULTS = ("NameError", "UnboundLocalError")


def tests(site: Site, focus: ast.AST) -> Iterator[tuple[str, float]]:
    """Conditions that make sense at the site, cheapest when they are about what `focus` reads."""
    subjects = _subjects(site, focus)
    for subject, kind, cost in subjects:
        for test, opposite, extra in _tests_of(site, kind):
            yield test.replace("{}", subject), cost + extra
            yield opposite.replace("{}", subject), cost + extra
    for at, (one, kind, cost) in enumerate(subjects):
        for other_at, (other, other_kind, other_cost) in enumerate(subjects):
            both = 1.5 + cost + other_cost
            if at < other_at and kind == other_kind:
                operators = ("==", "!=", "<", ">", "<=", ">=") if kind == "number" else ("==", "!=")
                yield from ((f"{one} {operator} {other}", both) for operator in operators)
            if at != other_at and other_kind in CONTAINERS and kind in ("number", "text", None):
                if other_kind != "text" or kind != "number":
                    yield from ((f"{one} {operator} {other}", both) for operator in ("in", "not in"))
                if kind == "number":
                    yield from ((f"{one} {operator} len({other})", both) for operator in ("<", ">="))
    for node in site.scope.nodes[:400]:
        if isinstance(node, ast.Compare) and node is not focus and len(known := site.source(node)) <= 40:
            yield known, 2.5


def _subjects(site: Site, focus: ast.AST) -> list[tuple[str, Kind, float]]:
    read = [node for node in ast.walk(focus) if isinstance(node, ast.Name | ast.Subscript | ast.Attribute)]
    near = {getattr(node, "id", "") for node in read}
    subjects = [(name, kind, 0.0 if name in near else 0.8) for name, kind in site.variables.items()]
    for text, node in site.scope.expressions.items():
        if node in read:
            subjects.append((text, site.scope.kind(node), 0.5))
    return sorted(subjects, key=lambda subject: subject[2])[:MOST_SUBJECTS]


def _tests_of(site: Site, kind: Kind) -> Iterator[tuple[str, str, float]]:
    for kinds, found in _TESTS.items():
        if kind is None or kind in kinds:
            doubt = kind is None and "other" not in kinds
            yield from ((test, opposite, cost + doubt) for test, opposite, cost in found)
    if kind == "number":
        for number in [number for number in site.clues.goal_numbers if number not in (0, 1)][:4]:
            for test, opposite in ((">", "<="), (">=", "<"), ("==", "!=")):
                yield f"{{}} {test} {number}", f"{{}} {opposite} {number}", 2.5
            yield f"{{}} % {number} == 0", f"{{}} % {number} != 0", 2.5
        for low, high in pairwise(site.clues.goal_numbers[:5]):
            if low < high:
                yield f"{low} <= {{}} <= {high}", f"not {low} <= {{}} <= {high}", 1.5
    elif kind == "text":
        for symbol, cost in list(site.clues.symbols.items())[:3]:
            quoted = site.document.quoted(symbol)
            yield f"{{}} == {quoted}", f"{{}} != {quoted}", 2 + cost
            yield f"{quoted} in {{}}", f"{quoted} not in {{}}", 2.5 + cost
            for method in ("startswith", "endswith"):
                yield f"{{}}.{method}({quoted})", f"not {{}}.{method}({quoted})", 2.5 + cost


def extend_condition(site: Site) -> Rewrites:
    if not site.is_condition or isinstance(site.node, ast.Constant) or isinstance(site.parent, ast.UnaryOp):
        return
    joined = type(getattr(site.parent, "op", None))
    has_crashed = bool(site.clues.raised_errors)
    for word, operator, level in (("and", ast.And, Level.AND), ("or", ast.Or, Level.OR)):
        if joined is not operator:  # or extending the parent says the same
            old = site.source(level=level)
            for test, cost in tests(site, site.node):
                cost += isinstance(site.parent, ast.BoolOp)
                # In front, a test also protects the rest.
                yield site.becomes(f"{test} {word} {old}" if has_crashed else f"{old} {word} {test}", cost)


def vary_condition(site: Site) -> Rewrites:
    """A condition with the same comparison made again, of another variable or with another value."""
    node = site.node
    if not site.is_condition or not isinstance(node, ast.Compare | ast.Call) or len(site.source()) > 60:
        return
    start, end = site.document.span(node)
    text, old = site.document.text, site.source()
    variants = []
    for part in ast.walk(node):
        others: list[str] = []
        if isinstance(part, ast.Name) and part.id in site.variables:
            others = site.variables_of(site.scope.kind(part))[:6]
        elif isinstance(value := literal(part), int) and not isinstance(value, bool):
            others = [str(new) for new in (value + 1, value - 1, *site.clues.goal_numbers[:4])]
        first, last = site.document.span(part) if others else (0, 0)
        variants += [text[start:first] + new + text[last:end] for new in others]
    names = {name: None for name in re.findall(r"\w+", old) if name in site.variables}
    variants += [exchanged(old, one, other) for one, other in combinations(names, 2)]
    # A chain of like tests that lacks one is a common slip.
    joined = type(getattr(site.parent, "op", None)).__name__.lower()
    is_bracketed = text[start - 1] + text[end : end + 1] == "()"
    for variant in filter(old.__ne__, variants):
        for word in ("and", "or"):
            if word == joined and is_bracketed:
                yield Rewrite(end + 1, end + 1, f" {word} ({variant})")
            else:
                yield site.becomes(f"{old} {word} {variant}", 2 * (word != joined))


def widen_test(site: Site) -> Rewrites:
    """A test for one value that should accept a second, or one that confuses None with empty."""
    quoted = site.document.quoted
    match site.node:
        case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [ast.Constant(None)]):
            yield site.becomes("not " * isinstance(operator, ast.Is) + site.source(left, Level.NOT))
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [ast.Constant(str(value)) as right]):
            head = f"{site.source(left, Level.BIT_OR)} {'in' if isinstance(operator, ast.Eq) else 'not in'}"
            for new, cost in _alternatives(site, value):
                yield site.becomes(f"{head} ({site.source(right)}, {quoted(new)})", 2 + cost)
        case ast.Call(args=[ast.Constant(str(value)) as affix]) if callee(site.node).endswith("swith"):
            for new, cost in _alternatives(site, value):
                yield site.at(affix).becomes(f"({site.source(affix)}, {quoted(new)})", 2 + cost)
        case ast.Call(ast.Name("isinstance"), [subject, kinds]):
            names = [site.source(part) for part in getattr(kinds, "elts", [kinds])]
            for new in ("int", "float", "str", "bytes", "list", "tuple"):
                yield site.at(kinds).becomes(f"({', '.join(names)}, {new})", 2)
            if names == ["int"]:  # a bool is an int too
                yield site.becomes(f"type({site.source(subject)}) is int", 2)
        case ast.UnaryOp(ast.Not(), ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() as subject):
            yield site.becomes(f"{site.source(subject)} is None", 0.5)
        case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() if site.is_condition:
            if site.kind != "bool" and not isinstance(site.parent, ast.UnaryOp):
                yield site.becomes(f"{site.source()} is not None", 0.5)
        case ast.BoolOp(ast.Or(), [ast.Name() | ast.Attribute() as subject, other]) if not site.is_condition:
            name = site.source(subject)
            yield site.becomes(f"{site.source(other, Level.OR)} if {name} is None else {name}", 1.5)


def _alternatives(site: Site, value: str) -> Iterator[tuple[str, float]]:
    words = site.clues.characters if len(value) == 1 else site.clues.words
    options = {value.swapcase(): 0.5, **words}
    for symbol, cost in site.clues.symbols.items():
        options |= {new: cost for new in (symbol + value, value + symbol) if new in site.clues.failing_input}
    return ((new, cost) for new, cost in options.items() if new != value)


def other_condition(site: Site) -> Rewrites:
    if site.is_condition and not isinstance(site.node, ast.BoolOp):
        yield from (site.becomes(test, cost) for test, cost in tests(site, site.node))


def filter_items(site: Site) -> Rewrites:
    for clause in getattr(site.node, "generators", ()):
        end = site.at(clause.iter).becomes("_").end
        if clause.ifs:
            yield Rewrite(end, site.document.span(clause.ifs[-1])[1], "", -2.5)
        else:
            inside = site.at(clause.iter)
            yield from (Rewrite(end, end, f" if {test}", cost) for test, cost in tests(inside, clause.target))


def guard(site: Site) -> Rewrites:
    """Leave early, before a statement, in a case that the code does not handle."""
    node = site.node
    if not isinstance(node, ast.stmt) or not site.starts_line or not site.variables:
        return
    is_first = node is next((n for n in site.scope.nodes[1:] if isinstance(n, ast.stmt)), None)
    opens_loop = site.loop is not None and site.loop.body[0] is node
    # A guard belongs right after its variable gets a value.
    fresh = {getattr(part, "id", "") for part in ast.walk(site.previous or node)}.intersection(site.variables)
    exits = list(_exits(site))
    for test, cost in tests(site, node):
        is_timely = is_first or opens_loop or not fresh.isdisjoint(re.findall(r"\w+", test))
        cost += (0 if is_first else 0.5) if is_timely else 2
        for leave, extra in exits if cost <= 4.5 else ():
            yield site.preceded_by(f"if {test}:", site.document.indent_step + leave, cost=cost + extra)


def _exits(site: Site) -> Iterator[tuple[str, float]]:
    if site.loop:
        yield from (("continue", 0.0), ("break", 0.7))
    for error in site.clues.expected_errors[:2]:
        known = [text for text in site.scope.exits if text.startswith(f"raise {error}")]
        subject = next(reversed(site.variables))
        message = site.document.requoted(f"f'invalid {subject}: {{{subject}!r}}'")
        yield (known[-1] if known else f"raise {error}({message})"), 0.0
    yield from ((f"return {answer}", 0.3) for answer in fixed_answers(site)[:3])
    known = [text for text in site.scope.exits if text.startswith("return") and len(text) <= 30]
    yield from ((text, 1.2) for text in known[:3])
    yield from ((f"return {name}", 2.0) for name in list(site.variables)[-2:])


def only_if(site: Site) -> Rewrites:
    """Make a statement conditional."""
    if site.starts_line and site.variables and "\n" not in site.source():
        for test, cost in tests(site, site.node):
            yield site.becomes(f"if {test}:\n{site.indent}{site.document.indent_step}{site.source()}", cost)


def unless_empty(site: Site) -> Rewrites:
    """`value if x else 0`, for a value that cannot be computed from nothing."""
    node = site.node
    if site.is_value and isinstance(site.parent, ast.Return | ast.Assign) and site.clues.raised_errors:
        names = dict.fromkeys(
            n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n.id in site.variables
        )
        for name in names:
            for value in (*NEUTRAL.get(site.kind, ()), None):
                new = f"{bracketed(site.source(), Level.OR)} if {name} else {site.document.quoted(value)}"
                yield site.becomes(new)


def error_class(site: Site) -> Rewrites:
    match site.node:
        case ast.Raise(ast.Call(kind) | (ast.Name() as kind)):
            yield from (site.at(kind).becomes(new) for new in site.clues.expected_errors)
            yield from (site.at(kind).becomes(new, 2.5) for new in _ERRORS)
        case ast.Try(handlers=handlers):
            for caught in filter(None, (handler.type for handler in handlers)):
                names = ", ".join(site.source(part) for part in getattr(caught, "elts", [caught]))
                for new in site.clues.raised_errors:
                    yield site.at(caught).becomes(f"({names}, {new})")
                    yield site.at(caught).becomes(new, 0.5)


def catch(site: Site) -> Rewrites:
    """Handle the error that a failing case ends in."""
    if not site.starts_line or "\n" in site.source() or not site.variables:
        return
    outer, inner = f"\n{site.indent}", f"\n{site.indent}{site.document.indent_step}"
    for error in [name for name in site.clues.raised_errors[:2] if name not in _ALWAYS_FAULTS]:
        for leave, cost in _exits(site):
            leave += " from None" * leave.startswith("raise")
            yield site.becomes(f"try:{inner}{site.source()}{outer}except {error}:{inner}{leave}", cost)
