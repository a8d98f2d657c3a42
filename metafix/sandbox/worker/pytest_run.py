"""Runs the job's tests in the job's order, and reports each as it ends."""

from __future__ import annotations

import inspect
import linecache
import os
import reprlib
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from .observe import OUTPUT_KEPT, OutOfTime, observed
from .pytest_plugin import Plugin, Wrapper, examples, skip_reason

_OPERAND = reprlib.Repr()
_OPERAND.maxstring = _OPERAND.maxother = 150
_OPERAND.maxlist = _OPERAND.maxtuple = _OPERAND.maxdict = _OPERAND.maxset = 12


class Run(Plugin):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._result: dict[str, Any] = {}  # of the test that is running
        self._error: BaseException | None = None
        self._last: dict[str, Any] | None = None
        self._files = {Path(item["path"]) for item in self.job["items"]}
        self._folders = {folder for file in self._files for folder in file.parents}
        self._words = {word for item in self.job["items"] for word in _function(item["name"]).split("::")}

    def main(self, arguments: list[str]) -> dict[str, Any]:
        failure = super().main(arguments)
        if self._last:  # held back until now, since the fork ends with it and plugins have yet to tidy up
            self.channel.share(self.project.imported())
            self.channel.send(self._last, spoiled=True)
        return failure

    # With `narrow`, pytest is configured by the paths that the user named but collects only what is needed.

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        if self.job["narrow"]:
            session.config.args = sorted(map(str, self._files))

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_needed = collection_path in self._files or collection_path in self._folders
        return True if self.job["narrow"] and not is_needed and collection_path.stem != "__init__" else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        if self.job["narrow"] and name not in self._words:
            is_function = type(obj) is type(_function) and collector.funcnamefilter(name)
            if is_function or (issubclass(type(obj), type) and collector.classnamefilter(name)):
                return []
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        collected = self.named(session.items)
        items = [_find(collected, **wanted) for wanted in self.job["items"]]
        self.has_started = True
        self.channel.ready()
        for index, (wanted, item) in enumerate(zip(self.job["items"], items)):
            if item is None:
                result = self._why_missing(wanted["name"])
            else:
                following = next((items[i] for i in range(index + 1, len(items)) if items[i]), None)
                result = observed(partial(self._run, item, following), self.job, self.project)
                self.children.add_lines(result)
                result.update(examples=examples(item), evaded=self.children.was_evaded)
                result["is_renamed"] = wanted["name"] not in collected
            # After a time-out or an escape from pytest's own handling, fixtures may be half torn down.
            is_spoiled = item is not None and "completed" not in result
            if index == len(items) - 1 and not is_spoiled:
                self._last = result
            else:
                self.channel.send(result, is_spoiled)
        return True

    def _run(self, item: Any, following: Any) -> dict[str, Any]:
        self._result, self._error = {}, None
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if isinstance(self._error, (OutOfTime, MemoryError)):
            raise self._error
        return {**self._result, "completed": True}

    def _why_missing(self, name: str) -> dict[str, Any]:
        for container, why in self.uncollected.items():
            if name.startswith((f"{container}::", f"{container}/")) or container == ".":
                return {**why, "loading": "skipped" not in why}
        return {"fault": "is no longer collected"}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        error = call.excinfo and call.excinfo.value
        # A doctest wraps what its example raised.
        error = getattr(error, "exc_info", (None, error))[1] if hasattr(item, "dtest") else error
        if isinstance(error, (OutOfTime, MemoryError)):
            self._error = error
        elif report.failed and error is not None and "failed" not in self._result:
            self._result.update(self.failure(error), failed=True, statement=_statement(error, item))
            if hasattr(item, "dtest") and error.__class__.__module__.endswith("doctest"):
                self._result["error"] = {"classes": ["AssertionError"], "message": _doctest_detail(report)}

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            if "failed" not in self._result:
                self._result.update(failed=True, fault=f"failed: {report.longreprtext[-400:]}")
            self._result["output"] = (report.capstdout + report.capstderr)[-OUTPUT_KEPT:]
        elif hasattr(report, "context"):  # a subtest, which speaks only for itself
            return
        elif hasattr(report, "wasxfail"):
            reason = report.wasxfail.removeprefix("reason: ")
            self._result["skipped"] = f"was marked xfail: {reason}".removesuffix(": ")
        elif report.skipped:
            self._result["skipped"] = f"was skipped: {skip_reason(report)}"
        elif report.when == "call":
            self._result["passed"] = True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> Wrapper:
        """pytest's summary leaves each side some 30 characters, often without the part that differs."""
        for explanation in (yield).get_result():
            if explanation:
                explanation[0] = f"{_OPERAND.repr(left)} {op} {_OPERAND.repr(right)}"


def _function(name: str) -> str:
    file, mark, rest = name.partition("::")
    return file + mark + rest.partition("[")[0]


def _find(collected: dict[str, Any], name: str, path: str, position: int | None) -> Any:
    if name in collected or position is None:
        return collected.get(name)
    siblings = [item for other, item in collected.items() if _function(other) == _function(name)]
    return siblings[position] if position < len(siblings) else None


def _statement(error: BaseException, item: Any) -> str:
    """The line of the test that failed, or of its fixture."""
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    function = getattr(item, "function", None)
    test = getattr(function and inspect.unwrap(function), "__code__", None)
    in_test = [(code, line) for code, line in places if code is test]
    in_file = [(code, line) for code, line in places if code.co_filename == os.path.realpath(item.path)]
    for code, line in (in_test or in_file)[:1]:
        return linecache.getline(code.co_filename, line).strip()
    return ""


def _doctest_detail(report: Any) -> str:
    text: str = report.longreprtext
    return text[max(0, text.find("Expected")) :].rpartition("\n\n")[0] or text
