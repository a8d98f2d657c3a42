"""Evidence from outside the cases that disputes a test or a patch: the clock, and docstrings' examples."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from metafix.checks.analysis import Analysis
from metafix.checks.behaviour import Differential
from metafix.checks.candidate import Candidate, Finding
from metafix.checks.derive import canonical
from metafix.judge.runner import Mode
from metafix.judge.verdict import Outcome
from metafix.source.definitions import Function, enclosing
from metafix.source.syntax import expression_of, split_lines, unparse
from metafix.source.workspace import Patch
from metafix.text import counted, one_line
from metafix.worker.messages import CallExpr, ItemResult
from metafix.worker.values import render

DAYS_AGO = (1, 31, 183, 366, 731, 1096, 1827, 3653)
MOST_CASES, MOST_EXAMPLES = 3, 40
_READS_CLOCK = re.compile(r"\b(today|now|utcnow|time|localtime|gmtime)\(")


@dataclass(frozen=True)
class Documented:
    call: CallExpr
    want: str  # as Python prints it; or the class of an error

    def __str__(self) -> str:
        return f"{one_line(self.call.source, 120)} is {one_line(self.want, 80)}"


class Disputes:
    def __init__(self, differential: Differential) -> None:
        self._judge, self._differential = differential.judge, differential

    def findings(self, analysis: Analysis) -> Iterator[Finding]:
        if self._dated and self._dated[0].name in analysis.fixed:
            case, days = self._dated
            # Code that crashes on some dates is at fault itself, and its repair holds on the others too.
            if not case.frames or not self._passes(analysis.patch, case, days):
                text = f"It fits today's date: {counted(days, 'day')} ago, {case.name} passed without it."
                yield Finding("arbitrary", "hold", text)
        for each in self.broken_examples(analysis.patch)[:1]:
            yield Finding("reach", "doubt", f"The docstring says that {each}, and with the patch it is not.")

    def why_test_may_be_wrong(self, nearest: Candidate) -> str | None:
        """Return a reason to suspect a failing test, given the nearest that anything came to a repair."""
        if self._dated:
            case, days = self._dated
            when = f"when the date is put back {counted(days, 'day')}"
            return f"{case.name} follows the clock: the same code passes it {when}."
        made = {canonical(each.call.source) for outcome in self._failing for each in outcome.recorded}
        disputed = [each for each in self._examples if each.call.source in made]
        disputed += self.broken_examples(nearest.changes) if nearest.origin.is_trusted else []
        if not disputed or self._has_changed(disputed[0].call.path):
            return None
        return f"the code has not changed of late, and does as its docstring says: {disputed[0]}."

    def broken_examples(self, patch: Patch) -> list[Documented]:
        results = self._differential.evaluate(patch, [each.call for each in self._examples])
        return [each for each, got in zip(self._examples, results, strict=True) if not _holds(each, got)]

    @cached_property
    def _failing(self) -> list[Outcome]:
        outcomes = self._judge.traced({}, self._judge.original)
        return [each for each in outcomes if each.trace and not each.passed and not each.hung]

    @cached_property
    def _examples(self) -> list[Documented]:
        """The examples that the original meets, of the functions that the failing cases call."""
        traces = [each.trace for each in self._failing if each.trace]
        modules = {each.call.path: each.call.module for trace in traces for each in trace.calls}
        found: list[Documented] = []
        for path, line in dict.fromkeys(entry[:2] for trace in traces for entry in trace.variables):
            text = self._judge.workspace.files[path].text
            home = path in modules and ">>>" in text and enclosing(text, line)
            if home and isinstance(home.node, Function):
                for source, want in _doctests(ast.get_docstring(home.node) or ""):
                    found.append(Documented(CallExpr(source, modules[path], path), want))
        found = found[:MOST_EXAMPLES]
        results = self._differential.evaluate({}, [each.call for each in found])
        return [each for each, got in zip(found, results, strict=True) if _holds(each, got)]

    @cached_property
    def _dated(self) -> tuple[Outcome, int] | None:
        """A failing case, and how many days ago the same code would have passed it."""
        cases = list(filter(self._reads_clock, self._failing))[:MOST_CASES]
        for days in DAYS_AGO if cases else ():
            runs = self._judge.run({}, [case.name for case in cases], Mode(days_ago=days))
            for case, run in zip(cases, runs, strict=True):
                if run.passed:
                    return case, days
            if not any(need.kind == "clock" for run in runs for need in run.needs):
                break
        return None

    def _passes(self, patch: Patch, case: Outcome, days: int) -> bool:
        return self._judge.run(patch, [case.name], Mode(days_ago=days))[0].passed

    def _reads_clock(self, outcome: Outcome) -> bool:
        ran = [outcome.given]
        for path, numbers in outcome.trace.lines.items() if outcome.trace else ():
            lines = split_lines(self._judge.workspace.files[path].text)
            # What the module does as it is imported is in no trace.
            ran += (line for n, line in enumerate(lines, 1) if n in numbers or not line[0].isspace())
        return any(map(_READS_CLOCK.search, ran))

    def _has_changed(self, path: str) -> bool:
        """Return whether the file changed more recently than any test."""
        for recent in self._judge.task.recent_changes():
            others = [name for name in recent.files if name not in self._judge.workspace.files]
            if any(name.endswith((".py", ".yaml")) for name in others):
                return False
            if path in recent.files:
                return True
        return False


def _doctests(docstring: str) -> Iterator[tuple[str, str]]:
    if ">>>" not in docstring:
        return
    import doctest  # slow to load

    with suppress(ValueError):
        for example in doctest.DocTestParser().get_examples(docstring):
            with suppress(SyntaxError):
                source = unparse(expression_of(example.source))
                error = (example.exc_msg or "").partition(":")[0].rpartition(".")[2]
                if want := (error or example.want).strip():
                    yield source, want


def _holds(example: Documented, result: ItemResult[Any]) -> bool:
    if result.error:
        return example.want in result.error.classes
    with suppress(SyntaxError, ValueError, TypeError):
        return result.returned and bool(
            ast.literal_eval(render(result.value)) == ast.literal_eval(example.want)
        )
    return result.returned and render(result.value) == example.want
