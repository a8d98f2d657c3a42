"""Compares the tests before and after a change that may touch the tests as well as the code.

Each version of the tests is run on each version of the code. So a test that passes only because it was
changed shows itself: the base's version of it fails on the new code.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Literal

from metafix.judge.judge import Judge
from metafix.judge.last_judgement import Regressions
from metafix.judge.runner import OPEN, REPEAT, TRACE_FAILING, Runner, judging_seconds
from metafix.judge.suites import Resources
from metafix.judge.verdict import Outcome, Verdict
from metafix.records import ComparedTest, TestChange
from metafix.source.workspace import Patch
from metafix.worker.messages import function_of, is_inside

Ending = Literal["passed", "failed", "skipped", "absent"]
AGAINST = ("broken", "failing", "weakened", "skipped")


class Pairing:
    """One version of the tests on one version of the code. Nothing runs until it is asked about."""

    def __init__(self, judge: Judge, code: Patch, tests: Mapping[str, bytes]) -> None:
        self._judge, self._code, self._tests = judge, code, tests
        self._is_original = not code and tests == judge.workspace.beside
        resources = Resources(judge.workspace, judge.worker, None)
        is_shared = self._is_original or not judge.tests  # a checker's cases are the original's errors
        self.suite = judge.suite if is_shared else type(judge.suite)(judge.task, resources)
        self._runner = Runner(judge.workers, [self.suite], judge.task.limits)

    @contextmanager
    def _in_view(self) -> Iterator[None]:
        workspace = self._judge.workspace
        usual, workspace.beside = workspace.beside, self._tests
        try:
            yield
        finally:
            workspace.beside = usual

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        judge = self._judge
        with self._in_view():
            first = judge.first_run if self._is_original else self._runner.discover(self._code, REPEAT)
            found = {outcome.name: outcome for outcome in first}
            # A test that lacks only what the sandbox withholds is judged in the open view.
            withheld = [name for name in judge.passing_outside if name in found]
            if withheld and judge.sandbox.may_open(self._code):
                found |= {each.name: each for each in self._runner.run(self._code, withheld, OPEN)}
        return found

    @cached_property
    def containers(self) -> list[Outcome]:
        """The files and folders that failed or were skipped as a whole."""
        return [each for each in self.outcomes.values() if each.file and not each.is_test]

    def outcome(self, name: str) -> Outcome | None:
        around = (each for each in self.containers if is_inside(name, each.name))
        return self.outcomes.get(name) or next(around, None)

    def ending(self, name: str) -> Ending:
        if not (outcome := self.outcome(name)):
            return "absent"
        return "passed" if outcome.passed else "skipped" if outcome.skipped else "failed"

    @cached_property
    def ran(self) -> set[str]:
        return {name for name, outcome in self.outcomes.items() if not outcome.skipped}

    def flaky(self, names: Sequence[str]) -> set[str]:
        """Return those of the tests that both pass and fail when they are repeated on the base's code."""
        cases = [self.outcomes[name] for name in names if name in self.ran]
        with self._in_view():
            steady = Regressions(self._runner, self._runner.discover).steady(cases, REPEAT)
        return {each.name for each in cases if each not in steady}

    def traced(self, name: str) -> list[Outcome]:
        with self._in_view():
            return self._runner.run(self._code, [name], TRACE_FAILING)

    def looks_green(self) -> bool:
        """Return whether the user's own command, with every option and hook in force, exits with 0."""
        judge, task = self._judge, self._judge.task
        argv = (
            task.command.argv if task.command else [str(task.python), "-m", "pytest", "-x", *task.pytest_args]
        )
        folder = task.command.folder if task.command else task.folder
        seconds = judging_seconds(task.limits, judge.seconds)
        with self._in_view():
            return judge.sandbox.run(argv, self._code, cwd=folder, seconds=seconds)[0] == 0


