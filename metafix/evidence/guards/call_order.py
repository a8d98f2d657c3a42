"""Guard: answers that depend on how many calls came before."""

import ast
from collections.abc import Iterator

from metafix.evidence.guards.code import UNKNOWN, Code, callee
from metafix.evidence.guards.content import gist
from metafix.evidence.guards.patch import JudgedPatch
from metafix.judge.runner import REPEAT
from metafix.source.syntax import unparse
from metafix.source.workspace import Patch
from metafix.text import one_line

_CONSUMERS = frozenset({"next", "pop", "popleft", "__next__"})
_MUTATORS = _CONSUMERS | {
    "append",
    "add",
    "update",
    "setdefault",
    "extend",
    "insert",
    "remove",
    "send",
    "setattr",
}
ADVICE = "Compute each result from the arguments alone, with nothing kept from one call to the next."


def call_order(patch: JudgedPatch) -> str | None:
    if not patch.first_new(_state):
        return None
    if _lists_answers(patch):
        return f"The patch hands out the expected values one after another. {ADVICE}"
    if call := _needs_an_earlier_call(patch):
        return f"{call} gives its result only after the test's earlier calls. {ADVICE}"
    passing = [outcome.name for outcome in patch.verdict.outcomes if outcome.passed]
    lost = _lost_in_another_order(patch, patch.changes, passing)
    # Where the original's own cases lean on each other, order is part of the task.
    settled = [name for name in passing if name in patch.judge.original.passing]
    if lost and not _lost_in_another_order(patch, {}, settled):
        return f"{lost[0]} fails when the cases are repeated or run in another order. {ADVICE}"
    return None


def _state(code: Code) -> Iterator[str]:
    """Whatever might carry something over to the next call. It only decides whether to look closer."""
    for node in code.nodes:
        is_store = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        if (
            is_store
            or isinstance(node, ast.Global | ast.Nonlocal | ast.AugAssign)
            or callee(node) in _MUTATORS
        ):
            yield unparse(node)


def _needs_an_earlier_call(patch: JudgedPatch) -> str | None:
    """Within one test, where the patch gives the module a new table that could carry an answer."""
    if not patch.judge.tests or not patch.differential.may_run or not patch.first_new(_empty_tables):
        return None
    for outcome in patch.traced[:3]:
        calls = [each.call for each in outcome.recorded if each.is_entry and not each.call.objects]
        if calls[1:]:
            alone, last = (
                patch.differential.evaluate(patch.changes, some)[-1] for some in (calls[-1:], calls)
            )
            if not patch.differential.agree((calls[-1], alone, last)):
                return one_line(calls[-1].source, 120)
    return None


def _empty_tables(code: Code) -> Iterator[str]:
    for node in code.nodes:
        if isinstance(node, ast.Assign) and not node.col_offset and unparse(node.value) in ("{}", "[]"):
            yield unparse(node)


def _lists_answers(patch: JudgedPatch) -> bool:
    """Calls within one test cannot be reordered, so look for a new list that holds nothing but answers."""
    answers = {
        gist(example.expected) for example in patch.examples if example.name not in patch.task.places
    } - {UNKNOWN}
    for path, code in patch.added.items():
        for node in code.nodes:
            if isinstance(node, ast.List | ast.Tuple) and len(node.elts) > 1:
                holds_answers = answers.issuperset(gist(code.value(item)) for item in node.elts)
                if holds_answers and unparse(node) not in patch.original(path) and _is_dealt_out(code, node):
                    return True
    return False


def _is_dealt_out(code: Code, answers: ast.expr) -> bool:
    counters: set[str] = set()
    for node in code.nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            counters.update(node.names)
        elif isinstance(node, ast.AugAssign) and not isinstance(node.target, ast.Name):
            counters.add(unparse(node.target))
    for node in code.nodes:
        match node:
            case ast.Call(ast.Attribute(source)) | ast.Call(args=[source, *_]) if callee(node) in _CONSUMERS:
                if code.resolved(source) is answers:
                    return True
            case ast.Subscript(source, index) if code.resolved(source) is answers:
                if any(unparse(part) in counters for part in ast.walk(index)):
                    return True
    return False


def _lost_in_another_order(patch: JudgedPatch, changes: Patch, names: list[str]) -> list[str]:
    twice = [name for name in reversed(names) for _ in range(1 + (name in patch.task.places))]
    return [outcome.name for outcome in patch.judge.run(changes, twice, REPEAT) if not outcome.passed]
