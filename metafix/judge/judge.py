"""Judges candidates against a task's cases."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from metafix.errors import SetupError
from metafix.judge.calls import CallSuite, CaseCall, import_failure
from metafix.judge.prompts import Ask, PromptSuite
from metafix.judge.pytests import PytestSuite
from metafix.judge.scripts import ScriptSuite
from metafix.judge.suite import Pass, Suite
from metafix.judge.verdict import Outcome, Verdict
from metafix.project import relative
from metafix.sandbox.client import Worker
from metafix.sandbox.sandbox import Sandbox
from metafix.source.definitions import parse
from metafix.source.workspace import Changes, Workspace
from metafix.task.schema import Case
from metafix.task.task import Task

# Of the passing cases. Every failing one is traced.
MOST_TRACED = 500
MOST_SECONDS_TRACED = 1.5  # as they ran without tracing
HANG_TRACE_SECONDS = 0.2


class Judge:
    """Creating one judges the original, so a bad set-up is found before anything is spent."""

    def __init__(self, task: Task, ask: Ask | None = None, workspace: Workspace | None = None) -> None:
        self.task, self._ask = task, ask
        self.workspace = workspace or Workspace(task.root, task.edit)
        self.sandbox = Sandbox(task)
        self.worker = Worker(self.sandbox, self.workspace)
        self.deadline = float("inf")  # on the monotonic clock; cases not reached by then fail
        with ExitStack() as on_failure:
            on_failure.enter_context(self.worker)
            self.fresh_worker = on_failure.enter_context(
                Worker(self.sandbox, self.workspace, hash_seed=1, cold=True)
            )
            tests = self._tests()
            self.suites = self._suites(task.cases) + tests
            self._holdout = self._suites(task.holdout)
            self._names = [name for suite in self.suites for name in suite.names]
            self.original = self._judge_original()
            self.warnings = self._warnings()
            self._workers = on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    @property
    def calls(self) -> CallSuite | None:
        """The visible cases of a function target."""
        return next((suite for suite in self.suites if isinstance(suite, CallSuite)), None)

    @property
    def probes(self) -> dict[str, CaseCall]:
        """The calls of a function target by case name, holdout included: never for a proposer."""
        suites = [suite for suite in (*self.suites, *self._holdout) if isinstance(suite, CallSuite)]
        return {name: probe for suite in suites for name, probe in suite.probes.items()}

    def verdict(self, changes: Changes) -> Verdict:
        return Verdict(tuple(self.run(changes, self._names)), self._unseen(changes, self.worker))

    def fresh_verdict(self, changes: Changes) -> Verdict:
        """In a new process with another hash seed, so that nothing warm or lucky can carry a candidate."""
        worker, how = self.fresh_worker, Pass(self.task.limits.case_seconds, fresh=True)
        # Tests that do not count run too, since the user's own pytest will run them.
        everything = [name for suite in self.suites for name in suite.names]
        try:
            outcomes = dict(zip(everything, self.run(changes, everything, how, worker), strict=True))
            return Verdict(tuple(outcomes[name] for name in self._names), self._unseen(changes, worker, how))
        finally:
            worker.restart()

    def run(
        self, changes: Changes, names: Sequence[str], how: Pass | None = None, worker: Worker | None = None
    ) -> list[Outcome]:
        """Some of the visible cases."""
        found: dict[str, Outcome] = {}
        for suite in self.suites:
            known = set(suite.names)
            if mine := [name for name in names if name in known]:
                outcomes = suite.run(worker or self.worker, changes, mine, how or self._pass())
                found.update(zip(mine, outcomes, strict=True))
        return [found[name] for name in names]

    def traced(self, changes: Changes, verdict: Verdict, worker: Worker | None = None) -> list[Outcome]:
        """The verdict's outcomes with traces. Tracing is slow, so it never decides whether a case passes."""
        if self.task.is_prompt:
            return list(verdict.outcomes)
        how = replace(self._pass(), trace=True)
        # The failing cases have a fork to themselves, so that no cache filled by the others hides a line.
        runs = self.run(
            changes, [outcome.name for outcome in verdict.failures if not outcome.hung], how, worker
        )
        hung = [outcome.name for outcome in verdict.failures if outcome.hung]
        runs += self.run(changes, hung, replace(how, seconds=HANG_TRACE_SECONDS), worker)
        runs += self.run(changes, _affordable([o for o in verdict.outcomes if o.passed]), how, worker)
        traces = {outcome.name: outcome.trace for outcome in runs}
        return [replace(outcome, trace=traces.get(outcome.name)) for outcome in verdict.outcomes]

    def _suites(self, cases: Sequence[Case]) -> list[Suite]:
        target = self.task.target
        if not cases or not target:
            return []
        if target.kind == "prompt":
            return [PromptSuite(self.task, cases, self.workspace, self._ask)]
        if target.kind == "script":
            return [ScriptSuite(self.task, cases)]
        return [CallSuite(self.task, cases, self.worker)]

    def _tests(self) -> list[Suite]:
        """Collects the pytest tests, and takes the files that they turn out to use off the workspace."""
        if not self.task.tests:
            return []
        suite = PytestSuite(self.task, self.worker, self.sandbox.tree)
        files = self.workspace.files
        if protected := [name for name, file in files.items() if file.path.resolve() in suite.protected]:
            for name in protected:
                del files[name]
            if not files:
                raise SetupError(f"{self.task.label}: there is nothing to edit but tests and their set-up")
            self.task = replace(self.task, edit=tuple(file.path for file in files.values()))
            self.worker.restart()
        return [suite]

    def _pass(self) -> Pass:
        return Pass(self.task.limits.case_seconds, self.deadline - time.monotonic())

    def _unseen(self, changes: Changes, worker: Worker, how: Pass | None = None) -> tuple[bool, ...]:
        # In a fork of their own, so that a candidate cannot carry their inputs into a visible result.
        runs = (suite.run(worker, changes, suite.names, how or self._pass()) for suite in self._holdout)
        return tuple(outcome.passed for outcomes in runs for outcome in outcomes)

    def _judge_original(self) -> Verdict:
        verdict = self.verdict({})
        counted = tuple(outcome for outcome in verdict.outcomes if not outcome.skipped)
        if not counted:
            raise SetupError(f"{self.task.label}: there is nothing to judge: no test ran")
        self._names = [outcome.name for outcome in counted]
        if self.task.target and (broken := next((o for o in counted if o.on_import), None)):
            raise import_failure(self.task, relative(self.task.target.path, self.task.root), broken)
        for outcome in counted if self.sandbox.confined else ():
            if outcome.blocked and not outcome.passed:
                raise SetupError(
                    f"{self.task.label}: {outcome.name} needs {outcome.blocked}, which the sandbox blocks; "
                    "if the code really needs it, use --no-sandbox"
                )
        if self.task.target and not self.task.is_prompt:
            self._require_parsable()
        return replace(verdict, outcomes=counted)

    def _require_parsable(self) -> None:
        for path, file in self.workspace.files.items():
            if self.task.target and file.path == self.task.target.path:
                try:
                    parse(file.text)
                except SyntaxError as error:
                    raise SetupError(
                        f"{path}:{error.lineno}: metafix cannot parse this ({error.msg}); "
                        "install metafix with a Python as new as the project's"
                    ) from None

    def _warnings(self) -> list[str]:
        warnings = [self.sandbox.warning] if self.sandbox.warning else []
        warnings += self.calls.quoting_advice(self.original.failures)[:3] if self.calls else []
        return warnings + [warning for suite in self.suites for warning in suite.warnings]


def _affordable(passing: Sequence[Outcome]) -> list[str]:
    """An even sample of the quicker cases, in their order."""
    sample = passing[:: len(passing) // MOST_TRACED + 1]
    chosen, spent = set(), 0.0
    for outcome in sorted(sample, key=lambda outcome: outcome.seconds):
        if spent < MOST_SECONDS_TRACED:
            chosen.add(outcome.name)
            spent += outcome.seconds
    return [outcome.name for outcome in sample if outcome.name in chosen]