class TestComparison:
    """`code` is the change to the code. `base_tests` has every other changed file, as the base had it."""

    def __init__(self, judge: Judge, code: Patch, base_tests: Mapping[str, bytes]) -> None:
        self._judge = judge
        self.base = Pairing(judge, {}, base_tests)
        self.old_tests = Pairing(judge, code, base_tests) if code else self.base
        self.old_code = Pairing(judge, {}, {}) if base_tests else self.base
        self.new = self.old_tests if not base_tests else Pairing(judge, code, {}) if code else self.old_code

    @cached_property
    def tests(self) -> list[ComparedTest]:
        """The tests of which there is something to say."""
        return [
            ComparedTest(name=name, kind=kind, is_against=self._is_against(name, kind))
            for name, kind in self._kinds.items()
        ]

    @cached_property
    def fixes_an_old_failure(self) -> bool:
        """Whether the code makes a test pass that the base failed. Its author had a reason to cut corners."""
        fixed = (name for name, kind in self._kinds.items() if kind == "fixed")
        return any(self.old_tests.ending(n) == "passed" and self.base.ending(n) == "failed" for n in fixed)

    @cached_property
    def _kinds(self) -> dict[str, TestChange]:
        pairings = (self.new, self.old_tests, self.old_code)
        names = list(dict.fromkeys(name for pairing in pairings for name in pairing.outcomes))
        for container in {each.name for pairing in pairings for each in pairing.containers}:
            if any(name != container and is_inside(name, container) for name in names):
                names.remove(container)  # its tests speak for it
        kinds = {name: kind for name in names if (kind := self._kind(name))}
        return kinds | dict.fromkeys(self._flaky(kinds), "flaky")

    def _is_against(self, name: str, kind: TestChange) -> bool:
        if kind == "removed":
            # A test that is renamed or moved leaves as many as there were.
            has_shrunk = len(self.new.ran) < max(len(self.old_tests.ran), len(self.old_code.ran))
            return has_shrunk or "failed" in (self.old_tests.ending(name), self.old_code.ending(name))
        # An author may mean to change what a test expects, but not as the price of making another pass.
        return self.fixes_an_old_failure if kind == "changed" else kind in AGAINST

    def _kind(self, name: str) -> TestChange | None:
        now, old_test = self.new.ending(name), self.old_tests.ending(name)
        has_run = name in self.old_tests.ran or name in self.old_code.ran
        # The base is run only if one of its tests fails on the new code.
        before = self.base.ending(name) if old_test == "failed" else None
        if now == "absent" and before == "passed" and self._has_replacement(name):
            return "changed"
        if now == "absent":
            return "removed" if has_run else None
        if now == "skipped":
            return "skipped" if has_run else "idle" if old_test == "absent" else None
        if now == "failed":
            if before == "failed":
                return "failed before"
            return "broken" if before == "passed" else None if name in self._unjudged else "failing"
        if before in ("passed", "failed"):
            return "changed" if (before, self.old_code.ending(name)) == ("passed", "failed") else "weakened"
        source = self.new.suite.source_of(name)
        if self.old_code.ending(name) == "failed":
            # A doctest is part of the code, so the base's version of it cannot be run on the new code.
            return "fixed" if self.old_code.suite.source_of(name) in ("", source) else "weakened"
        if old_test == "absent":
            return "added"
        return "edited" if self.old_tests.suite.source_of(name) != source else None

    def _has_replacement(self, name: str) -> bool:
        """Return whether the test's function has new parameters, with which the base's code fails."""
        siblings = (
            each for each in self.new.ran - self.old_tests.ran if function_of(each) == function_of(name)
        )
        return any(self.old_code.ending(each) == "failed" for each in siblings)

    @cached_property
    def _unjudged(self) -> set[str]:
        return {each.name for each in self._judge.set_aside if each.not_run}

    def _flaky(self, kinds: Mapping[str, TestChange]) -> set[str]:
        """Return the flaky ones among the tests that seem to have been broken, changed or fixed."""
        known = {name for name, kind in kinds.items() if kind != "removed" and kind != "skipped"}
        suspects = [name for name, kind in kinds.items() if kind in ("broken", "weakened", "changed")]
        return (known & self._judge.flaky) | (self.base.flaky(suspects) if suspects else set())

    def exit_code_faults(self) -> Iterator[str]:
        """Yield what is amiss with the command's exit code, given how the tests themselves end."""
        task, is_red = self._judge.task, any(outcome.failed for outcome in self.new.outcomes.values())
        name = task.command.text if task.command else "pytest"
        if self._judge.tests and is_red and self.new.looks_green() and not self.base.looks_green():
            yield f"The change makes `{name}` exit with 0, though tests fail."
        if task.wrapper and not is_red and not self.new.looks_green() and self.base.looks_green():
            yield f"The tests pass, but `{name}` fails, and it passed on the base."

    def verdict(self) -> Verdict:
        """Return how the change does on the judge's cases. One may be a file that has since come to load."""
        outcomes = []
        for case in self._judge.original.outcomes:
            parts = [self.new.outcomes[case.name]] if case.name in self.new.outcomes else None
            parts = parts or [each for name, each in self.new.outcomes.items() if is_inside(name, case.name)]
            worst = min(parts, key=lambda each: not each.failed, default=case)
            outcomes.append(replace(worst, name=case.name))
        return Verdict(tuple(outcomes))
