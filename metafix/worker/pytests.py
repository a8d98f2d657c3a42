"""Runs tests in one pytest session, in the job's order, and reports each as it ends."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import pytest

from .failures import compared_in, encode_sides
from .fork import OUTPUT_KEPT, Fork, TimeLimitHit
from .messages import (
    ItemResult,
    PytestJob,
    RaisedError,
    RunFault,
    TestRun,
    WantedTest,
    function_of,
    is_inside,
)
from .pytest_survey import doctest_of, survey
from .tracing import Tracer
from .values import brief, render

if int(pytest.__version__.partition(".")[0]) < 7:
    raise RuntimeError(f"pytest {pytest.__version__} is too old; install 7.0 or newer")

MESSAGE_KEPT = 1000
LONGEST_OPERAND = 150
# pytest's own comparison can take minutes over values that are any longer, above all where CI is set.
LONGEST_EXPLAINED = 2000
OPTIONS = (
    *("--tb=native", "--color=no", "--no-header", "--no-summary"),
    # A plugin that the worker has preloaded can no longer have its assertions rewritten.
    *("-W", "ignore::pytest.PytestAssertRewriteWarning"),
)
# By the names that pytest and its plugins give their options, which hold however an option was spelt.
OVERRULED: dict[str, Any] = {
    # Which tests run, in what order, and in which process
    "maxfail": 0,
    "collectonly": False,
    "setuponly": False,
    "setupplan": False,
    "testmon": False,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "forked": False,
    "randomly_reorganize": False,
    "random_order_enabled": False,
    "random_order_bucket": "none",
    # The same verdict every time
    "update_snapshots": False,
    "randomly_seed": 0,
    "hypothesis_seed": "0",
    # Rivals for the tracer, the timer and the terminal
    "cov_source": [],
    "timeout": 0,
    "usepdb": False,
    "trace": False,
    "benchmark_disable": True,
    "verbose": 0,
    # Reports that nobody would read
    "basetemp": None,
    "debug": None,
    "xmlpath": None,
    "htmlpath": None,
    "json_report": False,
    "report_log": None,
    "allure_report_dir": None,
}
Wrapper = Generator[None, Any, None]


def run(job: PytestJob, fork: Fork) -> None:
    PytestSession(job, fork).main()


class PytestSession:
    """A plugin that overrules some options, narrows collection, and takes over the loop of tests."""

    def __init__(self, job: PytestJob, fork: Fork) -> None:
        self.job, self.fork, self.project = job, fork, fork.project
        self.has_started = False  # whether collection is over
        self._uncollected: dict[str, ItemResult[TestRun]] = {}  # why, by the name of the file or class
        self._failure: ItemResult[TestRun] | None = None  # of pytest as a whole
        self._result: ItemResult[TestRun] = ItemResult()  # of the test that is running
        self._last: ItemResult[TestRun] | None = None
        self._compared: list[Any] = []
        self._stop: BaseException | None = None
        self._left_out = set(job.left_out)
        files = {test.name.partition("::")[0] for test in job.items}
        self._files = {Path(os.path.normpath(f"{self.project.root}/{file}")) for file in files}
        self._folders = {folder for file in self._files for folder in file.parents}
        self._words = {word for test in job.items for word in function_of(test.name).split("::")}

    def main(self, *options: str) -> None:
        """Run pytest, and report the cause if it stops early."""
        fork, arguments = self.fork, self.job.arguments
        if not arguments:
            os.chdir(self.project.tree)
            sys.path.insert(0, self.project.tree)
        sys.path += self.project.fallback_path()
        sys.argv = ["pytest", *arguments]
        ending = fork.load(lambda: pytest.main([*OPTIONS, *options, *arguments], plugins=[self]))
        if self._last:  # held back until now, since the fork ends with it and plugins have yet to tidy up
            fork.send(self._last, spoiled=True)
        failure: ItemResult[Any] = self._failure or ending
        if failure.returned:
            lines = fork.take_output(MESSAGE_KEPT)[0].splitlines()
            said = "\n".join(line for line in lines if not line.startswith(("==", "collect")))
            failure.fault = RunFault("crash", f"pytest stopped: {said.strip()}")
        failure.value, failure.on_import = None, not self.has_started
        if self.has_started:  # one test bears this, and the rest have another fork
            fork.send(failure, spoiled=True)
        fork.fail_all(failure)

    def name(self, node: Any) -> str:
        """Return a node's id, but from the project's root, wherever pytest's rootdir is."""
        inside = "".join(node.nodeid.partition("::")[1:])
        return os.path.relpath(node.path, self.project.root) + inside.replace(self.project.setup.prefix, "")

    def named(self, items: list[Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for item in items:
            name = self.name(item)
            while name in found:
                name += "'"
            found[name] = item
        return found

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        _overrule(early_config.known_args_namespace)
        outcome = yield
        if outcome.excinfo:
            self._failure = self._unloadable(outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        _overrule(config.option)
        # It would hide what is flaky, and wherever xdist is installed it opens a socket as it starts.
        if config.pluginmanager.has_plugin("rerunfailures"):
            config.pluginmanager.unregister(name="rerunfailures")
            config.addinivalue_line("markers", "flaky: is run once all the same")
        yield

    def pytest_collectstart(self, collector: Any) -> None:
        # Not a module that is only searched for doctests, which is the project's code.
        if isinstance(collector, pytest.Module) and type(collector).__name__ != "DoctestModule":
            self.project.protect(str(collector.path))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        report = (yield).get_result()
        if report.skipped:
            self._uncollected[self.name(collector)] = ItemResult(TestRun("skipped", _skip_reason(report)))
        elif report.failed:
            self._uncollected[self.name(collector)] = self._unloadable(report.call.excinfo.value)

    def pytest_internalerror(self, excinfo: Any) -> None:
        self._failure = self._unloadable(excinfo.value)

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

    def pytest_configure(self, config: Any) -> None:
        if self.fork.tracer:
            config.pluginmanager.register(_Tracing(self.fork.tracer))

    # With `narrow`, pytest is configured by the paths that the user named but collects only what is needed.

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        if self.job.narrow:
            session.config.args = sorted(map(str, self._files))

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if os.path.relpath(collection_path, self.project.root) in self._left_out:
            return True
        is_needed = collection_path in self._files or collection_path in self._folders
        return True if self.job.narrow and not is_needed and collection_path.stem != "__init__" else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        if self.job.narrow and name not in self._words:
            is_function = type(obj) is FunctionType and collector.funcnamefilter(name)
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
        self.fork.ready(wanted, survey(self.project, session.config, collected) if self.job.survey else None)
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
        return True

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
        self._result, self._compared, self._stop = ItemResult(TestRun("missing")), [], None
        # A test's own fixtures would outlive a repeat.
        ending = self.fork.run(partial(self.run_test, item, item.parent if following is item else following))
        if not ending.returned:
            return replace(ending, value=None), True
        result, run = self._result, self._result.value
        assert run
        run.doctest, run.is_renamed = doctest_of(item), is_renamed
        needs = result.needs + ending.needs
        return replace(result, seconds=ending.seconds, trace=ending.trace, needs=needs), False

    def run_test(self, item: Any, following: Any) -> Any:
        if self.fork.tracer:
            sys.settrace(None)
        names = dict(item.dtest.globs) if hasattr(item, "dtest") else {}
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if names:  # a doctest forgets them once it has run
            item.dtest.globs.update(names)
        if self._stop:
            raise self._stop

    def _why_missing(self, name: str) -> ItemResult[TestRun]:
        whys = (why for container, why in self._uncollected.items() if is_inside(name, container))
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
            self._result = self.fork.failure(error)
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
            result.value = TestRun("skipped", _skip_reason(report))
        elif report.when == "call":
            result.value = TestRun("passed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> Wrapper:
        """Keep the two sides, and show more of each than the 30 characters of pytest's summary."""
        self._compared = encode_sides(left, right) if op == "==" else []
        for explanation in (yield).get_result():
            if explanation:
                explanation[0] = f"{brief(left, LONGEST_OPERAND)} {op} {brief(right, LONGEST_OPERAND)}"

    def _explain_if_short(self, explain: Any, config: Any, op: str, left: object, right: object) -> Any:
        lengths = [len(render(side, 2 * LONGEST_EXPLAINED)) for side in self._compared]
        lengths += [len(side) for side in (left, right) if op == "==" and isinstance(side, str)]
        return explain(config, op, left, right) if max(lengths, default=0) < LONGEST_EXPLAINED else [""]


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


def find(collected: dict[str, Any], test: WantedTest) -> Any:
    """Return pytest's item for a test, by its name or else by its position."""
    if (test.name in collected and not test.is_shuffled) or test.position is None:
        return collected.get(test.name)
    siblings = [item for name, item in collected.items() if function_of(name) == function_of(test.name)]
    return siblings[test.position] if test.position < len(siblings) else None


def _statement(error: BaseException, item: Any) -> tuple[str, int]:
    """Return the test's line that failed and its number, or else the line of its fixture."""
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


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
    return "was skipped: " + str(reason).removeprefix("Skipped: ")[:200]


def _overrule(options: Any) -> None:
    vars(options).update({name: value for name, value in OVERRULED.items() if hasattr(options, name)})
