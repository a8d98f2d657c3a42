"""What surveying and running tests share: starting pytest on our terms, and naming what it collects."""

from __future__ import annotations

import ast
import os
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.assertion.rewrite import rewrite_asserts

from .children import Children
from .observe import OutOfTime, blocked, describe, frames, observed
from .project import Project
from .supervisor import Channel

Wrapper = Generator[None, Any, None]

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
    "randomly_seed": 0,
    "hypothesis_seed": "0",
    # Rivals for the tracer, the timer and the terminal
    "cov_source": [],
    "timeout": 0,
    "usepdb": False,
    "trace": False,
    "benchmark_disable": True,
    "verbose": 0,
    # Files in the user's tree
    "basetemp": None,
    "log_file": os.devnull,
    "debug": None,
    "xmlpath": None,
    "htmlpath": None,
    "json_report": False,
    "report_log": None,
    "allure_report_dir": None,
    "update_snapshots": False,
}


class Plugin:
    def __init__(self, job: dict[str, Any], project: Project, channel: Channel, children: Children) -> None:
        self.job, self.project, self.channel, self.children = job, project, channel, children
        self.has_started = False  # whether collection is over
        self.test_files: set[str] = set()
        self.uncollected: dict[str, dict[str, Any]] = {}  # why, by the name of the file or class
        self._failure: dict[str, Any] = {}
        self._file_names: dict[Path, str] = {}

    def main(self, arguments: list[str]) -> dict[str, Any]:
        """Returns the cause, if one is known, of pytest stopping early."""
        self.project.prepare = self._with_assertion_detail
        sys.argv = ["pytest", *self.job["paths"]]

        def start() -> dict[str, Any]:
            pytest.main(arguments, plugins=[self])
            return self._failure

        return observed(start, {"seconds": self.job["start_seconds"]}, self.project)

    def name(self, node: Any) -> str:
        """A node id, but from the project's root, wherever pytest's rootdir is."""
        if node.path not in self._file_names:
            self._file_names[node.path] = os.path.relpath(node.path, self.job["root"])
        return self._file_names[node.path] + "".join(node.nodeid.partition("::")[1:])

    def named(self, items: list[Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for item in items:
            name = self.name(item)
            while name in found:
                name += "'"
            found[name] = item
        return found

    def failure(self, error: BaseException) -> dict[str, Any]:
        if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
            error = error.__cause__ or error
        if isinstance(error, OutOfTime):
            return {"fault": f"did not finish within {self.job['start_seconds']:.2g} s"}
        return {"error": describe(error), "frames": frames(error, self.project), "blocked": blocked(error)}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        _overrule(early_config.known_args_namespace)
        early_config._inicache["cache_dir"] = tempfile.mkdtemp()
        outcome = yield
        if outcome.excinfo:
            error = outcome.excinfo[1]
            self._failure = {**self.failure(error), "file": str(getattr(error, "path", ""))}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        _overrule(config.option)
        # Wherever xdist is installed, this plugin opens a socket as it starts.
        if config.pluginmanager.has_plugin("rerunfailures"):
            config.pluginmanager.unregister(name="rerunfailures")
            config.addinivalue_line("markers", "flaky: is run once all the same")
        yield

    def pytest_collectstart(self, collector: Any) -> None:
        # Not a module that is only searched for doctests, which is the project's code.
        if isinstance(collector, pytest.Module) and type(collector).__name__ != "DoctestModule":
            self.test_files.add(os.path.realpath(collector.path))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        report = (yield).get_result()
        if report.skipped:
            self.uncollected[self.name(collector)] = {"skipped": f"was skipped: {skip_reason(report)}"}
        elif report.failed:
            self.uncollected[self.name(collector)] = self.failure(report.call.excinfo.value)

    def pytest_internalerror(self, excinfo: Any) -> None:
        self._failure = self.failure(excinfo.value)

    def _with_assertion_detail(self, path: str, source: str | bytes) -> Any:
        # Never the project's code, whose AssertionErrors must read as they do in use.
        parts = Path(os.path.relpath(path, self.project.tree)).with_suffix("").parts
        is_support = path not in self.project.texts and any(
            part.startswith("test") or part.endswith("test") for part in parts
        )
        if not is_support and path not in self.test_files:
            return source
        tree = ast.parse(source, path)
        rewrite_asserts(tree, source if isinstance(source, bytes) else source.encode(), path)
        return tree


def skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
    return str(reason).removeprefix("Skipped: ")[:200]


def examples(item: Any) -> str | None:
    """A doctest's text. It lies in a file that may be editable, so the judge checks that it stays."""
    doctest = getattr(item, "dtest", None)
    return doctest and "".join(f">>> {example.source}{example.want}" for example in doctest.examples)


def _overrule(options: Any) -> None:
    vars(options).update({name: value for name, value in OVERRULED.items() if hasattr(options, name)})
