"""Screens edits inside one pytest session, which collects its tests once and runs them again and again."""

from __future__ import annotations

import inspect
import os
import unittest
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import pytest

from .fork import Fork, TimeLimitHit
from .messages import GradedCall, PytestJob, PytestScreenJob, WantedTest
from .pytests import PytestSession
from .screen import CaseCheck, Screener, call_case
from .session import find

_PLAIN_MARKS = frozenset({"parametrize", "skipif"})


def run(job: PytestScreenJob, fork: Fork) -> None:
    _ScreeningSession(job, fork).main("--assert=plain")


class _ScreeningSession(PytestSession):
    def __init__(self, job: PytestScreenJob, fork: Fork) -> None:
        tests = [case for case in job.cases if isinstance(case, WantedTest)]
        super().__init__(PytestJob(tests, job.how, job.arguments, narrow=True), fork)
        self._batches = job

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        target, collected = self._batches.target, self.named(session.items)
        cases, given = list[CaseCheck](), []
        for case in self._batches.cases:
            if isinstance(case, GradedCall):
                assert target
                cases.append(call_case(case, target, self.project.load(target.name, target.path)))
            elif item := find(collected, case):
                bare = _bare(item)
                cases.append(partial(_returns, bare) if bare else partial(self._passes, item))
                given.append(_parameters(item))
            else:
                cases.append(bool)
        self.has_started = True
        self.fork.ready()
        warnings.simplefilter("ignore")
        Screener(self._batches, self.fork, cases, given).serve()
        os._exit(0)

    def _passes(self, item: Any) -> bool:
        item._report_sections = []
        self._endings: list[bool] = []
        self.run_test(item, None)
        return all(self._endings)

    def pytest_runtest_makereport(self) -> None:  # type: ignore[override]
        """Do nothing, since only the ending matters."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._endings.append(report.passed)


def _returns(test: Callable[[], object]) -> bool:
    try:
        test()
    except (TimeLimitHit, MemoryError):
        raise
    except BaseException:
        return False
    return True


def _parameters(item: Any) -> dict[str, Any]:
    return dict(getattr(getattr(item, "callspec", None), "params", {}))


def _bare(item: Any) -> Callable[[], object] | None:
    """Return the test as a plain call, if it needs nothing of pytest, whose hooks cost more than it."""
    if type(item).__name__ not in ("Function", "TestCaseFunction") or inspect.iscoroutinefunction(item.obj):
        return None
    if any(mark.name not in _PLAIN_MARKS for mark in item.iter_markers()):
        return None
    if any(rule.startswith("error") for rule in item.config.getini("filterwarnings")):
        return None
    # Each parameter is a fixture too, made by pytest itself.
    fixtures = (each[-1].func for each in item._fixtureinfo.name2fixturedefs.values())
    needed = {each.__name__ for each in fixtures} - {"get_direct_param_fixture_func"}
    if type(item).__name__ == "TestCaseFunction":
        is_plain = item.cls.setUpClass.__func__ is vars(unittest.TestCase)["setUpClass"].__func__
        is_plain &= item.cls.run is unittest.TestCase.run and needed <= {"unittest_setup_class_fixture"}
        return (lambda: item.cls(item.name).debug()) if is_plain else None
    if needed or set(item._fixtureinfo.argnames) != _parameters(item).keys():
        return None
    if item.cls:
        return lambda: getattr(item.cls(), item.originalname)(**_parameters(item))
    return partial(item.obj, **_parameters(item))
