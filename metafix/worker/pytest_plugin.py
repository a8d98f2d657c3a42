"""Starts pytest on our terms, and names what it collects."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from .jobs import PytestJob
from .messages import ItemResult, TestRun
from .observe import Instruments
from .project import Project

Wrapper = Generator[None, Any, None]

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


class Plugin:
    options: tuple[str, ...] = OPTIONS

    def __init__(self, job: PytestJob, project: Project, instruments: Instruments) -> None:
        self.job, self.project, self.instruments = job, project, instruments
        self.uncollected: dict[str, ItemResult[TestRun]] = {}  # why, by the name of the file or class
        self._failure: ItemResult[TestRun] | None = None
        self._file_names: dict[Path, str] = {}

    def main(self) -> ItemResult[Any]:
        """Gives the cause, if one is known, of pytest stopping early."""
        sys.argv = ["pytest", *self.job.arguments]
        arguments = [*self.options, *self.job.arguments]
        ending = self.instruments.load(lambda: pytest.main(arguments, plugins=[self]))
        return self._failure or ending

    def name(self, node: Any) -> str:
        """A node id, but from the project's root, wherever pytest's rootdir is."""
        if node.path not in self._file_names:
            self._file_names[node.path] = os.path.relpath(node.path, self.project.root)
        inside = "".join(node.nodeid.partition("::")[1:])
        return self._file_names[node.path] + inside.replace(self.project.setup.prefix, "")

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
            self.uncollected[self.name(collector)] = ItemResult(TestRun("skipped", skip_reason(report)))
        elif report.failed:
            self.uncollected[self.name(collector)] = self._unloadable(report.call.excinfo.value)

    def pytest_internalerror(self, excinfo: Any) -> None:
        self._failure = self._unloadable(excinfo.value)

    def _unloadable(self, error: BaseException) -> ItemResult[TestRun]:
        while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
            error = error.__cause__
        failure = self.instruments.failure(error)
        failure.on_import = True
        files = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        for file, line in [place for place in files if self.project.is_own(place[0])][-1:]:
            if failure.error and not failure.frames:
                place = f"{os.path.relpath(file, self.project.root)}:{line}"
                failure.error = replace(failure.error, message=f"{failure.error.message} (at {place})")
        return failure


def skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
    return "was skipped: " + str(reason).removeprefix("Skipped: ")[:200]


def _overrule(options: Any) -> None:
    vars(options).update({name: value for name, value in OVERRULED.items() if hasattr(options, name)})
