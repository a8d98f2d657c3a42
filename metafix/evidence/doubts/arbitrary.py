"""Doubt: a constant or a branch that is there only because it fits.

A constant needs no defence if the task, the original or common knowledge has it. Any other is put to a test
that suits its part in the code.
"""

import ast
import math
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from http import HTTPStatus
from typing import Any

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.change import Change, quoted
from metafix.evidence.doubts.study import Study, brief, plainest, question, words
from metafix.evidence.guards.code import callee
from metafix.evidence.guards.content import COMMON_WORDS, Kind, gist, kind, leaves
from metafix.evidence.guards.examples import Example, decoded
from metafix.text import clip, counted

# Of clocks, calendars, angles, temperatures and bytes.
UNITS = frozenset(
    {7, 12, 24, 60, 90, 180, 255, 360, 365, 366, 400, 1440, 3600, 86400, 604800, 1.8, 273.15, 0.5}
)
LIKELY_COST, FEW_CALLS = 3, 2
_TOKEN = re.compile(r"""[a-zA-Z]{0,2}(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\d[\w.]*|\w+|\S""")
_NUMERALS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_SEARCHES = frozenset({"startswith", "endswith", "replace", "find", "count", "removeprefix", "removesuffix"})
_COLLECTIONS = ast.List | ast.Tuple | ast.Set | ast.Dict


def arbitrary(study: Study) -> Iterator[Doubt]:
    for change in study.changes:
        known = {
            node.value
            for found in change.touched(change.old)
            for node in ast.walk(found.node)
            if isinstance(node, ast.Constant)
        }
        for node in change.added:
            if isinstance(node, ast.Constant | _COLLECTIONS) and not _is_message(change, node):
                yield from _answer(study, change, node)
            if isinstance(node, ast.Constant) and node.value not in known and not _is_message(change, node):
                if isinstance(node.value, str):
                    yield from _text(study, change, node, node.value)
                elif isinstance(node.value, int | float) and not _is_stated(study, node.value):
                    yield from _number(study, change, node, node.value)


def by_chance(study: Study, cost: float) -> Iterator[Doubt]:
    """A search tries thousands of edits, and so one that is more than a slip's undoing may fit by luck."""
    evidence = len({repr(example.inputs) for example in _fixed(study)}) or len(study.targets)
    is_slip = all(map(_swaps_one_token, study.changes))
    if not study.by_model and cost > LIKELY_COST and not is_slip and evidence <= FEW_CALLS:
        text = f"CHANCE It is an unlikely edit, and with only {counted(evidence, 'call')} to fit, it may pass by chance."
        near = plainest(study.near_failures)
        yield Doubt("arbitrary", text, question(near[0][0], near[0][2]) if near else None)


def _swaps_one_token(change: Change) -> bool:
    """Or adds or drops a sign, on each line that it changes."""
    old, new = (_TOKEN.findall(side.changed_text) for side in (change.old, change.new))
    opcodes = [op for op in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if op[0] != "equal"]
    swaps = {(tuple(old[i:j]), tuple(new[k:m])) for _, i, j, k, m in opcodes}
    sorts = [[[_sort(token) for token in side if _sort(token) != "sign"] for side in swap] for swap in swaps]
    return len(swaps) == 1 and all(len(was) <= 1 and was == now for was, now in sorts)


def _sort(token: str) -> str:
    if token in ("True", "False", "None") or token[0].isdigit() or token[-1] in "'\"":
        return "constant"
    return "name" if token.isidentifier() and token not in ("not", "in", "is", "and", "or") else "sign"


