"""Where a new constant may have come from, other than the need to fit a test."""

import ast
import math
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.change import Change, quoted
from metafix.evidence.doubts.study import Study, words
from metafix.evidence.guards.code import callee
from metafix.evidence.guards.content import gist, leaves
from metafix.source.definitions import is_python
from metafix.source.syntax import unparse
from metafix.text import clip

COLLECTIONS = ast.List | ast.Tuple | ast.Set | ast.Dict
# Of clocks, calendars, angles, temperatures, lengths, weights and bytes.
UNITS = frozenset(
    {7, 12, 24, 28, 29, 30, 31, 59, 60, 90, 180, 255, 360, 365, 366, 400, 1440, 3600, 86400, 604800}
    | {0.5, 1.8, 273.15, 459.67, 2.54, 25.4, 0.3048, 1.609344, 0.45359237}
)
_BY_SUBJECT: dict[str, Container[float]] = {
    "status|code": frozenset(HTTPStatus),
    "week": range(8),
    "quarter": (3, 4),
    "percent|pct": (100,),
    "year": (4, 100, 400, 1900, 1970, 2000),
    "port": (80, 443, 65535),
    "ordinal|suffix": (3, 11, 12, 13),
    r"\bord\(|\bchr\(|letter": (26, 65, 97),
    "bit|byte|hex": (3, 4, 6, 8),
    "celsius|fahrenheit": (5, 9, 32),
}
_NUMERALS = ("three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SEARCHES = frozenset(
    {"startswith", "endswith", "replace", "find", "count", "removeprefix", "removesuffix", "sub", "search"}
)


def number(change: Change, node: ast.Constant) -> float | None:
    """Also one that is written as text for the sake of exactness."""
    if isinstance(node.value, str) and callee(change.new.parents[node]) in ("Decimal", "Fraction"):
        return float(node.value) if re.fullmatch(r"\d+(\.\d+)?", node.value) else None
    return node.value if isinstance(node.value, int | float) else None


def is_choice(study: Study, change: Change, node: ast.AST) -> bool:
    """As opposed to a message, or an entry that a table calls for."""
    if not is_python(change.old.text) and unparse(node) in change.old.text:
        return False  # it only seems new, because the original had no tree
    return not _is_message(change, node) and not _is_in_table(study, change, node)


def spelled(study: Study, change: Change) -> Iterator[Any]:
    """The literals that the patch chooses."""
    for node in change.added:
        if isinstance(node, ast.Constant | ast.UnaryOp | COLLECTIONS) and is_choice(study, change, node):
            with suppress(ValueError, TypeError):
                yield ast.literal_eval(node)


def is_key(change: Change, node: ast.AST) -> bool:
    """By which a field is read or stored."""
    match change.new.parents[node]:
        case ast.Subscript(_, key) | ast.Call(ast.Attribute(_, "get" | "pop" | "setdefault"), [key, *_]):
            return node is key
        case ast.Dict(keys):
            return node in keys
    return False


def is_common(number: float) -> bool:
    powers = (math.log(abs(number), base) for base in (10, 2)) if 0 < abs(number) < math.inf else ()
    return number in UNITS or (
        (number < 1 or 8 < number < 1e6) and any(math.isclose(p, round(p)) for p in powers)
    )


def is_well_known(change: Change, node: ast.AST, number: float) -> bool:
    """To anyone who knows the subject that the code around it names."""
    around = change.new.function(node) or next(
        n for n in change.new.ancestors(node) if isinstance(n, ast.stmt)
    )
    text = unparse(around).casefold()
    return any(number in numbers and re.search(subject, text) for subject, numbers in _BY_SUBJECT.items())


def is_stated(study: Study, number: float) -> bool:
    """As it is, as a percentage, or as the bound beside it."""
    figures = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d)[,_](?=\d{3})", "", study.prose))
    stated = {*map(float, figures), *(n for n, word in enumerate(_NUMERALS, 3) if word in words(study.prose))}
    forms = (form for each in stated for form in (each, each / 100, 1 + each / 100, 1 - each / 100))
    return abs(number) < 1e300 and (
        any(math.isclose(abs(number), form) for form in forms) or (number > 9 and number - 1 in stated)
    )


def _is_message(change: Change, node: ast.AST) -> bool:
    parent = change.new.parents[node]
    return isinstance(parent, ast.Expr) or any(isinstance(a, ast.Raise) for a in change.new.ancestors(node))


def condition_around(change: Change, node: ast.AST) -> ast.expr | None:
    """The comparison or search in which the constant is sought."""
    for parent in change.new.ancestors(node):
        if isinstance(parent, ast.Compare):
            return parent
        if isinstance(parent, ast.Call) and callee(parent) in _SEARCHES and node not in parent.args[1:]:
            return parent
        if not isinstance(parent, ast.UnaryOp | ast.BinOp | COLLECTIONS):
            break
    return None


def _is_in_table(study: Study, change: Change, node: ast.AST) -> bool:
    """One more entry of a table that the original has, or one of a list that goes beyond the cases."""
    table = next((each for each in change.new.ancestors(node) if isinstance(each, COLLECTIONS)), None)
    if not table or isinstance(change.new.parents[table], ast.Return):
        return False
    entries = table.keys if isinstance(table, ast.Dict) else table.elts
    gained, lost = (
        sum(isinstance(n, ast.Constant) for n in nodes) for nodes in (change.added, change.removed)
    )
    rows = (each for each in change.new.ancestors(node) if isinstance(each, COLLECTIONS))
    is_old = any(
        isinstance(n, ast.expr) and n not in change.added for row in rows for n in ast.iter_child_nodes(row)
    )
    if gained > lost and is_old and not condition_around(change, node):
        return True
    tested = {gist(leaf) for e in study.examples for leaf in leaves((e.inputs, e.expected))}
    untested = [each for each in entries if isinstance(each, ast.Constant) and gist(each.value) not in tested]
    return len(entries) > 2 and 2 * len(untested) >= len(entries)


def singled_out(change: Change, test: ast.expr, value: Any) -> Doubt:
    text = f"tests {quoted(test)}, and nothing but a test's own input speaks for {clip(repr(value), 60)}."
    return Doubt("arbitrary", f"{change.place(test)} {text}")
