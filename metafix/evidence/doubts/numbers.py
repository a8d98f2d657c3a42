"""Doubt: a number that nothing accounts for. Each is put to a test that suits its part in the code."""

import ast
from collections.abc import Iterator

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts import constants
from metafix.evidence.doubts.change import Change, quoted
from metafix.evidence.doubts.study import Study, brief, question
from metafix.evidence.guards.code import callee
from metafix.evidence.guards.content import gist
from metafix.source.syntax import unparse

LAST_POSITION = 5  # up to here an index, a width or a count of digits needs no defence
_TIDYING = frozenset(
    {"strip", "lstrip", "rstrip", "replace", "lower", "upper", "casefold", "str", "sorted", "list"}
)
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def unexplained_number(study: Study, change: Change, node: ast.expr, value: float) -> Iterator[Doubt]:
    if (
        value in (0, 1, 2)
        or constants.is_stated(study, value)
        or constants.is_well_known(change, node, value)
    ):
        return
    test, parent = constants.condition_around(change, node), change.new.parents[node]
    sign = getattr(parent, "op", None)
    # A power of ten is natural as a factor, and as a bound or a term is merely the first to come to mind.
    is_round_guess = (
        value in (10, 100, 1000) if test else isinstance(sign, ast.Add | ast.Sub) and 1e-6 < value < 0.5
    )
    if isinstance(sign, ast.Mod) and value in {*constants.UNITS, 4, 10, 100}:
        return
    if isinstance(test, ast.Compare) and not any(isinstance(each, _ORDERINGS) for each in test.ops):
        counts_parts = any(callee(n) == "len" and not _of_parameter(change, n) for n in ast.walk(test))
        if value != 12 and not ((counts_parts or constants.is_common(value)) and _generalises(study)):
            yield constants.singled_out(change, test, value)
    elif is_round_guess or not constants.is_common(value):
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
            elif replaces or constants.condition_around(change, node):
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
