"""Doubt: a constant or a branch that is there only because it fits.

A new constant needs a source: the task, the original, common knowledge, or more than one case.
"""

import ast
import re
from collections.abc import Iterator

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts import constants
from metafix.evidence.doubts.blindness import blindness
from metafix.evidence.doubts.change import Change
from metafix.evidence.doubts.numbers import unexplained_number
from metafix.evidence.doubts.study import Study
from metafix.evidence.doubts.texts import borrowed_text
from metafix.evidence.guards.content import Kind, gist, kind, leaves
from metafix.evidence.guards.examples import Example, decoded
from metafix.text import clip

FEWEST_NEIGHBOURS = 8


def arbitrary(study: Study) -> Iterator[Doubt]:
    for change in study.changes:
        for node in _new_constants(study, change):
            if (number := constants.number(change, node)) is not None:
                yield from unexplained_number(study, change, node, number)
            elif isinstance(node.value, str):
                yield from borrowed_text(study, change, node, node.value)
    for example in study.examples:
        yield from _one_answer(study, example)
    yield from _island(study)
    yield from blindness(study)


def _new_constants(study: Study, change: Change) -> Iterator[ast.Constant]:
    old = (node for found in change.touched(change.old) for node in ast.walk(found.node))
    known = {node.value for node in old if isinstance(node, ast.Constant)}
    for node in change.added:
        if (
            isinstance(node, ast.Constant)
            and node.value not in known
            and constants.is_choice(study, change, node)
        ):
            yield node


def _one_answer(study: Study, example: Example) -> Iterator[Doubt]:
    """The answer to a case, where inputs near that case get no answer of their own."""
    answer = example.expected
    spelled = {gist(value) for change in study.changes for value in constants.spelled(study, change)}
    is_figure = isinstance(answer, int | float)
    is_known = is_figure and (answer in {*constants.UNITS, 10, 100} or constants.is_stated(study, answer))
    if kind(answer) < Kind.NUMBER or gist(answer) not in spelled or is_known or str(answer) in study.prose:
        return
    if any(
        gist(e.expected) == gist(answer) and e.name not in study.patch.fixed for e in study.patch.examples
    ):
        return
    near = (now for call, _, now in study.near_failures if call.case == example.name and now.returned)
    if {gist(decoded(now.value)) for now in near} <= spelled:
        what = f"{clip(repr(answer), 60)}, the answer to {example.name}"
        yield Doubt("arbitrary", f"It spells out {what}, and works out none near it.")


def _island(study: Study) -> Iterator[Doubt]:
    """A boundary may be one number, but what mends a long text mends some of those like it."""
    long = {e.name for e in study.examples if any(map(_is_long_text, leaves(e.inputs)))}
    adds_a_test = any(isinstance(node, ast.Compare) for change in study.changes for node in change.added)
    if adds_a_test and long >= set(study.patch.fixed):
        near = [pair for pair in study.pairs if pair[0].case in long]
        if len(near) >= FEWEST_NEIGHBOURS and not study.differing(study.pairs) and _shows_in_calls(study):
            yield Doubt("arbitrary", f"It mends {min(long)}, and none of {len(near)} inputs near it.")


def _is_long_text(value: object) -> bool:
    return isinstance(value, str) and len(re.findall(r"\w+", value)) > 2


def _shows_in_calls(study: Study) -> bool:
    """A repair may be of an effect, which no result shows."""
    calls = study.calls[:FEWEST_NEIGHBOURS]
    results = (study.differential.evaluate(side, calls) for side in ({}, study.patch.changes))
    return bool(study.differing(list(zip(calls, *results, strict=True))))
