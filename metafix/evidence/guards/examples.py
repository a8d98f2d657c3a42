"""The visible cases as plain inputs and answers, whatever kind of task they come from."""

import ast
import doctest
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from metafix import project
from metafix.evidence.derive import arguments
from metafix.evidence.guards.code import UNKNOWN, Code, callee
from metafix.evidence.guards.content import Kind, gist, kind, leaves, squashed
from metafix.judge.judge import Judge
from metafix.source.definitions import parse
from metafix.source.files import SourceFile
from metafix.task.schema import Case

RAISES: Any = object()


@dataclass(frozen=True, eq=False)
class Example:
    name: str  # of its case; empty if it was read from a test file
    inputs: tuple[Any, ...]
    expected: Any  # or RAISES, or UNKNOWN

    @property
    def label(self) -> str:
        return self.name or "a test"

    @cached_property
    def kind(self) -> Kind:
        return max(map(kind, self.inputs))

    @cached_property
    def texts(self) -> list[str]:
        return [squashed(str(leaf)) for leaf in leaves(self.inputs)]

    @cached_property
    def forms(self) -> frozenset[Hashable]:
        """What code could know it by: the arguments together or singly, or a record or line in one."""
        texts = [leaf for leaf in leaves(self.inputs) if isinstance(leaf, str)]
        pieces = [*texts, *(line for text in texts for line in text.splitlines())]
        numbers = [int(text) for text in texts if text.strip().isdecimal() and len(text) < 20]
        data = [piece for piece in pieces if kind(piece) is Kind.DATA]
        return frozenset(map(gist, [self.inputs, *self.inputs, *data, *numbers]))


def examples(judge: Judge) -> list[Example]:
    """Never from the holdout, since a guard's reason goes to the model."""
    if judge.calls:
        found = [
            Example(name, literals(probe.call), _expected(probe.expectation))
            for name, probe in judge.calls.probes.items()
        ]
    else:
        found = [example for case in judge.task.cases for example in _from_script(case)]
    for path in test_files(judge):
        with suppress(OSError, SyntaxError, ValueError):
            found += _from_tests(SourceFile(path, path.read_bytes()).text)
    return [example for example in found if example.inputs]


def test_files(judge: Judge) -> list[Path]:
    task = judge.task
    named = [task.folder / test.partition("::")[0] for test in task.tests]
    inside = [path for folder in named for path in project.walk(folder)]
    tests = named + [path for path in inside if project.is_test_or_setup(path, task.root)]
    return [path for path in dict.fromkeys(tests) if path.suffix == ".py"]


def literals(source: str) -> tuple[Any, ...]:
    return tuple(value for _, _, value in arguments(parse(source)))


def _expected(expectation: dict[str, Any]) -> Any:
    return RAISES if "raises" in expectation else _decoded(expectation.get("value", UNKNOWN))


def _decoded(value: Any) -> Any:
    match value:
        case {"plain": plain}:
            return _decoded(plain)
        case {"items": parts} | {"members": parts} | {"pairs": parts}:
            return _decoded(parts)
        case {"fields": fields}:
            return _decoded(list(fields.values()))
        case list():
            return tuple(map(_decoded, value))
    return UNKNOWN if isinstance(value, dict) else value


def _from_script(case: Case) -> Iterator[Example]:
    inputs = tuple(map(str, filter(None, [*case.argv, case.stdin, *case.files.values()])))
    outputs = list(filter(None, [case.stdout, *case.output_files.values()]))
    yield from (Example(case.name, inputs, output) for output in outputs or [UNKNOWN])


def _from_tests(text: str) -> Iterator[Example]:
    code = Code(text)

    def passed(node: ast.AST) -> tuple[Any, ...]:
        calls = [call for call in ast.walk(node) if isinstance(call, ast.Call)]
        given = [part for call in calls for part in [*call.args, *(word.value for word in call.keywords)]]
        return tuple(value for value in map(code.value, given) if value is not UNKNOWN)

    def compared(*sides: ast.expr) -> Example:
        actual, expected = sides if code.value(sides[0]) is UNKNOWN else sides[::-1]
        if isinstance(expected, ast.Call) and callee(expected) == "approx" and expected.args:
            expected = expected.args[0]
        return Example("", passed(code.resolved(actual)), code.value(expected))

    for node in code.nodes:
        match node:
            case ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [right])):
                yield compared(left, right)
            case ast.Assert(ast.UnaryOp(ast.Not(), test)):
                yield Example("", passed(test), False)
            case ast.Assert(test):
                yield Example("", passed(test), True if isinstance(test, ast.Call) else UNKNOWN)
            case ast.Call(args=[left, right, *_]) if callee(node).startswith("assert") and "Equal" in callee(
                node
            ):
                yield compared(left, right)
            case ast.Call(args=[test, *_]) if callee(node) in ("assertTrue", "assertFalse"):
                yield Example("", passed(test), callee(node) == "assertTrue")
            case ast.With([ast.withitem(manager), *_], body) if "raises" in callee(manager).lower():
                yield from (Example("", passed(statement), RAISES) for statement in body)
            case ast.Assign(value=ast.Call() as call):
                yield Example("", passed(call), UNKNOWN)
            case ast.Call(args=[names, rows, *_]) if callee(node) == "parametrize":
                yield from _from_rows(code, rows, len(str(code.value(names)).strip(",)").split(",")) > 1)
            case ast.For(target, rows):
                yield from _from_rows(code, rows, isinstance(target, ast.Tuple))
            case ast.Expr(ast.Constant(str(docstring))):
                yield from _from_doctests(docstring)


def _from_rows(code: Code, rows: ast.expr, has_columns: bool) -> Iterator[Example]:
    """By convention the last column is the answer."""
    for row in getattr(code.resolved(rows), "elts", ()):
        cells = row.args if callee(row) == "param" else getattr(row, "elts", []) if has_columns else [row]
        values = list(map(code.value, cells))
        expected = values.pop() if len(values) > 1 else UNKNOWN
        yield Example("", tuple(value for value in values if value is not UNKNOWN), expected)


def _from_doctests(docstring: str) -> Iterator[Example]:
    for example in doctest.DocTestParser().get_examples(docstring):
        expected = UNKNOWN
        with suppress(SyntaxError, ValueError, TypeError):
            expected = ast.literal_eval(example.want)
        yield Example("", literals(example.source), expected)
