"""Judges patches against a task's cases, in three steps: the baseline, runs, and the last judgement."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Self

from metafix.errors import NoCases, SetupError
from metafix.judge.baseline import Baseline, flaky
from metafix.judge.last_judgement import LastJudgement
from metafix.judge.locate import traced
from metafix.judge.runner import (
    LINES,
    NORMAL,
    REPEAT,
    SLOW_CALLS,
    Runner,
    Workers,
    judging_seconds,
    quickest,
)
from metafix.judge.suites import Ask, Resources, Suite
from metafix.judge.suites.calls import CallSuite
from metafix.judge.suites.commands import CommandSuite, with_whole_command
from metafix.judge.suites.prompts import PromptSuite
from metafix.judge.suites.pytests import OtherTests, PytestSuite
from metafix.judge.suites.scripts import ScriptSuite
from metafix.judge.verdict import Outcome, Verdict
from metafix.records import SetAside
from metafix.sandbox.sandbox import Sandbox
from metafix.source.diff import Hunk
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task
from metafix.text import counted

log = logging.getLogger(__name__)

MOST_ADVICE = 3
LONG_SUITE = 400  # tests
FAILS_ALREADY = "fails too, and is not the test for the report", "repair it with `metafix run`"
MOST_COMPARED = 8  # cases whose lines are counted, to tell whether a patch gets further

# A task may have several, such as its own cases and the project's tests. The last is its main one.
SUITES: tuple[type[Suite], ...] = (CallSuite, ScriptSuite, CommandSuite, PromptSuite, PytestSuite)


def suite_type(task: Task) -> type[Suite]:
    """Return the kind of a task's main suite, for what must be known before anything runs."""
    return next(kind for kind in reversed(SUITES) if kind.applies(task))


class NothingToJudge(NoCases):
    def __init__(self, label: str, set_aside: Sequence[SetAside]) -> None:
        self.set_aside, reason = set_aside, "no test ran"
        if set_aside:
            name = "the suite" if set_aside[0].name == "." else set_aside[0].name
            reason = f"{name} {set_aside[0].cause}; {set_aside[0].remedy}"
        if len(set_aside) > 1:
            reason += f" ({counted(len(set_aside) - 1, 'other case')} set aside too)"
        super().__init__(f"{label}: there is nothing to judge: {reason}")


