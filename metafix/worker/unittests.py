"""Runs unittest's tests inside the user's own command, so that Django or a script sets them up as always."""

from __future__ import annotations

import copy
import os
import sys
import traceback
import unittest
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from .fork import Fork, TimeLimitHit
from .messages import (
    STALE_MARKER,
    ItemResult,
    Program,
    RaisedError,
    TestRun,
    UnittestJob,
    UnittestScreenJob,
    WantedTest,
)
from .project import file_of
from .screen import CaseCheck, Screener
from .scripts import start
from .session import Session, find
from .survey import survey


def run(job: UnittestJob | UnittestScreenJob, fork: Fork) -> None:
    (
        _ScreeningSession(job, fork) if isinstance(job, UnittestScreenJob) else UnittestSession(job, fork)
    ).main()


class _Item:
    def __init__(self, test: Any) -> None:
        self.test, kind = test, type(test)
        if doctest := getattr(test, "_dt_test", None):
            self.dtest, self.path, self.title = doctest, doctest.filename or "", doctest.name
        else:
            self.function = getattr(kind, test._testMethodName, None)
            self.path = file_of(sys.modules.get(kind.__module__))
            self.title = f"{kind.__name__}::{test._testMethodName}"


class UnittestSession(Session, unittest.TestResult):
    """Takes the place of unittest's runner, and is the result to which its tests report."""

    def __init__(self, job: UnittestJob, fork: Fork) -> None:
        Session.__init__(self, job, fork)
        unittest.TestResult.__init__(self)
        self._folder = os.path.join(self.project.root, job.folder)
        self._item: Any = None
        self._run_by_text = unittest.TextTestRunner.run
        self._set_up_as: ItemResult[TestRun] | None = None  # how setting up the class or module ended

    def main(self) -> None:
        first, *rest = self.job.arguments
        program = Program("", module=rest.pop(0)) if first == "-m" else Program(first)
        self.project.protect(os.path.join(self.project.root, program.path))
        os.chdir(self._folder)
        sys.path += self.project.fallback_path()
        loader: Any = unittest.loader
        loader._make_failed_test = partial(self._note_unloadable, loader._make_failed_test)
        unittest.TextTestRunner.run = self._take_over  # type: ignore[method-assign, assignment]
        ending = self.fork.load(partial(self._start, program, rest))
        self.finish(ending, "unittest")

    def _start(self, program: Program, arguments: list[str]) -> None:
        try:
            if isinstance(error := start(program, arguments, self.project), BaseException):
                raise error
        except Exception as error:
            self._failure = self._unloadable(error)

    def _note_unloadable(self, make: Any, module: str, *rest: Any) -> Any:
        """Keep the error of a module that cannot be imported, of which unittest keeps only the text."""
        stem = module.replace(".", "/")
        paths = (os.path.join(folder, stem + end) for folder in sys.path for end in (".py", ""))
        error = sys.exc_info()[1] or rest[0]
        # A module that was named on the command line is known only by its last part.
        frames = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
        named = (path for path in frames if path.endswith(f"/{stem}.py"))
        path = next(filter(os.path.exists, [*named, *paths]), None)
        name = os.path.relpath(path, self.project.root) if path else module
        suite, message = make(module, *rest)
        # The loader tries each dotted name as a module first, so only what reaches the runner has failed.
        next(_flat(suite)).unloadable = {name: self._unloadable(error)}
        return suite, message

    def _take_over(self, suite: Any) -> unittest.TestResult:
        unittest.TextTestRunner.run = self._run_by_text  # type: ignore[method-assign]
        for test in _flat(suite):
            self._uncollected.update(getattr(test, "unloadable", {}))
        items = [_Item(test) for test in _flat(suite) if type(test).__module__ != "unittest.loader"]
        for item in items:
            if not hasattr(item, "dtest"):
                self.project.protect(item.path)
        self.serve(self.named(items))
        return unittest.TestResult()

    def serve(self, collected: dict[str, Any]) -> None:
        self.run_wanted(collected, survey(self.project, collected) if self.job.survey else None)

    def name(self, item: Any) -> str:
        return f"{os.path.relpath(item.path or '.', self.project.root)}::{item.title}"

    def run_test(self, item: Any, following: Any) -> None:
        self._item, self._result = item, ItemResult(TestRun("missing"))
        # A suite tears down the last class and module only if it is the outermost.
        self._testRunEntered = following is not None
        unittest.TestSuite([copy.copy(item.test)]).run(self)
        if following is None:
            self._previousTestClass = None
        if self._stop:
            raise self._stop
        if self._result.value == TestRun("missing") and self._set_up_as:  # unittest reports that only once
            self._result = self._set_up_as
        self._result.output = self.fork.take_output()[0]

    def addSuccess(self, test: Any) -> None:
        self._result.value = TestRun("passed")

    def addSkip(self, test: Any, reason: str) -> None:
        if not self._result.error:
            self._result.value = TestRun("skipped", f"was skipped: {reason[:200]}")
            self._note_set_up(test)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self._result.value = TestRun("skipped", "was marked expectedFailure")

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._result.value = TestRun("skipped", STALE_MARKER)

    def addError(self, test: Any, err: Any) -> None:
        if isinstance(error := err[1], (TimeLimitHit, MemoryError)):
            self._stop = error
        elif not self._result.error:
            self.note_failure(error, self._item, [])
            self._note_set_up(test)

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err and not self._result.error:
            self.addError(test, err)
            if error := self._result.error:
                self._result.error = replace(
                    error, message=f"{error.message}\nin the subtest {subtest._subDescription()}"
                )

    def _note_set_up(self, test: Any) -> None:
        if not isinstance(test, unittest.TestCase):
            self._set_up_as = self._result


class _ScreeningSession(UnittestSession):
    def __init__(self, job: UnittestScreenJob, fork: Fork) -> None:
        super().__init__(UnittestJob([], job.how, job.arguments, folder=job.folder), fork)
        self._batches = job

    def serve(self, collected: dict[str, Any]) -> None:
        items = [find(collected, case) for case in self._batches.cases if isinstance(case, WantedTest)]
        cases: list[CaseCheck] = [partial(self._passes, item) if item else bool for item in items]
        self.has_started = True
        self.fork.ready()
        Screener(self._batches, self.fork, cases).serve()
        os._exit(0)

    def _passes(self, item: Any) -> bool:
        self._stop = None
        self.run_test(item, None)
        return self._result.returned and self._result.value == TestRun("passed")

    def note_failure(self, error: BaseException, item: Any, compared: list[Any]) -> None:
        """Note no detail, since describing a failure takes far longer than finding it."""
        self._result.error = RaisedError([], "")


def _flat(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    else:
        for part in suite:
            yield from _flat(part)
