"""Judges candidates against a task's cases."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Self

from metafix.errors import SetupError
from metafix.judge import modes
from metafix.judge.baseline import FLAKY, STEADY_IT, Baseline, Experiments, is_failure, sort
from metafix.judge.causes import Causes
from metafix.judge.modes import CONTAINED, NORMAL, REPEAT, Mode
from metafix.judge.open_view import FAILS_OUTSIDE, blind, fails_only_outside, may_reach
from metafix.judge.other_tests import OtherTests
from metafix.judge.repeats import repeated, wavers
from metafix.judge.suites import Ask, Resources, Suite
from metafix.judge.suites.calls import CallSuite
from metafix.judge.suites.prompts import PromptSuite
from metafix.judge.suites.pytests import PytestSuite
from metafix.judge.suites.scripts import CommandSuite, ScriptSuite
from metafix.judge.tracing import traced
from metafix.judge.verdict import Objection, Outcome, Verdict
from metafix.judge.workers import ONLY_CONTAINED, ONLY_ORIGINAL, Workers, passed_without_variable
from metafix.records import SetAside
from metafix.sandbox.client import Worker
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task
from metafix.text import counted
from metafix.worker.messages import Conditions

REPEATS = 20
MOST_CACHED = 32  # runs; each holds an outcome for every case

# A task may have several, such as its own cases and the project's tests. The last is its main one.
SUITES: tuple[type[Suite], ...] = (CallSuite, ScriptSuite, CommandSuite, PromptSuite, PytestSuite)


def suite_type(task: Task) -> type[Suite]:
    """Return the kind of a task's main suite, for what must be known before anything runs."""
    return next(kind for kind in reversed(SUITES) if kind.applies(task))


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

    def __init__(
        self, task: Task, ask: Ask | None = None, workspace: Workspace | None = None, deadline: float = inf
    ) -> None:
        self.task = task
        self.workspace = workspace or Workspace(task.root, task.edit)
        unreadable = [SetAside(name, *why) for name, why in self.workspace.unreadable.items()]
        for file in unreadable:
            if not self.workspace.files or (task.target and task.root / file.name == task.target.path):
                raise SetupError(f"{file.name}: {file.cause}; {file.remedy}")
        self.sandbox = Sandbox(task, self.workspace, deadline)
        self.warnings = [self.sandbox.warning] if self.sandbox.warning else []
        self._causes = Causes(self.sandbox, self.workspace)
        self._failing_originally: dict[Worker, set[str]] = {}
        self._is_flaky: dict[str, bool] = {}
        self._needs_trust: dict[str, bool] = {}
        self._cache: dict[object, list[Outcome]] = {}
        self._cache_lock = threading.Lock()
        with ExitStack() as on_failure:
            self.workers = Workers(self.sandbox, self.workspace)
            on_failure.callback(self.workers.close)
            self.worker = self.workers.warm
            self._resources = resources = Resources(self.workspace, self.worker, ask)
            self.suites = [kind(task, resources) for kind in SUITES if kind.applies(task)]
            self.suite = self.suites[-1]
            unseen = replace(task, cases=task.holdout, tests=())
            self._holdout = next((kind(unseen, resources) for kind in SUITES if kind.applies(unseen)), None)
            self.calls = next((each for each in self.suites if isinstance(each, CallSuite)), None)
            self.tests = next((each for each in self.suites if isinstance(each, PytestSuite)), None)
            self.original = self._judge_original()
            self._baseline.drop(unreadable)
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()

    @property
    def set_aside(self) -> list[SetAside]:
        return self._baseline.set_aside

    def test_source(self, name: str) -> str:
        return self._suite_of[name].source_of(name)

    def can_screen(self, outcome: Outcome) -> bool:
        return self._suite_of[outcome.name].can_screen(outcome)

    def verdict(self, changes: Patch, deadline: float = inf, sample: Collection[str] = ()) -> Verdict:
        """On the visible cases. Those not reached by `deadline`, on the monotonic clock, are unknown.

        With a `sample`, the others are taken to end as they did, until the last verdict runs them.
        """
        seconds = min(modes.judging_seconds(self.task.limits, self.seconds), deadline - time.monotonic())
        names = [outcome.name for outcome in self.original.outcomes if not sample or outcome.name in sample]
        runs = {outcome.name: outcome for outcome in self.run(changes, names, seconds=seconds)}
        self._took |= {
            each.name: max(each.seconds, self._took.get(each.name, 0))
            for each in runs.values()
            if not each.hung
        }
        outcomes = [runs.get(outcome.name, outcome) for outcome in self.original.outcomes]
        outcomes, _ = self._without_contained(changes, outcomes)
        if sample:  # excusing runs the whole original again, which is what a sample is there to spare
            return Verdict(tuple(outcomes), is_sampled=True)
        return Verdict(self._excused(outcomes, self.worker))

    def last_verdict(self, changes: Patch, earlier: Verdict) -> Verdict:
        """Judge all but the holdout as the user's pytest would: nothing warm, lucky or hidden counts."""
        worker = self.workers.last
        if self.suite.is_paid:
            return earlier
        try:
            runs = self._run_everything(changes, worker)
            outcomes = [runs[outcome.name] for outcome in self.original.outcomes]
            outcomes, not_run = self._without_contained(changes, outcomes)
            verdict = Verdict(self._excused(outcomes, worker))
            if verdict.breaks(self.original):
                return verdict
            objection = self._chance(changes, verdict) or self._breaks_set_aside(runs)
            if not objection:
                objection, others = self._other_tests.check(changes)
                not_run += self._set_aside_and_not_run(changes, runs) + others
            self.warnings += self._other_tests.warnings
            beyond_repair = self.tests.beyond_repair if self.tests else {}
            self._baseline.drop(map(self._causes.evident, beyond_repair.values()))
            objections = (objection,) if objection else ()
            return replace(verdict, objections=objections, not_run=self._reaching(changes, not_run))
        finally:
            worker.restart()

    def holdout(self, changes: Patch) -> tuple[bool, ...]:
        """In a fork of their own, so that a candidate cannot carry their inputs into a visible result."""
        suite = self._holdout
        runs = suite.run(self.worker, changes, suite.names, self.conditions) if suite else []
        return tuple(outcome.passed for outcome in runs)

    def output(self, changes: Patch) -> dict[str, str]:
        """What a script that crashed now prints and writes, where no case says what it should."""
        failed = [outcome.name for outcome in self.original.failures]
        return self.suites[0].unchecked_output(self.worker, changes, failed, self.conditions)

    def other_tests_passed(self, changes: Patch) -> int:
        """In the last verdict."""
        return self._other_tests.passed.get(frozenset(changes.items()), 0)

    def run(
        self,
        patch: Patch,
        names: Sequence[str],
        mode: Mode = NORMAL,
        worker: Worker | None = None,
        seconds: float = inf,
    ) -> list[Outcome]:
        """Run some of the visible cases on a patch, or recall the same run.

        Give a `worker` only to run on several cores at once. Cases not reached within `seconds` are unknown.
        """
        # Trust decides how a patch is contained, so a run from before it was trusted does not count.
        key = frozenset(patch.items()), tuple(names), mode, self.sandbox.is_trusted(patch)
        if known := self._cache.get(key):
            return list(known)
        how = modes.conditions(mode, self.conditions, [self._took.get(name, 0) for name in names])
        outcomes = self._run(
            patch, names, replace(how, total_seconds=min(how.total_seconds, seconds)), worker
        )
        # A worker that is closed meanwhile shows as a crash, and a timeout may be the machine's doing.
        if mode.is_cached and all(not each.fault or each.fault.kind == "endless" for each in outcomes):
            with self._cache_lock:
                self._cache[key] = list(outcomes)
                if len(self._cache) > MOST_CACHED:
                    del self._cache[next(iter(self._cache))]
        return outcomes

    def _again(self, patch: Patch, names: Sequence[str]) -> list[Outcome]:
        return self.run(patch, names, REPEAT)

    def _blindly(
        self,
        changes: Patch,
        names: Sequence[str],
        how: Conditions | None = None,
        worker: Worker | None = None,
    ) -> list[Outcome]:
        outcomes = self._run(changes, names, how, worker)
        if worker and worker.is_open:
            return [blind(outcome, self._causes) for outcome in outcomes]
        return outcomes

    def _run(
        self, changes: Patch, names: Sequence[str], how: Conditions | None, worker: Worker | None
    ) -> list[Outcome]:
        needed = {other for name in names for other in self._baseline.runs_after.get(name, ())}
        if needed - set(names):
            ordered = [name for name in self._first if name in needed or name in names]
            found = dict(zip(ordered, self._run(changes, ordered, how, worker), strict=True))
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

    def traced(self, changes: Patch, verdict: Verdict) -> list[Outcome]:
        """The verdict's outcomes, with traces for enough of them."""
        return self._traced(changes, verdict.outcomes) if changes else self._traced_original

    @cached_property
    def _traced_original(self) -> list[Outcome]:
        return self._traced({}, self.original.outcomes)

    def _traced(self, changes: Patch, outcomes: Sequence[Outcome]) -> list[Outcome]:
        if not self.suite.can_trace:
            return list(outcomes)
        return traced(partial(self.run, changes), outcomes)

    def _judge_original(self) -> Verdict:
        task, started = self.task, time.monotonic()
        suites = [suite for suite in (self.calls, self._holdout) if isinstance(suite, CallSuite)]
        # With the holdout's, so never for a proposer.
        self.case_calls = {name: call for suite in suites for name, call in suite.calls.items()}
        first = [
            outcome
            for suite in self.suites
            for outcome in suite.baseline(
                self.worker,
                replace(modes.for_original(task.limits, suite.is_projects_own), watch=True),
            )
        ]
        self.seconds, self._first = time.monotonic() - started, {outcome.name: outcome for outcome in first}
        self.conditions = modes.for_candidate(task.limits, first)
        self._took = {outcome.name: outcome.seconds for outcome in first if not outcome.hung}
        self._suite_of = {name: suite for suite in self.suites for name in suite.names}
        self._protect_tests()
        self._baseline = Baseline(first)
        if not self.suite.is_paid:
            in_open_view = self._in_open_view if self.workers.open else None
            again = Experiments(self._again, in_open_view, partial(self._traced, {}))
            self._baseline = sort(first, again, self._causes, self.workspace, self.sandbox.is_on)
            if self.workers.open:
                self.workers.open.restart()  # which ends its process: it is seldom needed again
        if not self._baseline.outcomes:
            raise NothingToJudge(task.label, self.set_aside)
        self.warnings += self._baseline.warnings
        self.warnings += self.suites[0].advice(self._baseline.targets)[:3]
        return Verdict(tuple(self._baseline.outcomes), self.holdout({}))

    def _protect_tests(self) -> None:
        """Takes the files that pytest turned out to use as tests or set-up off the workspace."""
        if self.tests and self.tests.survey.protected:
            for name in self.tests.survey.protected:
                self.workspace.files.pop(name, None)
            if not self.workspace.files:
                raise SetupError(f"{self.task.label}: there is nothing to edit but tests and their set-up")
            self.worker.restart()

    def _in_open_view(self, names: Sequence[str]) -> list[Outcome]:
        how = replace(self.conditions, watch=True)
        if any(self._first[name].hung for name in names):  # most such cases are endless in any view
            slowest = max((each.seconds for each in self._first.values() if not each.hung), default=0)
            how = replace(how, busy_seconds=modes.brief_seconds(slowest))
        return self._run({}, names, how, self.workers.open)

    def _run_everything(self, changes: Patch, worker: Worker) -> dict[str, Outcome]:
        """Run the cases that do not count too, since the user's own pytest will."""
        wanted = {outcome.name for outcome in self.original.outcomes} | self._baseline.scores_outside.keys()
        names = [name for name, first in self._first.items() if name in wanted or not first.fault]
        how = replace(self.conditions, watch=True)
        runs = {outcome.name: outcome for outcome in self._blindly(changes, names, how, worker)}
        if worker.is_open:
            # The closed view has a home folder that can be written, which the open one may lack.
            refused = [each.name for each in self.original.outcomes if runs[each.name].is_unknown]
            runs |= {outcome.name: outcome for outcome in self._again(changes, refused)}
        return runs

    def _without_contained(
        self, changes: Patch, outcomes: list[Outcome]
    ) -> tuple[list[Outcome], list[SetAside]]:
        """Excuse, and return as not run, the kept cases that need more than the search's edits may do."""
        if not self.workers.restricts(changes):
            return outcomes, []
        lost = [each.name for each in outcomes if not each.passed and each.name in self.original.passing]
        untried = [name for name in lost if name not in self._needs_trust]
        for outcome in self.run({}, untried, CONTAINED):
            self._needs_trust[outcome.name] = not outcome.passed
        excused = [name for name in lost if self._needs_trust[name]]
        outcomes = [self._first[each.name] if each.name in excused else each for each in outcomes]
        return outcomes, [SetAside(name, *ONLY_CONTAINED, not_run=True) for name in excused]

    def _breaks_set_aside(self, runs: dict[str, Outcome]) -> Objection | None:
        if self.workers.last.is_open:
            for name, score in self._baseline.scores_outside.items():
                if runs[name].score < score:
                    return Objection("other tests", f"It breaks {name}, which now {FAILS_OUTSIDE}.")
        return None

    def _set_aside_and_not_run(self, changes: Patch, runs: dict[str, Outcome]) -> list[SetAside]:
        not_run = [each for each in self.set_aside if each.not_run]
        if not self.workers.last.is_open:
            scores = self._baseline.scores_outside
            not_run += [SetAside(name, *ONLY_ORIGINAL, not_run=True) for name in scores if scores[name]]
            not_run += passed_without_variable(runs.values())
        flaky = [each for each in self.set_aside if each.cause == FLAKY]
        failing = [runs[each.name] for each in flaky if each.name in runs and not runs[each.name].passed]
        repeats = repeated(self._again, changes, failing, REPEATS)
        never_passed = {name for name, outcomes in repeats.items() if not any(o.passed for o in outcomes)}
        return not_run + [replace(each, not_run=True) for each in flaky if each.name in never_passed]

    def _reaching(self, changes: Patch, tests: Sequence[SetAside]) -> tuple[SetAside, ...]:
        if not tests:
            return ()
        by_name = {test.name: test for test in tests}
        reaching = may_reach(self.task.root, self.sandbox.tree, by_name, changes)
        return tuple(test for name, test in by_name.items() if name in reaching)

    def _excused(self, outcomes: list[Outcome], worker: Worker) -> tuple[Outcome, ...]:
        """A promising candidate is not blamed for a kept case that the original, too, fails at times."""
        kept, verdict = self.original.passing, Verdict(tuple(outcomes))
        broken = verdict.broken_since(self.original)
        if not broken or verdict.passing <= kept or self.suite.is_paid:
            return verdict.outcomes
        if worker not in self._failing_originally:
            again = self._run_everything({}, worker).values()
            self._failing_originally[worker] = {outcome.name for outcome in again if not outcome.passed}
        untried = [self._first[name] for name in broken if name not in self._is_flaky]
        self._is_flaky |= {
            name: wavers(runs) for name, runs in repeated(self._again, {}, untried, REPEATS).items()
        }
        excused = {
            name for name in broken if self._is_flaky[name] or name in self._failing_originally[worker]
        }
        if worker.is_fresh:
            steady = [name for name in sorted(excused) if not self._is_flaky[name] and worker.is_open]
            outside = [
                each for each in self._blindly({}, steady, worker=self.workers.open) if is_failure(each)
            ]
            self._baseline.drop(SetAside(name, FLAKY, STEADY_IT) for name in sorted(excused))
            self._baseline.drop(fails_only_outside(each.name) for each in outside)
        return tuple(self._first[o.name] if o.name in excused else o for o in outcomes)

    def _chance(self, changes: Patch, verdict: Verdict) -> Objection | None:
        fixed = [o for o in verdict.outcomes if o.passed and o.name not in self.original.passing]
        repeats = repeated(self._again, changes, fixed, REPEATS // 2)
        if name := next((name for name, runs in repeats.items() if wavers(runs)), None):
            return Objection("confirmation", f"{name} now passes only by chance. It must pass every time.")
        return None

    @cached_property
    def _other_tests(self) -> OtherTests:
        named = self.tests.names if self.tests else ()
        how = modes.for_original(self.task.limits, is_pytest=True)
        return OtherTests(self.task, self.workers, self._causes, named, how, self._resources)