class Judge:
    """Says how a patch does. Creating one judges the original, so a bad set-up is found early."""

    def __init__(
        self, task: Task, ask: Ask | None = None, workspace: Workspace | None = None, deadline: float = inf
    ) -> None:
        self.task = task
        self.blamed: Sequence[Hunk] = ()  # whose undoing makes targets pass, once `blame` has found them
        self.workspace = workspace or Workspace(task.root, task.edit, task.texts)
        self.workspace.beside = task.new_tests or self.workspace.beside
        unreadable = [SetAside(name, *why) for name, why in self.workspace.unreadable.items()]
        for file in unreadable:
            if not self.workspace.files or (task.target and task.root / file.name == task.target.path):
                raise SetupError(f"{file.name}: {file.cause}; {file.remedy}")
        self.sandbox = Sandbox(task, self.workspace, deadline)
        with ExitStack() as on_failure:
            self.workers = Workers(self.sandbox, self.workspace)
            on_failure.callback(self.workers.close)
            self.worker = self.workers.warm
            resources = Resources(self.workspace, self.worker, ask)
            self.suites = _suites(task, resources)
            self._unseen = _suites(replace(task, cases=task.holdout, tests=()), resources)
            self.suite = self.suites[-1]  # the main one; a task with tests may have cases of its own too
            self.calls = next((each for each in self.suites if isinstance(each, CallSuite)), None)
            self.tests = next((each for each in self.suites if isinstance(each, PytestSuite)), None)
            self._runner = Runner(self.workers, self.suites, task.limits)
            self.run = self._runner.run  # the one way to run cases on a patch
            self._baseline = self._judge_original()
            self._baseline.drop(unreadable)
            self.original = Verdict(tuple(self._baseline.outcomes), self.holdout({}))
            others = OtherTests(task, resources, self.tests.names if self.tests else ())
            self._last = LastJudgement(self._runner, self._baseline, others)
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.workers.close()

    def _judge_original(self) -> Baseline:
        log.info("running the original")
        started = time.monotonic()
        baseline = Baseline(self._runner, self.workspace, self._runner.run_first())
        self.seconds, self.conditions = time.monotonic() - started, self._runner.conditions
        # With the holdout's, so never for a proposer.
        calls = (suite.calls for suite in self.suites + self._unseen if isinstance(suite, CallSuite))
        self.case_calls = {name: call for some in calls for name, call in some.items()}
        if self.tests and self.tests.survey.protected:
            self._protect(self.tests.survey.protected)
        if not self.suite.is_paid:
            baseline.sort()
        if self.task.new_tests:
            others = (each for each in baseline.targets if each.file not in self.task.new_tests)
            baseline.drop([SetAside(each.name, *FAILS_ALREADY) for each in others])
        if not baseline.outcomes:
            raise NothingToJudge(self.task.label, list(baseline.set_aside.values()))
        baseline.warnings += self.suites[0].advice(baseline.targets)[:MOST_ADVICE]
        return baseline

    def _protect(self, names: Sequence[str]) -> None:
        """Take the files that turned out to be tests or their set-up off the workspace."""
        for name in names:
            self.workspace.files.pop(name, None)
        if not self.workspace.files:
            raise SetupError(f"{self.task.label}: there is nothing to edit but tests and their set-up")
        self.worker.restart()

    @property
    def set_aside(self) -> list[SetAside]:
        return list(self._baseline.set_aside.values())

    @property
    def first_run(self) -> list[Outcome]:
        """Every case's outcome on the original, before any was set aside."""
        return list(self._runner.first.values())

    @property
    def flaky(self) -> set[str]:
        return {each.name for each in self.set_aside if each == flaky(each.name)}

    @property
    def passing_outside(self) -> list[str]:
        """The cases that the original passes only in the open view."""
        return [name for name, score in self._baseline.scores_outside.items() if score == 1]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.sandbox.warning, *self._baseline.warnings])))

    @property
    def has_long_suite(self) -> bool:
        return self.tests is not None and len(self.original.outcomes) > LONG_SUITE

    def test_source(self, name: str) -> str:
        return self._runner.suite_of(name).source_of(name)

    def can_screen(self, outcome: Outcome) -> bool:
        return self._runner.suite_of(outcome.name).can_screen(outcome)

    def is_promising(self, patch: Patch, seconds: float = inf) -> bool:
        """Return whether a patch fixes the quickest targets."""
        targets = quickest(self.original.failures)
        # The checks need a slow case traced, so one run serves for both.
        mode = SLOW_CALLS if any(each.is_slow for each in targets) else NORMAL
        runs = self.run(patch, [each.name for each in targets], mode, seconds=seconds)
        return bool(runs) and all(each.passed for each in runs)

    def verdict(self, patch: Patch, deadline: float = inf, sample: Collection[str] = ()) -> Verdict:
        """Judge a patch on the visible cases. Those not reached by `deadline` (monotonic) are unknown.

        With a `sample`, the others are taken to end as they did, until the last verdict runs them.
        """
        seconds = min(judging_seconds(self.task.limits, self.seconds), deadline - time.monotonic())
        names = [outcome.name for outcome in self.original.outcomes if not sample or outcome.name in sample]
        # Such a patch will most likely face the last judgement, so one run of the suite serves for both.
        is_likely = self.tests and not sample and (self.has_long_suite or self.sandbox.is_trusted(patch))
        is_likely = is_likely and self.is_promising(patch, seconds)
        ahead = self._last.run_ahead(patch, seconds) if is_likely else None
        runs = {outcome.name: outcome for outcome in ahead or self.run(patch, names, seconds=seconds)}
        outcomes = [runs.get(outcome.name, outcome) for outcome in self.original.outcomes]
        self._runner.note_times(outcomes)
        if self.suite.is_paid:
            return Verdict(tuple(outcomes))
        return self._last.excused(patch, outcomes, REPEAT, is_sampled=bool(sample))

    def last_verdict(self, patch: Patch, earlier: Verdict) -> Verdict:
        """Judge a patch afresh before it is written, with the project's other tests."""
        if self.suite.is_paid:
            return earlier
        log.info("the last judgement begins")
        try:
            verdict = self._last.verdict(patch)
        finally:
            self.workers.last.restart()
        if self.tests:
            self._baseline.drop(map(self._baseline.evident_cause, self.tests.beyond_repair.values()))
        if self.task.wrapper and verdict.reaches(1) and not self.set_aside:
            return with_whole_command(verdict, patch, self.task, self.sandbox, self.workspace)
        return verdict

    def other_tests_passed(self, patch: Patch) -> int:
        """Return how many tests that the task does not name passed in a patch's last verdict."""
        return self._last.others_passed.get(frozenset(patch.items()), 0)

    def holdout(self, patch: Patch) -> tuple[bool, ...]:
        """Run the holdout in its own fork, so that no patch can carry its inputs into a visible result."""
        runs = (
            each for suite in self._unseen for each in suite.discover(self.worker, patch, self.conditions)
        )
        return tuple(outcome.passed for outcome in runs)

    def output(self, patch: Patch) -> dict[str, str]:
        """Return what a script that crashed now prints and writes, where no case says what it should."""
        failed = [outcome.name for outcome in self.original.failures]
        return self.suites[0].unchecked_output(self.worker, patch, failed, self.conditions)

    def traced(self, patch: Patch, verdict: Verdict) -> list[Outcome]:
        """Return the verdict's outcomes, with traces for enough of them."""
        return self._traced(patch, verdict.in_parts.outcomes) if patch else self._traced_original

    def traced_failures(self, patch: Patch, verdict: Verdict) -> list[Outcome]:
        """Return the verdict's outcomes, and trace no passing case for the purpose."""
        if not patch:
            return self._traced_original
        outcomes = verdict.in_parts.outcomes
        failing = self._traced(patch, [each for each in outcomes if not each.passed])
        return failing + [each for each in outcomes if each.passed]

    @cached_property
    def _traced_original(self) -> list[Outcome]:
        return self._traced({}, self.original.outcomes)

    def _traced(self, patch: Patch, outcomes: Sequence[Outcome]) -> list[Outcome]:
        return traced(partial(self.run, patch), outcomes) if self.suite.can_trace else list(outcomes)


