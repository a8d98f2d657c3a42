"""Doubt: nothing looks at the result, so the only evidence is that a crash has stopped."""

import re
from collections.abc import Iterator
from itertools import chain

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.disables import disables
from metafix.evidence.doubts.reach import reach
from metafix.evidence.doubts.study import Study, brief, question
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome
from metafix.source.syntax import split_lines

_HEAD = re.compile(r"\bdef \w+")
_CHECK = re.compile(
    r"assert|raises|warns|(check|expect|verify|compare|snapshot)\w*[(.]|\bfail|\braise\b|_test\w*\("
)


def untested(study: Study) -> Iterator[Doubt]:
    if cases := unchecked(study):
        calls = [each.call for each in study.recorded if each.value is not None and not each.call.objects]
        calls = study.differential.without_secrets(calls)
        results = study.differential.evaluate(study.patch.changes, calls[:1] * study.differential.may_run)
        asked = question(calls[0], results[0]) if results and results[0].returned else None
        who = f"{cases[0].name} checks no" if study.judge.suite.checks_result else "Nothing checks the"
        text = f"{who} result, so the only evidence is that it no longer crashes."
        yield Doubt("untested", text, asked)


def why_hiding(study: Study) -> str | None:
    """Why a patch that only stops a crash is not even worth suggesting."""
    signs = (
        chain(_bypassed(study), _overreach(study), disables(study), reach(study)) if unchecked(study) else ()
    )
    return next((doubt.text for doubt in signs), None)


def unchecked(study: Study) -> list[Outcome]:
    """A model has read the code, so for its patch a passing test of the same code is evidence too."""
    cases = [*study.targets, *study.witnesses * study.origin.is_trusted]
    return [] if any(_checks_result(study.judge, outcome) for outcome in cases) else cases


def _bypassed(study: Study) -> Iterator[Doubt]:
    """The line that crashed is as it was, and has merely stopped running."""
    crashes = [
        outcome.frames[-1] for outcome in study.targets if outcome.frames and not study.origin.is_trusted
    ]
    moved = {change.path: change.moved for change in study.changes}
    traces = [outcome.trace for outcome in study.patch.traced if outcome.trace]
    for frame in crashes:
        line = moved[frame.path].get(frame.line) if frame.path in moved else frame.line
        file = study.judge.workspace.files.get(frame.path)
        is_accident = file and not split_lines(file.text)[frame.line - 1].lstrip().startswith("raise ")
        if line and is_accident and not any(line in trace.lines.get(frame.path, ()) for trace in traces):
            yield Doubt("disables", f"With it, {frame.path}:{frame.line}, which crashed, never runs.")


def _overreach(study: Study) -> Iterator[Doubt]:
    """With nothing else to go by, what did not crash is taken to be right."""
    sound = [pair for pair in study.pairs if pair[1].returned]
    changed = study.differing(sound)
    if changed and not study.origin.is_trusted:
        call, before, now = changed[0]
        text = f"It changes what did not crash: {brief(call)} gave {brief(before)}, and now {brief(now)}."
        yield Doubt("reach", text)


def _checks_result(judge: Judge, outcome: Outcome) -> bool:
    for case in judge.task.cases:
        if case.name == outcome.name:
            return bool(
                outcome.call or case.stdout is not None or case.output_files or case.checks or case.exit_code
            )
    has_crashed = outcome.error and not outcome.on_import and "AssertionError" not in outcome.error.classes
    if not outcome.passed and not has_crashed:
        return True
    head = _HEAD.search(source := judge.test_source(outcome.name))
    return not head or bool(_CHECK.search(source, head.end()))
