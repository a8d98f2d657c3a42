"""Doubt: the patch gets rid of code instead of mending it."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.change import Change, Side, quoted
from metafix.evidence.doubts.study import Study, words
from metafix.evidence.guards.code import callee
from metafix.judge.calls import evaluate
from metafix.sandbox.worker.messages import Conditions, Trace
from metafix.source.definitions import Function

MOST_WITNESSES, FEWEST_INPUTS = 40, 10
_CHECKS = ast.Raise | ast.Assert
_CHOICES = ast.If | ast.IfExp | ast.While
_WORK = ast.Call | ast.Assign | ast.AugAssign | ast.If | ast.For | ast.While | ast.Delete
# With which a docstring or a test's name asks for an error to be borne.
_LENIENT = re.compile(
    r"skip|ignor|default|fall|invalid|malformed|missing|unknown|unpars|bad|none|empty|blank|zero|otherwise|"
    r"optional|toler|cannot|unless|absent|corrupt|garbage|junk|non|not$|no$|false"
)


def disables(study: Study) -> Iterator[Doubt]:
    if _is_idle(study):
        yield Doubt("disables", "With it, none of the code's functions runs any more.")
        return
    for change in study.changes:
        for finder in (_swallowed, _check_removed, _dropped, _unread, _dead, _vacuous):
            yield from (Doubt("disables", text) for text in finder(study, change))


def _is_idle(study: Study) -> bool:
    """Whether the fixed cases entered functions before, and now enter none at all."""
    had_work = any(outcome.trace and outcome.trace.variables for outcome in study.targets)
    return had_work and all(outcome.trace and not outcome.trace.variables for outcome in study.patch.traced)


def _swallowed(study: Study, change: Change) -> Iterator[str]:
    for node in change.added:
        if isinstance(node, ast.ExceptHandler):
            caught, body = [node.type], node.body
        elif isinstance(node, ast.Call) and callee(node) == "suppress":
            caught, body = list(node.args), []
        else:
            continue
        parts = [part for statement in body for part in ast.walk(statement)]
        if any(isinstance(part, ast.Raise) for part in parts):
            continue
        names = {ast.unparse(kind) for each in caught if each for kind in getattr(each, "elts", [each])}
        is_broad = caught == [None] or bool(names & {"Exception", "BaseException", "NameError"})
        does_work = any(_passes_on(part, getattr(node, "name", None)) for part in parts) and not all(
            isinstance(statement, ast.Expr | ast.Continue | ast.Pass) for statement in body
        )
        is_retry = any(isinstance(p, ast.Import | ast.ImportFrom) for p in parts) or _is_retry(change, node)
        if is_broad or not (does_work or is_retry or (study.by_model and _asks_for_leniency(study))):
            what = "any error" if is_broad else " and ".join(sorted(names)) or "an error"
            yield f"{change.place(node)} swallows {what}, and no test or docstring asks for that."


def _passes_on(part: ast.AST, error: str | None) -> bool:
    """An argument, or the error that was caught."""
    return bool(part.args) if isinstance(part, ast.Call) else isinstance(part, ast.Name) and part.id == error


def _is_retry(change: Change, handler: ast.AST) -> bool:
    """It goes on to another way, and it is still an error if none works."""
    function = change.new.function(handler)
    attempt = getattr(change.new.parents[handler], "body", [None])[-1]
    raises = function and any(
        isinstance(n, ast.Raise) and n.lineno > attempt.lineno for n in ast.walk(function)
    )
    return bool(raises) and isinstance(attempt, ast.Return | ast.Break)


def _check_removed(study: Study, change: Change) -> Iterator[str]:
    """A model may remove the one check that a failing case ran into, so long as others remain."""
    lost, gained = ([n for n in nodes if isinstance(n, _CHECKS)] for nodes in (change.removed, change.added))
    if len(lost) <= len(gained):
        return
    hit = {o.frames[-1].line for o in study.targets if o.frames and o.frames[-1].path == change.path}
    others = [check for check in lost if check.lineno not in hit]
    remain = any(isinstance(n, _CHECKS) for found in change.touched(change.new) for n in ast.walk(found.node))
    is_replaced = _does_new_work(change) and (_still_refuses(study) or _asks_for_leniency(study))
    if not is_replaced and (others or not remain or not study.by_model):
        check = (others or lost)[0]
        yield f"It removes {quoted(check)} at {change.place(check)}, and puts no check in its place."


def _still_refuses(study: Study) -> bool:
    """Whether some input that was refused still is, if any is known."""
    refused = [now for _, before, now in study.pairs if before.error]
    return not refused or any(now.error for now in refused)


def _asks_for_leniency(study: Study) -> bool:
    return any(map(_LENIENT.match, [*words(study.prose), *study.test_words]))


def _does_new_work(change: Change) -> bool:
    return any(
        isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.Attribute)
        for node in _fresh(change.added, change.removed)
    )


def _fresh(ours: Iterable[ast.AST], theirs: Iterable[ast.AST]) -> list[ast.AST]:
    """Operations of a kind that the other side has not got. One whose operand changed is still there."""

    def operation(node: ast.AST) -> object:
        return type(node), callee(node), type(getattr(node, "op", None))

    known = Counter(map(operation, theirs))
    return [node for node in ours if known.subtract([operation(node)]) or known[operation(node)] < 0]


def _dropped(study: Study, change: Change) -> Iterator[str]:
    """A wrong result can show that work is unwanted. A crash only shows that it is broken."""
    lost = [node for node in _fresh(change.removed, change.added) if isinstance(node, _WORK)]
    frames = [frame for outcome in study.targets if outcome.error for frame in outcome.frames]
    if study.by_model:
        lines = change.old.lines - {node.lineno for node in change.removed if isinstance(node, _CHECKS)}
        frames = [frame for frame in frames if frame.path == change.path and frame.line in lines]
    if lost and frames and not _does_new_work(change):
        yield f"It gets past a crash by dropping {quoted(lost[0])} at {change.place(lost[0])}."


def _unread(study: Study, change: Change) -> Iterator[str]:
    """A value that the code still gets and no longer uses, or the other way round."""
    (was_set, was_read), (is_set, is_read) = (_uses(change, side) for side in (change.old, change.new))
    for function, name in sorted(was_set & was_read & is_set - is_read)[:1]:
        yield f"With it, `{function}` no longer makes any use of `{name}`."
    for function, name in sorted(was_set - is_set):
        elsewhere = re.findall(rf"\.{name[5:]}\b( *(?:=(?!=)|:))?", change.new.text)
        if name.startswith("self.") and elsewhere and not any(elsewhere) and not study.by_model:
            yield f"With it, `{function}` no longer sets `{name}`, which is still read."


def _uses(change: Change, side: Side) -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
    """The names that each changed function sets, and those that it reads."""
    given, read = set(), set()
    for found in change.touched(side):
        for node in ast.walk(found.node) if isinstance(found.node, Function) else ():
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name) if name not in ("self", "cls", "_"):
                    given.add((found.name, name))
                case ast.Name(name):
                    read.add((found.name, name))
                case ast.Global(names) | ast.Nonlocal(names):
                    read.update((found.name, name) for name in names)
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    given.add((found.name, f"self.{name}"))
    return given, read


def _dead(study: Study, change: Change) -> Iterator[str]:
    """Lines that passing cases ran, and that neither a case nor an input near one reaches any more.

    For the search, also a line that crashed: steering round it mends nothing.
    """

    def lines(traces: Iterable[Trace | None]) -> set[int]:
        return {line for trace in traces if trace for line in trace.lines.get(change.path, ())}

    judge, changes = study.judge, study.patch.changes
    witnesses = study.witnesses[:: len(study.witnesses) // MOST_WITNESSES + 1]
    ran = lines(outcome.trace for outcome in witnesses) & change.old_span
    if not study.by_model:
        raises = {node.lineno for node in ast.walk(change.old.tree) if isinstance(node, ast.Raise)}
        crashes = (outcome.frames[-1] for outcome in study.targets if outcome.error and outcome.frames)
        ran |= {frame.line for frame in crashes if frame.path == change.path} - raises
    left = {change.moved[line] for line in ran if line in change.moved}
    left -= lines(outcome.trace for outcome in study.patch.traced)
    if left and (inputs := [call for call, _, _ in study.pairs]):
        how = Conditions(0.2, total_seconds=2, trace=True)
        left -= lines(each.trace for each in evaluate(judge.worker, changes, inputs, how, judge.task.imports))
    if left and witnesses:
        again = judge.run(changes, [o.name for o in witnesses], replace(judge.conditions, trace=True))
        left -= lines(outcome.trace for outcome in again)
    if left:
        yield f"The tests ran {change.path}:{min(left)}, and now neither they nor inputs near them do."


def _vacuous(study: Study, change: Change) -> Iterator[str]:
    """A changed condition that might as well be a constant."""
    tests = [node.test for node in change.added if isinstance(node, _CHOICES)]
    if study.by_model:  # which may know of inputs that are far from any test
        tests = [test for test in tests if _looks_constant(test)]
    elif len(study.pairs) < FEWEST_INPUTS:
        return
    for test in tests[:2] if any(isinstance(node, _CHOICES) for node in change.removed) else ():
        for constant in ("False", "True"):
            variant = study.variant(change, test, constant)
            if variant and not study.differences(variant) and study.failing_with(variant) == set():
                where = f"{quoted(test)} at {change.place(test)}"
                yield f"{where} might as well be {constant}, for every test and the inputs near them."
                return


def _looks_constant(test: ast.expr) -> bool:
    match test:
        case ast.BoolOp(_, parts):
            return any(map(_looks_constant, parts))
        case ast.Compare(left, _, [right]):
            return ast.dump(left) == ast.dump(right) or "inf" in words(ast.unparse(test))
    return isinstance(test, ast.Constant)
