"""Judges candidates against a task's cases."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Self

from metafix.errors import SetupError
from metafix.judge import limits
from metafix.judge.baseline import FLAKY, STEADY_IT, Baseline, Experiments, sort
from metafix.judge.calls import CallSuite
from metafix.judge.causes import Causes
from metafix.judge.commands import CommandSuite
from metafix.judge.other_tests import OtherTests
from metafix.judge.prompts import Ask, PromptSuite
from metafix.judge.pytests import PytestSuite
from metafix.judge.repeats import repeated, wavers
from metafix.judge.scripts import ScriptSuite
from metafix.judge.suite import Suite
from metafix.judge.tracing import traced
from metafix.judge.verdict import Objection, Outcome, Verdict
from metafix.records import SetAside
from metafix.sandbox.client import Worker
from metafix.sandbox.sandbox import Sandbox
from metafix.sandbox.worker.messages import Conditions
from metafix.source.workspace import Changes, Workspace
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.text import counted

REPEATS = 20


class NothingToJudge(SetupError):
    def __init__(self, label: str, set_aside: Sequence[SetAside]) -> None:
        self.set_aside, reason = set_aside, "no test ran"
        if set_aside:
            first, others = set_aside[0], counted(len(set_aside) - 1, "other case")
            reason = f"{first.name} {first.cause}; {first.remedy}" + f" ({others} set aside too)" * bool(
                set_aside[1:]
            )
        super().__init__(f"{label}: there is nothing to judge: {reason}")


class Judge:
    """Creating one judges the original, so a bad set-up is found before anything is spent."""

    def __init__(self, task: Task, ask: Ask | None = None, workspace: Workspace | None = None) -> None:
        self.task, self._ask = task, ask
        self.workspace = workspace or Workspace(task.root, task.edit)
        unreadable = [SetAside(name, *why) for name, why in self.workspace.unreadable.items()]
        for file in unreadable:
            if not self.workspace.files or (task.target and task.root / file.name == task.target.path):
                raise SetupError(f"{file.name}: {file.cause}; {file.remedy}")
        self.sandbox = Sandbox(task, self.workspace)
        self.warnings = [self.sandbox.warning] if self.sandbox.warning else []
        self._causes = Causes(self.sandbox, self.workspace)
        self._failing_originally: dict[Worker, set[str]] = {}
        self._is_flaky: dict[str, bool] = {}
        with ExitStack() as on_failure:
            self.worker = on_failure.enter_context(Worker(self.sandbox, self.workspace))
            self.fresh_worker = on_failure.enter_context(Worker(self.sandbox, self.workspace, fresh=True))
            self._cases, self._holdout = self._suite(task.cases), self._suite(task.holdout)
            self._tests = PytestSuite(task, task.pytest_args) if task.tests else None
            self.suites: list[Suite] = list(filter(None, [self._cases, self._tests]))
            self.original = self._judge_original()
            self._baseline.drop(unreadable)
            self._workers = on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    @property
    def calls(self) -> CallSuite | None:
        """The visible cases of a function target."""
        return self._cases if isinstance(self._cases, CallSuite) else None

    @property
    def set_aside(self) -> list[SetAside]:
        return self._baseline.set_aside

    def test_source(self, name: str) -> str:
        test = self._tests.survey.tests.get(name) if self._tests else None
        return test.source if test else ""

    def verdict(self, changes: Changes, deadline: float = inf, sample: Collection[str] = ()) -> Verdict:
        """On the visible cases. Those not reached by `deadline`, on the monotonic clock, are unknown.

        With a `sample`, the others are taken to end as they did, until the last verdict runs them.
        """
        seconds = min(limits.judging_seconds(self.task.limits, self._seconds), deadline - time.monotonic())
        how = replace(self.conditions, total_seconds=seconds)
        names = [outcome.name for outcome in self.original.outcomes if not sample or outcome.name in sample]
        runs = {outcome.name: outcome for outcome in self.run(changes, names, how)}
        outcomes = [runs.get(outcome.name, outcome) for outcome in self.original.outcomes]
        # Excusing runs the whole original again, which is what a sample is there to spare.
        return (
            Verdict(tuple(outcomes), is_sampled=True)
            if sample
            else Verdict(self._excused(outcomes, self.worker))
        )

    def last_verdict(self, changes: Changes, earlier: Verdict) -> Verdict:
        """On all but the holdout, in a new process with another hash seed: nothing warm or lucky counts."""
        worker = self.fresh_worker
        if self.task.is_prompt:  # each of its cases is a paid call
            return earlier
        try:
            verdict = Verdict(self._excused(self._run_everything(changes, worker), worker))
            if verdict.breaks(self.original):
                return verdict
            objection = self._chance(changes, verdict) or self._other_tests.objection(worker, changes)
            self.warnings += self._other_tests.warnings
            beyond_repair = self._tests.beyond_repair if self._tests else {}
            self._baseline.drop(map(self._causes.evident, beyond_repair.values()))
            return replace(verdict, objections=(objection,) if objection else ())
        finally:
            worker.restart()

    def holdout(self, changes: Changes) -> tuple[bool, ...]:
        """In a fork of their own, so that a candidate cannot carry their inputs into a visible result."""
        suite = self._holdout
        runs = suite.run(self.worker, changes, suite.names, self.conditions) if suite else []
        return tuple(outcome.passed for outcome in runs)

    def output(self, changes: Changes) -> dict[str, str]:
        """What a script that crashed now prints and writes, where no case says what it should."""
        failed = [outcome.name for outcome in self.original.failures]
        if not isinstance(self._cases, ScriptSuite):
            return {}
        return self._cases.output(self.worker, changes, failed, self.conditions)

    def other_tests_passed(self, changes: Changes) -> int:
        """In the last verdict."""
        return self._other_tests.passed.get(frozenset(changes.items()), 0)

    def run(
        self,
        changes: Changes,
        names: Sequence[str],
        how: Conditions | None = None,
        worker: Worker | None = None,
    ) -> list[Outcome]:
        """Some of the visible cases, each after those that it fails only in the wake of."""
        needed = {other for name in names for other in self._baseline.runs_after.get(name, ())}
        if needed - set(names):
            ordered = [name for name in self._first if name in needed or name in names]
            found = dict(zip(ordered, self.run(changes, ordered, how, worker), strict=True))
            return [found[name] for name in names]
        runs = defaultdict(list)
        for suite in self.suites:
            known = set(suite.names)
            if mine := [name for name in names if name in known]:
                for outcome in reversed(
                    suite.run(worker or self.worker, changes, mine, how or self.conditions)
                ):
                    runs[outcome.name].append(outcome)
        return [runs[name].pop() for name in names]

    def traced(self, changes: Changes, verdict: Verdict) -> list[Outcome]:
        """The verdict's outcomes, with traces for enough of them."""
        return self._traced(changes, verdict.outcomes) if changes else self._traced_original

    @cached_property
    def _traced_original(self) -> list[Outcome]:
        return self._traced({}, self.original.outcomes)

    def _traced(self, changes: Changes, outcomes: Sequence[Outcome]) -> list[Outcome]:
        if self.task.is_prompt:
            return list(outcomes)
        return traced(partial(self.run, changes), outcomes, self.conditions)

    def _suite(self, cases: Sequence[Case]) -> Suite | None:
        target = self.task.target
        if cases and self.task.command:
            return CommandSuite(self.task, self.task.command)
        if not cases or not target:
            return None
        if target.kind == "prompt":
            return PromptSuite(self.task, cases, self.workspace, self._ask)
        if target.kind == "script":
            return ScriptSuite(self.task, cases)
        return CallSuite(self.task, cases, self.worker)

    def _judge_original(self) -> Verdict:
        task, started = self.task, time.monotonic()
        suites = [suite for suite in (self._cases, self._holdout) if isinstance(suite, CallSuite)]
        # With the holdout's, so never for a proposer.
        self.case_calls = {name: call for suite in suites for name, call in suite.calls.items()}
        first = [
            outcome
            for suite in self.suites
            for outcome in suite.baseline(
                self.worker,
                replace(
                    limits.for_original(task.limits, suite is self._tests or bool(task.command)), watch=True
                ),
            )
        ]
        self._seconds, self._first = time.monotonic() - started, {outcome.name: outcome for outcome in first}
        self.conditions = limits.for_candidate(task.limits, first)
        self._protect_tests()
        self._baseline = Baseline(first)
        if not task.is_prompt:
            again = Experiments(self.run, self._with_variables, partial(self._traced, {}))
            self._baseline = sort(first, again, self._causes, self.workspace, self.sandbox.withheld)
        if not self._baseline.outcomes:
            raise NothingToJudge(task.label, self.set_aside)
        self.warnings += self._baseline.warnings
        self.warnings += self.calls.quoting_advice(self._baseline.targets)[:3] if self.calls else []
        return Verdict(tuple(self._baseline.outcomes), self.holdout({}))

    def _protect_tests(self) -> None:
        """Takes the files that pytest turned out to use as tests or set-up off the workspace."""
        if self._tests and self._tests.survey.protected:
            for name in self._tests.survey.protected:
                self.workspace.files.pop(name, None)
            if not self.workspace.files:
                raise SetupError(f"{self.task.label}: there is nothing to edit but tests and their set-up")
            self.worker.restart()

    def _with_variables(self, names: Sequence[str], variables: Mapping[str, str]) -> list[Outcome]:
        # Watched, so that no library is imported before the variables are set.
        return self.run({}, names, replace(self.conditions, variables=dict(variables), watch=True))

    def _run_everything(self, changes: Changes, worker: Worker) -> list[Outcome]:
        """Tests that do not count run too, since the user's own pytest will run them."""
        wanted = {outcome.name for outcome in self.original.outcomes}
        names = [name for name, first in self._first.items() if name in wanted or not first.fault]
        return [outcome for outcome in self.run(changes, names, worker=worker) if outcome.name in wanted]

    def _excused(self, outcomes: list[Outcome], worker: Worker) -> tuple[Outcome, ...]:
        """A promising candidate is not blamed for a kept case that the original, too, fails at times."""
        kept, verdict = self.original.passing, Verdict(tuple(outcomes))
        broken = verdict.broken_since(self.original)
        if not broken or verdict.passing <= kept or self.task.is_prompt:
            return verdict.outcomes
        if worker not in self._failing_originally:
            again = self._run_everything({}, worker)
            self._failing_originally[worker] = {outcome.name for outcome in again if not outcome.passed}
        untried = [self._first[name] for name in broken if name not in self._is_flaky]
        self._is_flaky |= {
            name: wavers(runs) for name, runs in repeated(self.run, {}, untried, REPEATS).items()
        }
        excused = {
            name for name in broken if self._is_flaky[name] or name in self._failing_originally[worker]
        }
        if worker.is_fresh:
            self._baseline.drop(SetAside(name, FLAKY, STEADY_IT) for name in sorted(excused))
        return tuple(self._first[o.name] if o.name in excused else o for o in outcomes)

    def _chance(self, changes: Changes, verdict: Verdict) -> Objection | None:
        fixed = [o for o in verdict.outcomes if o.passed and o.name not in self.original.passing]
        repeats = repeated(self.run, changes, fixed, REPEATS // 2)
        if name := next((name for name, runs in repeats.items() if wavers(runs)), None):
            return Objection("confirmation", f"{name} now passes only by chance. It must pass every time.")
        return None

    @cached_property
    def _other_tests(self) -> OtherTests:
        named = self._tests.names if self._tests else ()
        how = limits.for_original(self.task.limits, is_pytest=True)
        return OtherTests(self.task, self.sandbox.tree, named, how)
