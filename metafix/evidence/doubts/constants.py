"""Where a new constant may have come from, other than the need to fit a test."""

import ast
import math
import re
from http import HTTPStatus

from metafix.evidence.doubts.change import Change
from metafix.evidence.doubts.study import Study, words
from metafix.evidence.guards.code import callee
from metafix.evidence.guards.content import gist, leaves

COLLECTIONS = ast.List | ast.Tuple | ast.Set | ast.Dict
# Of clocks, calendars, angles, temperatures, lengths, weights and bytes.
UNITS = frozenset(
    {7, 12, 24, 28, 29, 30, 31, 59, 60, 90, 180, 255, 360, 365, 366, 400, 1440, 3600, 86400, 604800}
    | {0.5, 1.8, 273.15, 459.67, 2.54, 25.4, 0.3048, 1.609344, 0.45359237}
)
_NUMERALS = ("three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SEARCHES = frozenset({"startswith", "endswith", "replace", "find", "count", "removeprefix", "removesuffix"})


def is_common(number: float) -> bool:
    powers = (math.log(abs(number), base) for base in (10, 2)) if 0 < abs(number) < math.inf else ()
    return number in UNITS or (
        (number < 1 or 8 < number < 1e6) and any(math.isclose(p, round(p)) for p in powers)
    )


def is_status(number: float, test: ast.expr) -> bool:
    return number in set(HTTPStatus) and bool(re.search("status|code", ast.unparse(test), re.IGNORECASE))


def is_stated(study: Study, number: float) -> bool:
    """As it is, as a percentage, or as the bound beside it."""
    figures = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d)[,_](?=\d{3})", "", study.prose))
    stated = {*map(float, figures), *(n for n, word in enumerate(_NUMERALS, 3) if word in words(study.prose))}
    forms = (form for each in stated for form in (each, each / 100, 1 + each / 100, 1 - each / 100))
    return abs(number) < 1e300 and (
        any(math.isclose(abs(number), form) for form in forms) or (number > 9 and number - 1 in stated)
    )


def is_message(change: Change, node: ast.AST) -> bool:
    parent = change.new.parents[node]
    return isinstance(parent, ast.Expr) or any(isinstance(a, ast.Raise) for a in change.new.ancestors(node))


def condition_around(change: Change, node: ast.AST) -> ast.expr | None:
    """The comparison or search in which the constant is sought."""
    for parent in change.new.ancestors(node):
        if isinstance(parent, ast.Compare) or (isinstance(parent, ast.Call) and callee(parent) in _SEARCHES):
            return parent
        if not isinstance(parent, ast.UnaryOp | ast.BinOp | COLLECTIONS):
            break
    return None


def is_in_table(study: Study, change: Change, node: ast.AST) -> bool:
    """One more entry of a table that the original has, or one of a list that goes beyond the cases."""
    table = next((each for each in change.new.ancestors(node) if isinstance(each, COLLECTIONS)), None)
    if not table or isinstance(change.new.parents[table], ast.Return):
        return False
    entries = [each for each in ast.iter_child_nodes(table) if isinstance(each, ast.expr)]
    if not condition_around(change, node) and any(each not in change.added for each in entries):
        return True
    tested = {gist(leaf) for e in study.examples for leaf in leaves((e.inputs, e.expected))}
    untested = [each for each in entries if isinstance(each, ast.Constant) and gist(each.value) not in tested]
    return len(entries) > 2 and 2 * len(untested) >= len(entries)