def _suites(task: Task, resources: Resources) -> list[Suite]:
    return [kind(task, resources) for kind in SUITES if kind.applies(task)]


def gets_further(judge: Judge, old: Patch, before: Verdict, new: Patch, after: Verdict) -> bool:
    """Return whether a patch that passes no more cases has moved their failure on."""
    if after.breaks(before) or not judge.suite.can_trace:
        return False
    earlier = {outcome.name: outcome for outcome in before.failures}
    pairs = [(earlier[now.name], now) for now in after.failures if now.name in earlier]
    moves = [_move(*pair) for pair in pairs]
    if unclear := [now.name for (_, now), move in zip(pairs, moves, strict=True) if move is None]:
        runs = (judge.run(changes, unclear[:MOST_COMPARED], LINES) for changes in (old, new))
        moves += (_sign(_steps(now) - _steps(was)) for was, now in zip(*runs, strict=True))
    return 1 in moves and -1 not in moves


def _move(was: Outcome, now: Outcome) -> int | None:
    """Return 1 for further and -1 for less far, or None if only a count of the lines run can tell."""
    if now.fault:
        return 0 if was.fault else -1
    if was.test_line and now.test_line and was.test_line != now.test_line:
        return _sign(now.test_line - was.test_line)
    if _stage(was) != _stage(now):
        return _sign(_stage(now) - _stage(was))
    if was.distance is not None and now.distance is not None:
        return _sign(was.distance - now.distance)
    return None if now.frames and was.actual != now.actual else 0


def _stage(outcome: Outcome) -> int:
    """Return how far a failing case got: to loading, to running, or to a result to compare."""
    return 0 if outcome.on_import else 1 if outcome.frames or outcome.fault else 2


def _steps(outcome: Outcome) -> int:
    return outcome.trace.steps if outcome.trace else 0


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)
