"""Doubt: another patch, about as likely, passes too and does something else."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from metafix.evidence.behaviour import Pair
from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.study import Study, brief, question
from metafix.source.syntax import unparse
from metafix.source.workspace import Patch

MOST_VARIANTS = 4
_BOUNDARIES = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}


def rival(differences: Sequence[Pair]) -> Iterator[Doubt]:
    """One doubt for them all, about the input that tells the most of them from the patch."""
    if not differences:
        return
    plain = [pair for pair in differences if pair[1].returned and pair[2].returned] or differences
    [(call, _)] = Counter(pair[0] for pair in plain).most_common(1)
    pairs = [pair for pair in differences if pair[0] == call]
    _, ours, theirs = pairs[0]
    text = f"For {brief(call)} it gives {brief(ours)}, and another patch that passes gives {brief(theirs)}."
    yield Doubt("rival", text, question(call, ours, *(pair[2] for pair in pairs)))


def variants(study: Study) -> Iterator[Patch]:
    """The patch with one of its own choices made otherwise, where that passes too."""
    made = (
        study.variant(change, node, unparse(other))
        for change in study.changes
        for node in change.added
        if isinstance(node, ast.expr)
        for other in _otherwise(node, change.removed)
    )
    for variant in islice(filter(None, made), MOST_VARIANTS):
        if study.differences(variant) and study.failing_with(variant) == set():
            study.alternatives.append(variant)
            yield variant


def _otherwise(node: ast.expr, removed: Sequence[ast.AST]) -> Iterator[ast.expr]:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            yield from (ast.Constant(number + 1), ast.Constant(number - 1))
        case ast.Compare(left, [sign], [right]) if type(sign) in _BOUNDARIES:
            if not any(isinstance(old, ast.Compare) and type(old.ops[0]) is type(sign) for old in removed):
                yield ast.Compare(left, [_BOUNDARIES[type(sign)]()], [right])
