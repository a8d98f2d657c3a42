"""The project's tests that the task does not name. They are kept too, so they run before a write."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from metafix import project
from metafix.judge.causes import Causes
from metafix.judge.open_view import FAILS_OUTSIDE
from metafix.judge.repeats import repeated, wavers
from metafix.judge.suites import Resources
from metafix.judge.suites.pytests import PytestSuite
from metafix.judge.verdict import Objection, Outcome
from metafix.judge.workers import ONLY_CONTAINED, ONLY_ORIGINAL, Workers, passed_without_variable
from metafix.records import SetAside
from metafix.sandbox.refusals import LEAVE_THE_SANDBOX
from metafix.source.workspace import Patch
from metafix.task.task import Task
from metafix.text import counted, one_line
from metafix.worker.messages import Conditions, function_of, is_inside

REPEATS = 20


class OtherTests:
    """They run in the last worker, which may be the open view. So nothing of their outcomes is passed on."""

    def __init__(
        self,
        task: Task,
        workers: Workers,
        causes: Causes,
        named: Collection[str],
        how: Conditions,
        resources: Resources,
    ) -> None:
        self._task, self._workers, self._causes = task, workers, causes
        self._named, self._how = set(named), how
        if task.pytest_args == task.tests and not any("::" in path for path in task.tests):
            # Whole files need not even be collected.
            self._named |= {name.partition("::")[0] for name in named}
        self._new_suite = partial(PytestSuite, replace(task, pytest_args=()), resources)
        self._suite = self._new_suite()
        self._original: list[Outcome] | None = None
        self.warnings: list[str] = []
        self.passed: dict[object, int] = {}  # how many, by the changes

    def check(self, changes: Patch) -> tuple[Objection | None, list[SetAside]]:
        """Return an objection if `changes` break a test, and the tests that could not be run on them."""
        if not self._may_notice(changes):
            return None, []
        # The candidate goes first: if all pass, the original need not run.
        worker = self._workers.last
        found = self._suite.discover(
            worker, changes, replace(self._how, watch=not worker.is_open), self._named
        )
        not_run = list(passed_without_variable(found))
        failed = [outcome for outcome in found if not outcome.passed]
        self.passed[frozenset(changes.items())] = sum(
            each.passed and each.name.partition("::")[0] not in self._named for each in found
        )
        if not failed:
            return None, not_run
        before = self._on_original(failed)
        broken = [was for was in before if was.passed and _result_of(was.name, failed)]
        not_run += self._not_run(changes, [was for was in before if not was.passed])
        if broken and self._workers.restricts(changes):
            # Now that the original has run them, the commands that they start are allowed.
            broken = self._failing(changes, broken, self._how)
            blocked = self._failing({}, broken, replace(self._how, is_experiment=True))
            not_run += [SetAside(was.name, *ONLY_CONTAINED, not_run=True) for was in blocked]
            broken = [was for was in broken if was not in blocked]
        repeats = repeated(partial(self._suite.run, self._workers.last, how=self._how), {}, broken, REPEATS)
        names = [was.name for was in broken if not wavers(repeats[was.name])]
        return self._objection(changes, names) if names else None, not_run

    def _on_original(self, failed: Sequence[Outcome]) -> list[Outcome]:
        """Return the original's outcomes: of `failed` alone if those end alike, as skipped tests do."""
        worker, how = self._workers.last, replace(self._how, watch=True)
        if self._original is None and all(each.name in self._suite.survey.tests for each in failed):
            before = self._suite.run(worker, {}, [each.name for each in failed], how)
            if all(
                not was.passed and was.actual == now.actual for was, now in zip(before, failed, strict=True)
            ):
                return before
        if self._original is None:
            self._original = self._suite.discover(worker, {}, how, self._named)
            if any(each.name == "." and not each.passed for each in self._original):
                self.warnings.append("the project's other tests could not be run; `pytest` shows why")
        return self._original

    def _failing(self, changes: Patch, tests: Sequence[Outcome], how: Conditions) -> list[Outcome]:
        names = [test.name for test in tests]
        runs = self._suite.run(self._workers.last, changes, names, how) if names else []
        return [test for test, run in zip(tests, runs, strict=True) if not run.passed]

    def _not_run(self, changes: Patch, failing: Sequence[Outcome]) -> Iterator[SetAside]:
        """Yield those of the original's failures in the last worker that only the sandbox may have caused."""
        workers = self._workers
        blocked = [
            was.name for was in failing if was.is_unknown or (workers.is_on and self._causes.refusal(was))
        ]
        others = [was.name for was in failing if was.name not in blocked]
        if blocked and workers.last.is_open:
            # The closed view has a home folder that can be written, which the open one may lack.
            runs = self._suite.run(workers.warm, changes, blocked, self._how)
            blocked = [run.name for run in runs if not run.passed]
        for name in blocked:
            cause = "needs something that the sandbox blocks, or does not finish"
            yield SetAside(function_of(name), cause, LEAVE_THE_SANDBOX, not_run=True)
        if others and not workers.last.is_open and workers.open:
            for run in self._suite.run(workers.open, {}, others, self._how):
                if run.passed:
                    yield SetAside(run.name, *ONLY_ORIGINAL, not_run=True)

    def _objection(self, changes: Patch, names: Sequence[str]) -> Objection:
        """Describe the first broken test as the closed view shows it, since only that may be told."""
        name, worker, suite = names[0], self._workers.warm, self._new_suite()
        found = suite.discover(worker, changes, self._how, self._named)
        now = _result_of(name, [outcome for outcome in found if not outcome.passed])
        shown = one_line(name if now and now.name == name else function_of(name), 300)
        others = f" and {counted(len(names) - 1, 'more test')}" if len(names) > 1 else ""
        start = f"It breaks {shown}{others}, which must still pass"
        if not now:
            return Objection("other tests", f"{start}: it {FAILS_OUTSIDE}")
        quoted = suite.run(worker, changes, [now.name], replace(self._how, trace=True, values=True))
        return Objection("other tests", f"{start}: {now.actual}\n{now.given}", tuple(quoted))

    def _may_notice(self, changes: Patch) -> bool:
        """Beside a task of plain cases, a suite may be about something else altogether."""
        if self._task.tests:
            return True
        paths = project.walk(self._workers.sandbox.tree)
        files = [path for path in paths if any(map(path.match, project.TEST_FILES)) and path.is_file()]
        if self._task.command:
            return bool(files)
        stems = "|".join(re.escape(PurePosixPath(path).stem) for path in changes)
        importing = re.compile(rf"^\s*(from|import) .*\b({stems})\b", re.MULTILINE)
        is_named = any(importing.search(file.read_text(errors="replace")) for file in files)
        return is_named or (bool(files) and self._suite.imports(self._workers.last, changes))


def _result_of(name: str, found: Sequence[Outcome]) -> Outcome | None:
    """Return a test's own outcome, or that of the file which can no longer be collected."""
    return next((outcome for outcome in found if is_inside(name, outcome.name)), None)
