"""Runs the job's tests in the job's order, and reports each as it ends."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from .assertions import compared_in, encoded
from .channel import Channel
from .jobs import PytestJob, WantedTest
from .messages import ItemResult, RaisedError, TestRun, function_of, is_inside
from .observe import OUTPUT_KEPT, Instruments, TimeLimitHit
from .project import Project
from .pytest_plugin import Plugin, Wrapper, skip_reason
from .pytest_survey import doctest_of, survey
from .tracing import Tracer
from .values import brief, render

LONGEST_OPERAND = 150
# pytest's own comparison can take minutes over values that are any longer, above all where CI is set.
LONGEST_EXPLAINED = 2000


class _Tracing:
    """Traces a test and its fixtures, and little of pytest, which makes far more calls than most tests."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Wrapper:
        self._tracer.resume()
        yield
        sys.settrace(None)

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


class RunPlugin(Plugin):
    def __init__(self, job: PytestJob, project: Project, instruments: Instruments, channel: Channel) -> None:
        super().__init__(job, project, instruments)
        self.has_started = False  # whether collection is over
        self._channel = channel
        self._result: ItemResult[TestRun] = ItemResult()  # of the test that is running
        self._compared: list[Any] = []
        self._stop: BaseException | None = None
        self._last: ItemResult[TestRun] | None = None
        self._is_narrow, self._left_out = job.narrow, set(job.left_out)
        self._files = {
            Path(os.path.normpath(f"{project.root}/{i.name.partition('::')[0]}")) for i in job.items
        }
        self._folders = {folder for file in self._files for folder in file.parents}
        self._words = {word for item in job.items for word in function_of(item.name).split("::")}

    def main(self) -> ItemResult[Any]:
        failure = super().main()
        if self._last:  # held back until now, since the fork ends with it and plugins have yet to tidy up
            self._channel.share_libraries()
            self._channel.send(self._last, spoiled=True)
        return failure

    def pytest_configure(self, config: Any) -> None:
        if self.instruments.tracer:
            config.pluginmanager.register(_Tracing(self.instruments.tracer))

    # With `narrow`, pytest is configured by the paths that the user named but collects only what is needed.

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        if self._is_narrow:
            session.config.args = sorted(map(str, self._files))

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if os.path.relpath(collection_path, self.project.root) in self._left_out:
            return True
        is_needed = collection_path in self._files or collection_path in self._folders
        return True if self._is_narrow and not is_needed and collection_path.stem != "__init__" else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        if self._is_narrow and name not in self._words:
            is_function = type(obj) is type(function_of) and collector.funcnamefilter(name)
            if is_function or (issubclass(type(obj), type) and collector.classnamefilter(name)):
                return []
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        collected = self.named(session.items)
        wanted = [each for item in self.job.items for each in self._expanded(item, collected)]
        items = [find(collected, each) for each in wanted]
        self.has_started = True
        # pytest asks every plugin for an explanation, so its own can only be stopped here.
        for hook in session.config.hook.pytest_assertrepr_compare.get_hookimpls():
            if hook.plugin_name == "assertion":
                hook.function = partial(self._explain_if_short, hook.function)
        self._channel.ready(
            wanted, survey(self.project, session.config, collected) if self.job.survey else None
        )
        for index, (each, item) in enumerate(zip(wanted, items)):
            if item is None:
                result, is_spoiled = self._why_missing(each.name), False
            else:
                following = next((items[i] for i in range(index + 1, len(items)) if items[i]), None)
                result, is_spoiled = self._observed(item, following, each.name not in collected)
            if index == len(items) - 1 and not is_spoiled:
                self._last = result
            else:
                self._channel.send(result, is_spoiled)
        return True

    def _expanded(self, item: WantedTest, collected: dict[str, Any]) -> list[WantedTest]:
        """Return the tests that an item stands for."""
        if not item.is_container:
            return [item]
        names = [name for name in [*self.uncollected, *collected] if is_inside(name, item.name)]
        tests = [WantedTest(name) for name in names if name not in self._left_out]
        if not tests and any(is_inside(item.name, name) for name in self.uncollected):
            return [WantedTest(item.name)]
        return tests

    def _observed(self, item: Any, following: Any, is_renamed: bool) -> tuple[ItemResult[TestRun], bool]:
        """The result, and whether fixtures may be half torn down."""
        self._result, self._compared, self._stop = ItemResult(TestRun("missing")), [], None
        doctest = doctest_of(item)
        # A doctest forgets its names once it has run, and a test's own fixtures would outlive a repeat.
        names = dict(item.dtest.globs) if doctest else {}
        ending = self.instruments.run(
            partial(self._run, item, item.parent if following is item else following)
        )
        if doctest:
            item.dtest.globs.update(names)
        if not ending.returned:
            return replace(ending, value=None), True
        result, run = self._result, self._result.value
        assert run
        run.doctest, run.is_renamed = doctest, is_renamed
        needs = result.needs + ending.needs
        return replace(result, seconds=ending.seconds, trace=ending.trace, needs=needs), False

    def _run(self, item: Any, following: Any) -> Any:
        if self.instruments.tracer:
            sys.settrace(None)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if self._stop:
            raise self._stop

    def _why_missing(self, name: str) -> ItemResult[TestRun]:
        whys = (why for container, why in self.uncollected.items() if is_inside(name, container))
        return next(whys, ItemResult(TestRun("missing")))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        error = call.excinfo and call.excinfo.value
        # A doctest wraps what its example raised.
        error = getattr(error, "exc_info", (None, error))[1] if hasattr(item, "dtest") else error
        if isinstance(error, (TimeLimitHit, MemoryError)):
            self._stop = error
        elif report.failed and error is not None and not self._result.error:
            self._result = self.instruments.failure(error)
            statement, line = _statement(error, item)
            self._result.value = TestRun("failed", statement, compared_in(error, self._compared), line)
            if hasattr(item, "dtest") and error.__class__.__module__.endswith("doctest"):
                self._result.error = RaisedError(["AssertionError"], _doctest_detail(report))

    def pytest_runtest_logreport(self, report: Any) -> None:
        result = self._result
        if report.failed:
            if not result.error:
                result.value, result.error = (
                    TestRun("failed"),
                    RaisedError(["Failed"], report.longreprtext[-400:]),
                )
            result.output = (report.capstdout + report.capstderr)[-OUTPUT_KEPT:]
        elif result.error or hasattr(report, "context"):  # a subtest speaks only for itself
            return
        elif hasattr(report, "wasxfail"):
            reason = report.wasxfail.removeprefix("reason: ")
            result.value = TestRun("skipped", f"was marked xfail: {reason}".removesuffix(": "))
        elif report.skipped:
            result.value = TestRun("skipped", skip_reason(report))
        elif report.when == "call":
            result.value = TestRun("passed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> Wrapper:
        """pytest's summary leaves each side some 30 characters, often without the part that differs."""
        self._compared = encoded(left, right) if op == "==" else []
        for explanation in (yield).get_result():
            if explanation:
                explanation[0] = f"{brief(left, LONGEST_OPERAND)} {op} {brief(right, LONGEST_OPERAND)}"

    def _explain_if_short(self, explain: Any, config: Any, op: str, left: object, right: object) -> Any:
        lengths = [len(render(side, 2 * LONGEST_EXPLAINED)) for side in self._compared]
        lengths += [len(side) for side in (left, right) if op == "==" and isinstance(side, str)]
        return explain(config, op, left, right) if max(lengths, default=0) < LONGEST_EXPLAINED else [""]


def find(collected: dict[str, Any], test: WantedTest) -> Any:
    """Return pytest's item for a test, by its name or else by its position."""
    if (test.name in collected and not test.is_shuffled) or test.position is None:
        return collected.get(test.name)
    siblings = [item for name, item in collected.items() if function_of(name) == function_of(test.name)]
    return siblings[test.position] if test.position < len(siblings) else None


def _statement(error: BaseException, item: Any) -> tuple[str, int]:
    """The line of the test that failed, and its number; or the line of its fixture."""
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    function = getattr(item, "function", None)
    test = getattr(function and inspect.unwrap(function), "__code__", None)
    in_test = [(code, line) for code, line in places if code is test]
    in_file = [(code, line) for code, line in places if code.co_filename == str(item.path)]
    for code, line in (in_test or in_file)[:1]:
        return linecache.getline(code.co_filename, line).strip(), line if in_test else 0
    return "", 0


def _doctest_detail(report: Any) -> str:
    text: str = report.longreprtext
    return text[max(0, text.find("Expected")) :].rpartition("\n\n")[0] or text
