"""Checks that raise a doubt about what a patch does: to nearby inputs, to the code that ran, to errors."""

import ast
import builtins
import textwrap
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from metafix.checks.analysis import Analysis, lines_run
from metafix.checks.candidate import Finding, Question
from metafix.checks.change import callee, quoted
from metafix.checks.literals import new_literals
from metafix.judge.verdict import Outcome, told
from metafix.source.definitions import Function, is_python, parse
from metafix.source.syntax import expression_of, split_lines, undefined_names
from metafix.source.workspace import Patch
from metafix.text import one_line
from metafix.worker.messages import CallExpr, ItemResult

MOST_CONSTANTS = 2  # that are varied, since each takes up to two runs of the cases that reach it


def loose_constant(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a new number if the one beside it passes too."""
    numbers = (
        (change, node, value)
        for change in analysis.changes
        for node, value in new_literals(analysis, change)
        if isinstance(value, int | float)
    )
    for change, node, value in islice(numbers, MOST_CONSTANTS):
        step = 1 if isinstance(value, int) else abs(value) / 10
        for other in (round(value + step, 12), round(value - step, 12)):
            variant = analysis.variant(change, node, repr(other))
            if variant and analysis.passes(variant):
                text = f"{change.place(node)} has {value!r} in {quoted(change.new.parents[node])}"
                apart = analysis.differential.differing(analysis.differential.pairs(analysis.patch, variant))
                asked = _question(*apart[0]) if apart else None
                yield Finding("arbitrary", "doubt", f"{text}, and {other!r} passes too.", asked)
                return


def new_crash(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a patch that raises for an input near a passing case, where the original gave a result."""
    for call, before, now in analysis.crashes[:1]:
        text = f"{brief(call)} gave {brief(before)}, and now {brief(now)}."
        yield Finding("reach", "doubt", text, _question(call, before, now))


def undefined_name(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a patch that uses a name which nothing defines, on a line that no case need reach."""
    for change in analysis.changes:
        found = list(undefined_names(change.new.text)) if is_python(change.old.text) else []
        known = {name for _, name in undefined_names(change.old.text)} if found else set()
        for line, name in [each for each in found if each[1] not in known][:1]:
            yield Finding("reach", "doubt", f"With it, nothing defines `{name}` at {change.path}:{line}.")


def stopped_code(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a patch after which a line that it left in a changed function is no longer run."""
    for change in analysis.changes:
        lines = split_lines(change.new.text)
        functions = [each for each in change.new.definitions if isinstance(each.node, Function)]
        # A line that only the failing cases ran may be the very way in which they went wrong.
        ran_by: dict[int, set[str]] = {}
        for witness in analysis.witnesses:
            for old in lines_run(change.path, [witness.trace]) & change.moved.keys():
                ran_by.setdefault(change.moved[old], set()).add(witness.name)
        left = {line for line in ran_by if any(f.first_line <= line <= f.last_line for f in functions)}
        nearby = lines_run(change.path, analysis.nearby_traces)
        stopped = analysis.unrun(change.path, left - nearby, analysis.varied_witnesses)
        others = [each for each in analysis.witnesses if any(each.name in ran_by[line] for line in stopped)]
        stopped = analysis.unrun(change.path, stopped, others)
        # Code that has moved runs under another number.
        new = change.new.lines
        running = new - analysis.unrun(change.path, new - nearby, others) if stopped else ()
        texts = {lines[line - 1].strip() for line in [*running, *(left - stopped)]}
        for line in [line for line in sorted(stopped) if lines[line - 1].strip() not in texts][:1]:
            text = f"Passing tests ran {change.path}:{line}, and now neither they nor nearby inputs do."
            yield Finding("disables", "doubt", text)


def lost_check(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a patch that leaves fewer places which raise an error."""
    lost = [(change, node) for change in analysis.changes for node in change.removed if _raises(node)]
    gained = [node for change in analysis.changes for node in change.added if _raises(node)]
    if len(lost) > len(gained):
        change, node = lost[0]
        text = f"It removes {quoted(node)} at {change.place(node)}, and puts no check in its place."
        yield Finding("disables", "doubt", text)


def swallowed_error(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a new handler that neither raises again nor tries another way."""
    for change in analysis.changes:
        for node in change.added:
            body = node.body if isinstance(node, ast.ExceptHandler) else []
            parts = [part for statement in body for part in ast.walk(statement)]
            works = any(
                isinstance(each, ast.Raise | ast.Call | ast.Import | ast.ImportFrom) for each in parts
            )
            function = next((each for each in change.new.ancestors(node) if isinstance(each, Function)), None)
            # In a loop over several ways, it is still an error if none of them works.
            raises_later = function and _raises(function.body[-1])
            if (body and not works and not raises_later) or callee(node) == "suppress":
                yield Finding("disables", "doubt", f"{change.place(node)} swallows an error.")


def unchecked(analysis: Analysis) -> Iterator[Finding]:
    """Doubt a patch whose cases look at no result, so that any way of not crashing would pass."""
    cases = [*analysis.targets, *analysis.witnesses]
    if analysis.fixed and not any(_checks_result(analysis, outcome) for outcome in cases):
        who = f"{cases[0].name} checks no" if analysis.judge.suite.checks_result else "Nothing checks the"
        text = f"{who} result, so the only evidence is that it no longer crashes."
        yield Finding("untested", "doubt", text)


def only_hides(analysis: Analysis) -> bool:
    """Return whether a patch that nothing checks steers round the crash, or changes what did not crash."""
    if not analysis.differential.may_run or not any(unchecked(analysis)):
        return False
    changes = {change.path: change for change in analysis.changes}
    for path, line, _ in (outcome.frames[-1] for outcome in analysis.targets if outcome.frames):
        text = split_lines(analysis.judge.workspace.files[path].text)[line - 1]
        now = changes[path].moved.get(line) if path in changes else line
        is_run = analysis.slow or now in lines_run(path, (each.trace for each in analysis.traced))
        if now and not is_run and not text.lstrip().startswith("raise "):
            return True
    drops_work = not any(isinstance(node, ast.expr) for change in analysis.changes for node in change.added)
    changes_results = any(before.returned for _, before, _ in analysis.changed)
    return drops_work or changes_results or any(swallowed_error(analysis)) or any(lost_check(analysis))


def rival(analysis: Analysis, others: Iterable[Patch]) -> Iterator[Finding]:
    """Doubt a patch if another one that passes gives a different result for some input."""
    for other in others:
        for call, ours, theirs in analysis.differential.differences(analysis.patch, other)[:1]:
            text = f"For {brief(call)} it gives {brief(ours)}, and another patch that passes gives"
            yield Finding("rival", "doubt", f"{text} {brief(theirs)}.", _question(call, ours, theirs))
            return


def brief(thing: CallExpr | ItemResult[Any]) -> str:
    return one_line(thing.source, 160) if isinstance(thing, CallExpr) else one_line(told(thing), 80)


def _checks_result(analysis: Analysis, outcome: Outcome) -> bool:
    if analysis.judge.suite.reads_text:
        return True
    for case in analysis.task.cases:
        if case.name == outcome.name:
            wants = (outcome.call, case.stdout is not None, case.output_files, case.checks, case.exit_code)
            return any(wants)
    source = textwrap.dedent(analysis.judge.test_source(outcome.name))
    has_crashed = outcome.error and not outcome.on_import and "AssertionError" not in outcome.error.classes
    if not source or not is_python(source) or not (outcome.passed or has_crashed):
        return True
    # Any call that does not go to the code under test may be a helper that checks.
    runs = [each for each in [outcome, *analysis.traced] if each.name == outcome.name]
    tested = {callee(expression_of(each.call.source)) for run in runs for each in run.recorded}
    statements = [statement for test in parse(source).body for statement in getattr(test, "body", [])]
    body = [node for statement in statements for node in ast.walk(statement)]
    return any(
        _raises(node) or (isinstance(node, ast.Call) and callee(node) not in {*tested, *vars(builtins)})
        for node in body
    )


def _raises(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise | ast.Assert)


def _question(call: CallExpr, *results: ItemResult[Any]) -> Question:
    return Question(call, tuple(sorted(set(map(told, results)))))
