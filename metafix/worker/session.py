"""What a session of pytest and one of unittest share: choosing the job's tests, and reporting each."""

from __future__ import annotations

import linecache
import os
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

from .failures import compared_in
from .fork import Fork
from .messages import ItemResult, PytestJob, RunFault, Survey, TestRun, WantedTest, function_of, is_inside
from .survey import doctest_of, function_behind

MESSAGE_KEPT = 1000


class Session(ABC):
    """An item is one collected test. It has a `path`, and a `function` or a doctest's `dtest`."""

    def __init__(self, job: PytestJob, fork: Fork) -> None:
        self.job, self.fork, self.project = job, fork, fork.project
        self.has_started = False  # whether collection is over
        self._uncollected: dict[str, ItemResult[TestRun]] = {}  # why, by the name of the file or class
        self._failure: ItemResult[TestRun] | None = None  # of the runner as a whole
        self._result: ItemResult[TestRun] = ItemResult()  # of the test that is running
        self._last: ItemResult[TestRun] | None = None
        self._report_empty: Callable[[], None] | None = None
        self._stop: BaseException | None = None
        self._left_out = set(job.left_out)

    @abstractmethod
    def name(self, item: Any) -> str:
        """Return a test's id, such as `tests/test_dates.py::Parsing::test_iso`, from the project's root."""

    @abstractmethod
    def run_test(self, item: Any, following: Any) -> Any:
        """Run a test and leave its ending in `_result`. Tear down what `following` does not need."""

    def named(self, items: list[Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for item in items:
            name = self.name(item)
            while name in found:
                name += "'"
            found[name] = item
        return found

    def run_wanted(self, collected: dict[str, Any], survey: Survey | None) -> None:
        wanted = [each for item in self.job.items for each in self._expanded(item, collected)]
        items = [find(collected, each) for each in wanted]
        self.has_started = True
        if not wanted:  # being ready would end the fork, before the runner has dropped its test database
            self._report_empty = partial(self.fork.ready, wanted, survey)
            return
        self.fork.ready(wanted, survey)
        for index, (each, item) in enumerate(zip(wanted, items)):
            if item is None:
                result, is_spoiled = self._why_missing(each.name), False
            else:
                following = next((items[i] for i in range(index + 1, len(items)) if items[i]), None)
                result, is_spoiled = self._observed(item, following, each.name not in collected)
            if index == len(items) - 1 and not is_spoiled:
                self._last = result
            else:
                self.fork.send(result, is_spoiled)

    def finish(self, ending: ItemResult[Any], runner: str) -> None:
        """Report the last test once the runner has ended, or else why it stopped early."""
        fork = self.fork
        if self._report_empty:
            self._report_empty()
        if self._last:  # held back until now, since the fork ends with it and the runner had yet to tidy up
            fork.send(self._last, spoiled=True)
        failure: ItemResult[Any] = self._failure or ending
        if failure.returned:
            lines = fork.take_output(MESSAGE_KEPT)[0].splitlines()
            said = "\n".join(line for line in lines if not line.startswith(("==", "collect")))
            failure.fault = RunFault("crash", f"{runner} stopped: {said.strip()}")
        failure.value, failure.on_import = None, not self.has_started
        if self.has_started:  # one test bears this, and the rest have another fork
            fork.send(failure, spoiled=True)
        fork.fail_all(failure)

    def note_failure(self, error: BaseException, item: Any, compared: list[Any]) -> None:
        self._result = self.fork.failure(error)
        statement, line, frame = _statement(error, item)
        self._result.value = TestRun("failed", statement, compared_in(error, compared), line)
        if frame and self.fork.tracer:
            self.fork.tracer.note_test(frame, re.findall(r"\w+", statement))

    def _unloadable(self, error: BaseException) -> ItemResult[TestRun]:
        while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
            error = error.__cause__
        failure = self.fork.failure(error)
        failure.on_import = True
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        own = [(file, line) for file, line in places if self.project.is_own(file)]
        if own and failure.error and not failure.frames:
            place = f"{os.path.relpath(own[-1][0], self.project.root)}:{own[-1][1]}"
            failure.error = replace(failure.error, message=f"{failure.error.message} (at {place})")
        return failure

    def _expanded(self, item: WantedTest, collected: dict[str, Any]) -> list[WantedTest]:
        """Return the tests that an item stands for."""
        if not item.is_container:
            return [item]
        names = [name for name in [*self._uncollected, *collected] if is_inside(name, item.name)]
        tests = [WantedTest(name) for name in names if name not in self._left_out]
        if not tests and any(is_inside(item.name, name) for name in self._uncollected):
            return [WantedTest(item.name)]
        return tests

    def _observed(self, item: Any, following: Any, is_renamed: bool) -> tuple[ItemResult[TestRun], bool]:
        """Run a test, and return its result and whether fixtures may be half torn down."""
        self._result, self._stop = ItemResult(TestRun("missing")), None
        ending = self.fork.run(partial(self.run_test, item, following))
        if not ending.returned:
            return replace(ending, value=None), True
        result, run = self._result, self._result.value
        assert run
        run.doctest, run.is_renamed = doctest_of(item), is_renamed
        needs = result.needs + ending.needs
        return replace(result, seconds=ending.seconds, trace=ending.trace, needs=needs), False

    def _why_missing(self, name: str) -> ItemResult[TestRun]:
        whys = (why for container, why in self._uncollected.items() if is_inside(name, container))
        return next(whys, ItemResult(TestRun("missing")))


def find(collected: dict[str, Any], test: WantedTest) -> Any:
    """Return the item for a test, by its name or else by its position."""
    if (test.name in collected and not test.is_shuffled) or test.position is None:
        return collected.get(test.name)
    siblings = [item for name, item in collected.items() if function_of(name) == function_of(test.name)]
    return siblings[test.position] if test.position < len(siblings) else None


def _statement(error: BaseException, item: Any) -> tuple[str, int, FrameType | None]:
    """Return the test's line that failed, with its number and frame, or else the line of its fixture."""
    places = list(traceback.walk_tb(error.__traceback__))
    test = None
    with suppress(Exception):  # a doctest has no function
        test = function_behind(item).__code__
    in_test = [(frame, line) for frame, line in places if frame.f_code is test]
    in_file = [(frame, line) for frame, line in places if frame.f_code.co_filename == str(item.path)]
    for frame, line in (in_test or in_file)[:1]:
        return linecache.getline(frame.f_code.co_filename, line).strip(), line if in_test else 0, frame
    return "", 0, None