def _answer(study: Study, change: Change, node: ast.expr) -> Iterator[Doubt]:
    """The answer to a case, where inputs near that case get no answer of their own."""
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return
    is_figure = isinstance(value, int | float)
    if kind(value) < Kind.NUMBER or (is_figure and _is_stated(study, value)) or _extends_table(change, node):
        return
    givers = [example for example in study.patch.examples if gist(example.expected) == gist(value)]
    if not givers or any(example.name not in study.patch.fixed for example in givers):
        return
    spelled = {gist(each.value) for each in change.added if isinstance(each, ast.Constant)} | {gist(value)}
    near = (now for call, _, now in study.near_failures if call.case == givers[0].name and now.returned)
    if {gist(decoded(now.value)) for now in near} <= spelled and not (is_figure and value in (100, 10)):
        text = f"spells out {clip(repr(value), 60)}, the answer to {givers[0].name}, and computes none for inputs near it."
        yield Doubt("arbitrary", f"{change.place(node)} {text}")


def _text(study: Study, change: Change, node: ast.expr, value: str) -> Iterator[Doubt]:
    """A word may name a kind of input. A serial number or a whole argument names one input."""
    test = _test_around(change, node)
    if not test or kind(value) is Kind.TRIVIAL or value.casefold() in study.prose.casefold():
        return
    holders = [
        e for e in _fixed(study) if any(value.casefold() in str(x).casefold() for x in leaves(e.inputs))
    ]
    texts = [each.call.source for each in study.recorded] + [t for o in study.targets for t in o.inputs]
    is_serial = bool(re.search(r"[1-9]\d|\d[1-9]|\w@\w", value)) and any(value in text for text in texts)
    is_whole = any(gist(value) in map(gist, leaves(example.inputs)) for example in holders)
    is_vocabulary = (
        set(words(value)) <= {*COMMON_WORDS, *study.test_words, *words(change.old.text)}
        or _extends_table(change, node)
        or _has_precedent(change, test)
        or _has_untested_company(study, change, node)
    )
    if (is_serial or (is_whole and not is_vocabulary)) and len({e.inputs.__repr__() for e in holders}) < 2:
        yield _singled_out(change, test, value)


def _number(study: Study, change: Change, node: ast.expr, value: float) -> Iterator[Doubt]:
    test, parent = _test_around(change, node), change.new.parents[node]
    is_term = isinstance(parent, ast.BinOp | ast.AugAssign) and isinstance(parent.op, ast.Add | ast.Sub)
    if abs(value) <= 2 and value == int(value) or _extends_table(change, node):
        return
    if isinstance(test, ast.Compare) and not any(isinstance(sign, _ORDERINGS) for sign in test.ops):
        is_status = value in set(HTTPStatus) and re.search("status|code", ast.unparse(test), re.IGNORECASE)
        is_part = any(callee(each) == "len" and not _is_parameter(change, each) for each in ast.walk(test))
        is_rule = (is_part or _is_common(value)) and _generalises(study)
        if not (is_status or is_rule or value == 12 or _has_untested_company(study, change, node)):
            yield _singled_out(change, test, value)
    elif not _is_common(value) or (is_term and 1e-6 < value < 0.5):
        step = 1 if isinstance(value, int) else abs(value) / 10
        for other in (round(value + step, 12), round(value - step, 12)):
            variant = study.variant(change, node, repr(other))
            failing = study.failing_with(variant)
            if variant and failing == set():
                pairs = study.differences(variant)
                study.alternatives += [variant] * bool(pairs)
                if test or pairs:
                    text = f"{change.place(node)} has {value!r} in {quoted(parent)}, and {other!r} passes too"
                    text += f"; they differ on {brief(pairs[0][0])}." if pairs else "."
                    yield Doubt("arbitrary", text, question(*pairs[0]) if pairs else None)
                return
            is_new_term = isinstance(parent, ast.BinOp | ast.AugAssign) and not _replaces_number(change)
            if is_new_term and failing and len(failing) == 1 and len(_fixed(study)) <= 1:
                text = f"has {value!r} in {quoted(parent)}, and nothing but {min(failing)} speaks for that number."
                yield Doubt("arbitrary", f"{change.place(node)} {text}")
                return


