"""Doubt: nothing looks at the result, so the only evidence is that a crash has stopped."""

import re
from collections.abc import Iterator

from metafix.evidence.candidate import Doubt
from metafix.evidence.doubts.study import Study, brief, question
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome

_HEAD = re.compile(r"\bdef \w+")
_CHECK = re.compile(
    r"assert|raises|warns|(check|expect|verify|compare|snapshot)\w*[(.]|\bfail|\braise\b|_test\w*\("
)


def untested(study: Study) -> Iterator[Doubt]:
    """A model has read the code, so for its patch a passing test of the same code is evidence too."""
    cases = [*study.targets, *study.witnesses * study.by_model]
    if cases and not any(_checks_result(study.judge, outcome) for outcome in cases):
        calls = [each.call for each in study.recorded if each.value is not None and not each.call.objects]
        results = study.differential.evaluate(study.patch.changes, calls[:1] * study.differential.may_run)
        asked = question(calls[0], results[0]) if results and results[0].returned else None
        who = "Nothing checks the" if study.judge.task.command else f"{cases[0].name} checks no"
        text = f"{who} result, so the only evidence is that it no longer crashes."
        yield Doubt("untested", text, asked)
        # With nothing else to go by, what did not crash is taken to be right.
        sound = [pair for pair in study.pairs if pair[1].returned]
        changed = study.differing(sound)
        if not study.by_model and 2 * len(changed) > len(sound):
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
