"""Doubt: a constant or a branch that is there only because it fits.

A constant needs no defence if the task, the original or common knowledge has it. Any other is put to a test
that suits its part in the code.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts import constants
from metafix.evidence.doubts.change import Change, quoted
from metafix.evidence.doubts.study import Study, brief, question, words
from metafix.evidence.guards.code import callee
from metafix.evidence.guards.content import COMMON_WORDS, Kind, gist, kind, leaves
from metafix.evidence.guards.examples import decoded
from metafix.source.definitions import is_python
from metafix.text import clip

_OUTPUTS = ast.Return | ast.IfExp | ast.BinOp | ast.JoinedStr
_TIDYING = frozenset({"strip", "lstrip", "rstrip", "replace", "lower", "upper", "casefold", "str"})
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def arbitrary(study: Study) -> Iterator[Doubt]:
    for change in study.changes:
        old = (node for found in change.touched(change.old) for node in ast.walk(found.node))
        known = {node.value for node in old if isinstance(node, ast.Constant)}
        for node in change.added:
            if not isinstance(node, ast.Constant | constants.COLLECTIONS):
                continue
            if constants.is_message(change, node) or constants.is_in_table(study, change, node):
                continue
            if not is_python(change.old.text) and ast.unparse(node) in change.old.text:
                continue  # it only seems new, because the original had no tree
            yield from _answer(study, change, node)
            if isinstance(node, ast.Constant) and node.value not in known:
                if isinstance(node.value, str):
                    yield from _text(study, change, node, node.value)
                    yield from _copied(study, change, node, node.value)
                elif isinstance(node.value, int | float) and node.value not in (0, 1, 2):
                    yield from _number(study, change, node, node.value)


def _answer(study: Study, change: Change, node: ast.expr) -> Iterator[Doubt]:
    """The answer to a case, where inputs near that case get no answer of their own."""
    signed = change.new.parents[node]
    try:
        value = ast.literal_eval(signed if isinstance(signed, ast.UnaryOp) else node)
    except (ValueError, TypeError):
        return
    is_figure = isinstance(value, int | float)
    is_known = is_figure and (value in {*constants.UNITS, 10, 100} or constants.is_stated(study, value))
    if kind(value) < Kind.NUMBER or is_known or (isinstance(value, str) and value in study.prose):
        return
    givers = [example for example in study.patch.examples if gist(example.expected) == gist(value)]
    if not givers or any(example.name not in study.patch.fixed for example in givers):
        return
    spelled = {gist(each.value) for each in change.added if isinstance(each, ast.Constant)} | {gist(value)}
    near = (now for call, _, now in study.near_failures if call.case == givers[0].name and now.returned)
    if {gist(decoded(now.value)) for now in near} <= spelled:
        what = f"{clip(repr(value), 60)}, the answer to {givers[0].name}"
        yield Doubt("arbitrary", f"{change.place(node)} spells out {what}, and works out none near it.")


def _text(study: Study, change: Change, node: ast.expr, value: str) -> Iterator[Doubt]:
    """A word may name a kind of input. A serial number, an address or a proper name is one input's own."""
    test = constants.condition_around(change, node)
    if not test or kind(value) is Kind.TRIVIAL or value.casefold() in study.prose.casefold():
        return
    holders = {repr(e.inputs) for e in study.examples if value.casefold() in repr(e.inputs).casefold()}
    given = [each.call.source for each in study.recorded] + [t for o in study.targets for t in o.inputs]
    is_serial = re.search(r"[1-9]\d|\d[1-9]|\w@\w", value) and not re.fullmatch(r"\d\d", value)
    is_whole = any(gist(value) in map(gist, leaves(example.inputs)) for example in study.examples)
    is_vocabulary = set(words(value)) <= {*COMMON_WORDS, *study.test_words, *words(change.old.text)}
    is_name = is_whole and not is_vocabulary and (value.istitle() or kind(value) is Kind.DATA)
    if (is_name or (is_serial and any(value in text for text in given))) and len(holders) < 2:
        yield _singled_out(change, test, value)