_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def _singled_out(change: Change, test: ast.expr, value: Any) -> Doubt:
    text = f"tests {quoted(test)}, and nothing but a test's own input speaks for {clip(repr(value), 60)}."
    return Doubt("arbitrary", f"{change.place(test)} {text}")


def _fixed(study: Study) -> list[Example]:
    return [example for example in study.patch.examples if example.name in study.patch.fixed]


def _generalises(study: Study) -> bool:
    """Whether inputs near the fixed cases are changed too, if there are any."""
    return bool(study.near_failures) or all(call.case not in study.patch.fixed for call, _, _ in study.pairs)


def _is_common(number: float) -> bool:
    powers = (math.log(abs(number), base) for base in (10, 2)) if number else ()
    return number in UNITS or (number > 8 or number < 1) and any(math.isclose(p, round(p)) for p in powers)


def _is_stated(study: Study, number: float) -> bool:
    """As it is, as a percentage, or as the bound beside it."""
    stated = {
        float(each) for each in re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d)[,_](?=\d{3})", "", study.prose))
    }
    stated.update(_NUMERALS.index(word) for word in words(study.prose) if word in _NUMERALS[3:])
    forms = (form for each in stated for form in (each, each / 100, 1 + each / 100, 1 - each / 100))
    return any(math.isclose(abs(number), form) for form in forms) or (number > 9 and number - 1 in stated)


def _is_message(change: Change, node: ast.AST) -> bool:
    parent = change.new.parents[node]
    return isinstance(parent, ast.Expr) or any(isinstance(a, ast.Raise) for a in change.new.ancestors(node))


def _test_around(change: Change, node: ast.AST) -> ast.expr | None:
    """The comparison or search in which the constant is sought."""
    for parent in change.new.ancestors(node):
        if isinstance(parent, ast.Compare) or (isinstance(parent, ast.Call) and callee(parent) in _SEARCHES):
            return parent
        if not isinstance(parent, ast.UnaryOp | ast.BinOp | _COLLECTIONS):
            break
    return None


def _extends_table(change: Change, node: ast.AST) -> bool:
    """One more entry of a table that the original has, outside any test."""
    ancestors = list(change.new.ancestors(node))
    table = next((each for each in ancestors if isinstance(each, _COLLECTIONS)), None)
    is_old = table and any(
        isinstance(c, ast.expr) and c not in change.added for c in ast.iter_child_nodes(table)
    )
    return bool(is_old) and not _test_around(change, node) and not isinstance(ancestors[1], ast.Return)


def _has_precedent(change: Change, test: ast.expr) -> bool:
    """The original already chooses by the same subject."""
    subject = ast.dump(test.left if isinstance(test, ast.Compare) else getattr(test, "func", test))
    nodes = (node for found in change.touched(change.old) for node in ast.walk(found.node))
    heads = (getattr(node, "left" if isinstance(node, ast.Compare) else "func", None) for node in nodes)
    return any(head and ast.dump(head) == subject for head in heads)


def _has_untested_company(study: Study, change: Change, node: ast.AST) -> bool:
    """One of a list that is mostly beyond the cases, and so came from elsewhere."""
    members = [getattr(each, "value", None) for each in getattr(change.new.parents[node], "elts", ())]
    tested = {gist(leaf) for example in study.patch.examples for leaf in leaves(example.inputs)}
    return len(members) > 2 and 2 * sum(gist(member) not in tested for member in members) >= len(members)


def _is_parameter(change: Change, call: ast.AST) -> bool:
    function, [measured, *_] = change.new.function(call), getattr(call, "args", None) or [None]
    return bool(function and getattr(measured, "id", None) in [each.arg for each in function.args.args])


def _replaces_number(change: Change) -> bool:
    return any(
        isinstance(node, ast.Constant) and isinstance(node.value, int | float) for node in change.removed
    )
