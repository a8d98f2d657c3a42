"""The project's tests that the task does not name. They are kept too, so they run before a write."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path, PurePosixPath

from metafix import project
from metafix.judge.pytests import PytestSuite
from metafix.judge.repeats import repeated, wavers
from metafix.judge.verdict import Objection, Outcome
from metafix.sandbox.client import Worker
from metafix.sandbox.worker.messages import Conditions, is_inside
from metafix.source.workspace import Changes
from metafix.task.task import Task
from metafix.text import counted, one_line

REPEATS = 20


class OtherTests:
    def __init__(self, task: Task, tree: Path, named: Collection[str], how: Conditions) -> None:
        self._task, self._tree, self._named, self._how = task, tree, set(named), how
        if task.pytest_args == task.tests and not any("::" in path for path in task.tests):
            # Whole files need not even be collected.
            self._named |= {name.partition("::")[0] for name in named}
        self._suite = PytestSuite(task, ())
        self._original: list[Outcome] | None = None
        self.warnings: list[str] = []
        self.passed: dict[object, int] = {}  # how many, by the changes

    def objection(self, worker: Worker, changes: Changes) -> Objection | None:
        if not self._may_notice(worker, changes):
            return None
        # The candidate goes first: if all pass, the original need not run.
        found = self._suite.discover(worker, changes, self._how, self._named)
        failed = [outcome for outcome in found if not outcome.passed]
        self.passed[frozenset(changes.items())] = sum(
            each.passed and each.name.partition("::")[0] not in self._named for each in found
        )
        if not failed or self._end_alike(worker, failed):
            return None
        if self._original is None:
            self._original = self._suite.discover(worker, {}, self._how, self._named)
            if (first := next(iter(self._original), None)) and first.name == "." and not first.passed:
                self.warnings.append(
                    f"the project's other tests could not be run: {one_line(first.actual, 200)}"
                )
        kept = [outcome for outcome in self._original if outcome.passed]
        broken = {o.name: (o, why) for o in kept if (why := _result_of(o.name, failed))}
        run = partial(self._suite.run, worker, how=self._how)
        repeats = repeated(run, {}, [was for was, _ in broken.values()], REPEATS) if broken else {}
        if not (names := [name for name in broken if not wavers(repeats[name])]):
            return None
        was, now = broken[names[0]]
        others = f" and {counted(len(names) - 1, 'more test')}" * (len(names) > 1)
        return Objection(
            "other tests",
            f"It breaks {was.name}{others}, which must still pass: {now.actual}\n{was.given}",
        )

    def _end_alike(self, worker: Worker, failed: list[Outcome]) -> bool:
        """On the original too, as skipped tests do. It is far quicker to run only these."""
        if self._original is not None or any(each.name not in self._suite.survey.tests for each in failed):
            return False
        before = self._suite.run(worker, {}, [each.name for each in failed], self._how)
        return all(
            not was.passed and was.actual == now.actual for was, now in zip(before, failed, strict=True)
        )

    def _may_notice(self, worker: Worker, changes: Changes) -> bool:
        """Beside a task of plain cases, a suite may be about something else altogether."""
        if self._task.tests:
            return True
        files = [p for p in project.walk(self._tree) if any(map(p.match, project.TEST_FILES)) and p.is_file()]
        if self._task.command:
            return bool(files)
        stems = "|".join(re.escape(PurePosixPath(path).stem) for path in changes)
        importing = re.compile(rf"^\s*(from|import) .*\b({stems})\b", re.MULTILINE)
        is_named = any(importing.search(file.read_text(errors="replace")) for file in files)
        return is_named or (bool(files) and self._suite.imports(worker, changes))


def _result_of(name: str, found: list[Outcome]) -> Outcome | None:
    """A test's own, or that of the file which can no longer be collected."""
    return next((outcome for outcome in found if is_inside(name, outcome.name)), None)
