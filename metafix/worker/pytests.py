"""Runs tests in one pytest session, in the job's order, and reports each as it ends."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Generator
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import pytest

from .failures import encode_sides
from .fork import OUTPUT_KEPT, Fork, TimeLimitHit
from .messages import (
    STALE_MARKER,
    ItemResult,
    PytestJob,
    RaisedError,
    TestRun,
    function_of,
)
from .session import Session
from .survey import pytest_survey
from .tracing import Tracer
from .values import brief, render

if int(pytest.__version__.partition(".")[0]) < 7:
    raise RuntimeError(f"pytest {pytest.__version__} is too old; install 7.0 or newer")

LONGEST_OPERAND = 150
# pytest's own comparison can take minutes over values that are any longer, above all where CI is set.
LONGEST_EXPLAINED = 2000
# For the garbage collector until the tests begin, since nearly all that is made by then is kept.
COLLECTING_THRESHOLD = 50_001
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


class PytestSession(Session):
    """A plugin that overrules some options, narrows collection, and takes over the loop of tests."""

    def __init__(self, job: PytestJob, fork: Fork) -> None:
        super().__init__(job, fork)
        self._compared: list[Any] = []
        self._threshold = gc.get_threshold()[0]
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
        gc.set_threshold(COLLECTING_THRESHOLD)
        ending = fork.load(lambda: pytest.main([*OPTIONS, *options, *arguments], plugins=[self]))
        self.finish(ending, "pytest")

    def name(self, node: Any) -> str:
        """Return a node's id, but from the project's root, wherever pytest's rootdir is."""
        inside = "".join(node.nodeid.partition("::")[1:])
        return os.path.relpath(node.path, self.project.root) + inside.replace(self.project.setup.prefix, "")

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

    def pytest_configure(self, config: Any) -> None:
        if self.fork.tracer:
            config.pluginmanager.register(_Tracing(self.fork.tracer))

    # With `narrow`, pytest is configured by the paths that the user named but collects only what is needed.

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        if self.job.narrow:
            # A folder is listed again for each file that is named in it, so it stands for them where it can.
            given = {Path(os.path.abspath(each.partition("::")[0])) for each in session.config.args}
            folders = set() if given & self._files else given & self._folders
            files = {file for file in self._files if folders.isdisjoint(file.parents)}
            session.config.args = sorted(map(str, folders | files))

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
        if gc.get_threshold()[0] == COLLECTING_THRESHOLD:  # or the project has chosen its own
            gc.set_threshold(self._threshold)
        # pytest asks every plugin for an explanation, so its own can only be stopped here.
        for hook in session.config.hook.pytest_assertrepr_compare.get_hookimpls():
            if hook.plugin_name == "assertion":
                hook.function = partial(self._explain_if_short, hook.function)
        self.run_wanted(
            collected, pytest_survey(self.project, session.config, collected) if self.job.survey else None
        )
        gc.freeze()  # pytest ends with several collections of garbage, which no test's result depends on
        return True

    def run_test(self, item: Any, following: Any) -> Any:
        self._compared = []
        if self.fork.tracer:
            sys.settrace(None)
        # A test's own fixtures would outlive a repeat.
        following = item.parent if following is item else following
        if not hasattr(item, "dtest"):  # pytest's account of a failure is not read, and takes long to write
            item.repr_failure = lambda error, *_, **__: error.typename
        names = dict(item.dtest.globs) if hasattr(item, "dtest") else {}
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if names:  # a doctest forgets them once it has run
            item.dtest.globs.update(names)
        if self._stop:
            raise self._stop

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        error = call.excinfo and call.excinfo.value
        # A doctest wraps what its example raised.
        error = getattr(error, "exc_info", (None, error))[1] if hasattr(item, "dtest") else error
        if isinstance(error, (TimeLimitHit, MemoryError)):
            self._stop = error
        elif report.failed and error is not None and not self._result.error:
            self.note_failure(error, item, self._compared)
            if hasattr(item, "dtest") and error.__class__.__module__.endswith("doctest"):
                self._result.error = RaisedError(["AssertionError"], _doctest_detail(report))

    def pytest_runtest_logreport(self, report: Any) -> None:
        result = self._result
        if report.failed and report.longreprtext.startswith("[XPASS(strict)]"):
            result.value = TestRun("skipped", STALE_MARKER)
        elif report.failed:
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


def _doctest_detail(report: Any) -> str:
    text: str = report.longreprtext
    return text[max(0, text.find("Expected")) :].rpartition("\n\n")[0] or text


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
    return "was skipped: " + str(reason).removeprefix("Skipped: ")[:200]


def _overrule(options: Any) -> None:
    vars(options).update({name: value for name, value in OVERRULED.items() if hasattr(options, name)})
