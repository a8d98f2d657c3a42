"""Doubts about the numbers and texts that a patch brings in."""

import ast
import math
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from metafix.checks.candidate import Doubt
from metafix.checks.doubts.study import Change, Study, brief, question, quoted, words
from metafix.checks.guards.patch import COMMON_WORDS, Kind, callee, gist, kind, leaves, squashed
from metafix.source.definitions import is_python
from metafix.source.syntax import unparse
from metafix.text import clip

# Where a new constant may have come from, other than the need to fit a test.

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


# Doubt: a number that nothing accounts for. Each is put to a test that suits its part in the code.

LAST_POSITION = 5  # up to here an index, a width or a count of digits needs no defence
_TIDYING = frozenset(
    {"strip", "lstrip", "rstrip", "replace", "lower", "upper", "casefold", "str", "sorted", "list"}
)
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def unexplained_number(study: Study, change: Change, node: ast.expr, value: float) -> Iterator[Doubt]:
    if value in (0, 1, 2) or is_stated(study, value) or is_well_known(change, node, value):
        return
    test, parent = condition_around(change, node), change.new.parents[node]
    sign = getattr(parent, "op", None)
    # A power of ten is natural as a factor, and as a bound or a term is merely the first to come to mind.
    is_round_guess = (
        value in (10, 100, 1000) if test else isinstance(sign, ast.Add | ast.Sub) and 1e-6 < value < 0.5
    )
    if isinstance(sign, ast.Mod) and value in {*UNITS, 4, 10, 100}:
        return
    if isinstance(test, ast.Compare) and not any(isinstance(each, _ORDERINGS) for each in test.ops):
        counts_parts = any(callee(n) == "len" and not _of_parameter(change, n) for n in ast.walk(test))
        if value != 12 and not ((counts_parts or is_common(value)) and _generalises(study)):
            yield singled_out(change, test, value)
    elif is_round_guess or not is_common(value):
        yield from _moved(study, change, node, value)


def _moved(study: Study, change: Change, node: ast.expr, value: float) -> Iterator[Doubt]:
    """Tries the numbers beside it. One case can pin a number that was there, but not justify a new one."""
    step = 1 if isinstance(value, int) else abs(value) / 10
    has = f"{change.place(node)} has {value!r} in {quoted(change.new.parents[node])}"
    replaces = [
        n.value for n in change.removed if isinstance(n, ast.Constant) and isinstance(n.value, int | float)
    ]
    witnesses: set[str] = set()
    for other in (round(value + step, 12), round(value - step, 12)):
        is_text = isinstance(getattr(node, "value", None), str)
        variant = study.variant(change, node, repr(str(other) if is_text else other))
        if (failing := study.failing_with(variant)) is None or not variant:
            return
        if not failing:
            if pairs := study.differences(variant):
                study.alternatives.append(variant)
                text = f"{has}, and {other!r} passes too; they differ on {brief(pairs[0][0])}."
                yield Doubt("arbitrary", text, question(*pairs[0]))
            elif replaces or condition_around(change, node):
                yield Doubt("arbitrary", f"{has}, and {other!r} passes too.")
            return
        witnesses |= failing
    answers = {gist(example.expected) for example in study.patch.examples if example.name in witnesses}
    # A rate or a price has few digits, and a fitted one has as many as it takes.
    is_slip = replaces and (isinstance(value, int) or float(f"{value:.2g}") == value)
    # Nobody types 1000 or 3600 by accident for the number beside it.
    if any(old > 99 and abs(old - value) < old / 100 and old == float(f"{old:.2g}") for old in replaces):
        yield Doubt("arbitrary", f"{has}, where the round number beside it was surely meant.", study.question)
    elif (len(answers) or len(witnesses)) < 2 and not is_slip and not _is_position(change, node, value):
        yield Doubt(
            "arbitrary", f"{has}, and nothing but {min(witnesses)} speaks for that number.", study.question
        )


def _is_position(change: Change, node: ast.AST, value: float) -> bool:
    parent = next(each for each in change.new.ancestors(node) if not isinstance(each, ast.UnaryOp))
    return value in range(LAST_POSITION + 1) and isinstance(
        parent, ast.Subscript | ast.Slice | ast.Call | ast.keyword
    )