def _copied(study: Study, change: Change, node: ast.expr, value: str) -> Iterator[Doubt]:
    """A piece of a case's input, spelled out where it should be handed on; or just the letters it has."""
    if value.casefold() in f"{study.prose} {change.old.text}".casefold():
        return
    place, given = change.place(node), repr([example.inputs for example in study.examples]).casefold()
    if value.isalpha() and not any(map(str.isascii, value)) and set(given) >= _foreign_letters(change):
        yield Doubt("arbitrary", f"{place} provides for {value!r}, and for no letter that the tests lack.")
    elif isinstance(change.new.parents[node], _OUTPUTS) and kind(value) > Kind.TRIVIAL:
        for example in study.examples:
            if all(
                {*words(value)} <= {*words(repr(side))} for side in (example.inputs, example.expected)
            ) and words(value):
                yield Doubt("arbitrary", f"{place} spells out {value!r:.60}, which {example.name} passes in.")
                return


def _foreign_letters(change: Change) -> set[str]:
    texts = (str(node.value).casefold() for node in change.added if isinstance(node, ast.Constant))
    return {letter for text in texts for letter in text if letter.isalpha() and not letter.isascii()}


def _number(study: Study, change: Change, node: ast.expr, value: float) -> Iterator[Doubt]:
    test, parent = constants.condition_around(change, node), change.new.parents[node]
    is_term = isinstance(parent, ast.BinOp | ast.AugAssign) and isinstance(parent.op, ast.Add | ast.Sub)
    if constants.is_stated(study, value):
        return
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod) and value in constants.UNITS:
        return
    if isinstance(test, ast.Compare) and not any(isinstance(sign, _ORDERINGS) for sign in test.ops):
        counts_parts = any(
            callee(each) == "len" and not _of_parameter(change, each) for each in ast.walk(test)
        )
        is_rule = (counts_parts or constants.is_common(value)) and _generalises(study)
        if not (is_rule or value == 12 or constants.is_status(value, test)):
            yield _singled_out(change, test, value)
    elif not constants.is_common(value) or (is_term and 1e-6 < value < 0.5):
        yield from _moved(study, change, node, value)


def _moved(study: Study, change: Change, node: ast.expr, value: float) -> Iterator[Doubt]:
    """Tries the numbers beside it."""
    parent, step = change.new.parents[node], 1 if isinstance(value, int) else abs(value) / 10
    has = f"{change.place(node)} has {value!r} in {quoted(parent)}"
    replaces = any(isinstance(n, ast.Constant) and isinstance(n.value, int | float) for n in change.removed)
    is_fudge = isinstance(parent, ast.BinOp | ast.AugAssign) and not replaces and len(study.examples) <= 1
    for other in (round(value + step, 12), round(value - step, 12)):
        variant = study.variant(change, node, repr(other))
        failing = study.failing_with(variant)
        if variant and failing == set():
            if pairs := study.differences(variant):
                study.alternatives.append(variant)
                text = f"{has}, and {other!r} passes too; they differ on {brief(pairs[0][0])}."
                yield Doubt("arbitrary", text, question(*pairs[0]))
            elif constants.condition_around(change, node):
                yield Doubt("arbitrary", f"{has}, and {other!r} passes too.")
            return
        if is_fudge and failing and len(failing) == 1:
            yield Doubt("arbitrary", f"{has}, and nothing but {min(failing)} speaks for that number.")
            return


def _singled_out(change: Change, test: ast.expr, value: Any) -> Doubt:
    text = f"tests {quoted(test)}, and nothing but a test's own input speaks for {clip(repr(value), 60)}."
    return Doubt("arbitrary", f"{change.place(test)} {text}")


def _generalises(study: Study) -> bool:
    """Whether inputs near the fixed cases are changed too, if there are any."""
    return bool(study.near_failures) or all(call.case not in study.patch.fixed for call, _, _ in study.pairs)


def _of_parameter(change: Change, call: ast.AST) -> bool:
    """As it was given, or only tidied up."""
    function, [measured, *_] = change.new.function(call), getattr(call, "args", None) or [None]
    names = [each.arg for each in function.args.args] if function else []
    for node in ast.walk(function) if function else ():
        if isinstance(node, ast.Assign) and callee(node.value) in _TIDYING:
            names += map(ast.unparse, node.targets)
    return getattr(measured, "id", None) in names
