"""The examples in docstrings, as evidence about a patch, and about a test."""

import ast
import doctest
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from metafix.evidence.behaviour import Differential
from metafix.judge.judge import Judge
from metafix.source.definitions import Function, enclosing
from metafix.source.syntax import expression_of, unparse
from metafix.source.workspace import Patch
from metafix.text import one_line
from metafix.worker.messages import CallExpr, ItemResult
from metafix.worker.values import render

MOST_EXAMPLES = 40


@dataclass(frozen=True)
class Documented:
    call: CallExpr
    want: str  # as Python prints it; or the class of an error

    def __str__(self) -> str:
        return f"{one_line(self.call.source, 120)} is {one_line(self.want, 80)}"


class Documentation:
    """Of the functions that the failing cases call, as the original has it."""

    def __init__(self, judge: Judge, differential: Differential) -> None:
        self._judge, self._differential = judge, differential
        self._holding: dict[object, list[Documented]] = {}

    @cached_property
    def examples(self) -> list[Documented]:
        judge, found = self._judge, list[Documented]()
        if not self._differential.may_run or not any(">>>" in f.text for f in judge.workspace.files.values()):
            return []
        traces = [o.trace for o in judge.traced({}, judge.original) if o.trace and not o.passed]
        modules = {each.call.path: each.call.module for trace in traces for each in trace.calls}
        for path, line in dict.fromkeys(entry[:2] for trace in traces for entry in trace.variables):
            home = path in modules and enclosing(judge.workspace.files[path].text, line)
            if home and isinstance(home.node, Function):
                docstring = ast.get_docstring(home.node) or ""
                found += (
                    Documented(CallExpr(source, modules[path], path), want)
                    for source, want in _examples(docstring)
                )
        return list(dict.fromkeys(found))[:MOST_EXAMPLES]

    def holding(self, changes: Patch) -> list[Documented]:
        if (key := frozenset(changes.items())) not in self._holding:
            results = self._differential.evaluate(changes, [each.call for each in self.examples])
            self._holding[key] = [
                each for each, got in zip(self.examples, results, strict=True) if _holds(each, got)
            ]
        return self._holding[key]

    def broken_by(self, changes: Patch) -> list[Documented]:
        return [each for each in self.holding({}) if each not in self.holding(changes)]


def _examples(docstring: str) -> Iterator[tuple[str, str]]:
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