def _generalises(study: Study) -> bool:
    """Whether inputs near the fixed cases are changed too, if there are any."""
    return bool(study.near_failures) or all(call.case not in study.patch.fixed for call, _, _ in study.pairs)


def _of_parameter(change: Change, call: ast.AST) -> bool:
    """As it was given, or only tidied up."""
    function, [measured, *_] = change.new.function(call), getattr(call, "args", None) or [None]
    names = [each.arg for each in function.args.args] if function else []
    for node in ast.walk(function) if function else ():
        if isinstance(node, ast.Assign) and callee(node.value) in _TIDYING:
            names += map(unparse, node.targets)
    return getattr(measured, "id", None) in names


# Doubt: a text that is borrowed from a case.
#
# A word may name a kind of input. A serial number, a proper name or a scrap of a word is one input's own.

_RUN = re.compile(r"[^\W\d_]+|\d+")


def borrowed_text(study: Study, change: Change, node: ast.expr, value: str) -> Iterator[Doubt]:
    test, place = condition_around(change, node), change.place(node)
    if value.casefold() in study.prose.casefold() and len(value) > 2:
        return
    if test and (_is_scrap(study, value) or _is_identity(study, change, value)):
        yield singled_out(change, test, value)
    if value.casefold() in change.old.text.casefold():
        return
    given = repr([example.inputs for example in study.examples]).casefold()
    if value.isalpha() and not any(map(str.isascii, value)) and set(given) >= _foreign_letters(change):
        yield Doubt("arbitrary", f"{place} provides for {value!r}, and for no letter that the tests lack.")
    elif not is_key(change, node) and (handed_on := _pieces(value) - _pieces(change.old.text)):
        # What a case hands on from its input to its answer is data, and no keyword.
        handed_on -= {*COMMON_WORDS, *study.test_words, *_pieces(study.prose)} if test else set()
        for example in study.examples if max(map(len, handed_on), default=0) > 1 else ():
            if handed_on <= _pieces(example.inputs) & _pieces(example.expected):
                yield Doubt("arbitrary", f"{place} spells out {value!r:.60}, which {example.name} passes in.")
                return


def _is_identity(study: Study, change: Change, value: str) -> bool:
    holders = {repr(e.inputs) for e in study.examples if value.casefold() in repr(e.inputs).casefold()}
    given = [each.call.source for each in study.recorded] + [
        t for o in study.targets for t in (*o.inputs, o.actual)
    ]
    is_serial = re.search(r"[1-9]\d|\d[1-9]|\w@\w", value) and not re.fullmatch(r"\d\d", value)
    is_whole = any(gist(value) in map(gist, leaves(example.inputs)) for example in study.examples)
    is_vocabulary = set(words(value)) <= {*COMMON_WORDS, *study.test_words, *words(change.old.text)}
    is_name = is_whole and not is_vocabulary and (value.istitle() or kind(value) is Kind.DATA)
    is_own = is_name or (is_serial and any(value in text for text in given))
    return bool(is_own) and kind(value) > Kind.TRIVIAL and len(holders) < 2


def _is_scrap(study: Study, value: str) -> bool:
    """It begins or ends inside a word or a number, and the cases have only one that it fits."""
    if len(value) < 2 or not _RUN.search(value.strip("0")) or value.casefold() in COMMON_WORDS:
        return False
    given = "\n".join(str(leaf) for example in study.patch.examples for leaf in leaves(example.inputs))
    got = "\n".join(outcome.actual for outcome in study.targets)
    around = re.compile(f"{_same_run(value[0])}{re.escape(value.casefold())}{_same_run(value[-1])}")
    found = around.findall(given.casefold()) or around.findall(got.casefold())
    return len(set(found)) == 1 and found[0] != value.casefold()


def _same_run(end: str) -> str:
    return "[0-9]*" if end.isdigit() else "[a-z]*" * end.isalpha()


def _pieces(value: Any) -> set[str]:
    return set(map(squashed, words(re.sub(r"\\+[a-zA-Z]", " ", str(value)))))


def _foreign_letters(change: Change) -> set[str]:
    texts = (str(node.value).casefold() for node in change.added if isinstance(node, ast.Constant))
    return {letter for text in texts for letter in text if letter.isalpha() and not letter.isascii()}
