"""The calls that are worth keeping as tests: the answered questions, and those that a patch has fixed."""

import ast
import builtins
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from metafix.evidence.behaviour import expectation
from metafix.evidence.candidate import Answer
from metafix.evidence.derive import canonical
from metafix.evidence.doubts.study import Study
from metafix.evidence.guards.code import callee
from metafix.evidence.guards.patch import JudgedPatch
from metafix.privacy.secrets import Secrets
from metafix.source.definitions import is_python, parse
from metafix.source.syntax import expression_of
from metafix.worker.messages import CallExpr, ItemResult
from metafix.worker.values import render

MOST_FIXED, MOST_TRIED, LONGEST = 3, 30, 400


@dataclass(frozen=True)
class Pinned:
    call: CallExpr
    result: ItemResult[Any]

    @property
    def error(self) -> str:
        return self.result.error.classes[0] if self.result.error else ""

    @property
    def value(self) -> str:
        return render(self.result.value)

    @property
    def expectation(self) -> str:
        """As a line of a case."""
        return expectation(self.result)

    @property
    def function(self) -> str:
        return callee(expression_of(self.call.source)).strip("_").lower() or "call"

    @property
    def names(self) -> set[str]:
        """Those that a test must import."""
        tree = parse(f"{self.call.source}\n{self.error or self.value}")
        return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - vars(builtins).keys()


def pinned(patch: JudgedPatch, answers: Sequence[Answer], secrets: Secrets) -> list[Pinned]:
    """Return tests that pass with the patch and hold no secret. All but the answers fail without it."""
    study, differential, judge = Study(patch), patch.differential, patch.judge
    if not differential.may_run:
        return []
    cases = {canonical(each.call) for each in judge.case_calls.values()}
    answered = [answer.question.call for answer in answers if answer.right]
    made = [call for call in study.calls if canonical(call.source) not in cases]
    # Where the cases are the calls themselves, their nearest neighbours stand in.
    near = [call for call, _, now in study.near_failures if now.returned]
    calls = _short(answered) + (_short(made) or _short(near))[:MOST_TRIED]
    before, after = (differential.evaluate(version, calls) for version in ({}, patch.changes))
    tests = [
        Pinned(*pair[::2])
        for pair in zip(calls, before, after, strict=True)
        if pair[0] in answered or not differential.agree(pair)
    ]
    tests = [test for test in tests if not test.result.fault and len(test.value) <= LONGEST]
    tests = [test for test in tests if not secrets.are_in(f"{test.call.source}\n{test.value}")]
    if judge.calls:
        tests = [test for test in tests if test.expectation]
    else:
        tests = [test for test in tests if is_python(test.value)]
        checks = [replace(t.call, source=t.error or f"{t.call.source} == {t.value}") for t in tests]
        holding = zip(tests, differential.evaluate(patch.changes, checks), strict=True)
        tests = [test for test, check in holding if check.value is True or (test.error and check.returned)]
    return tests[: len(answered) + MOST_FIXED]


def _short(calls: Sequence[CallExpr]) -> list[CallExpr]:
    return list({c.source: c for c in calls if not c.objects and len(c.source) <= LONGEST}.values())
