"""The two values that a failed assertion compared, read from its traceback."""

from __future__ import annotations

import ast
import linecache
import re
import traceback
from collections.abc import Mapping
from contextlib import suppress
from types import FrameType
from typing import Any

from .tables import columns_of, kind_of, rows_of
from .values import approximately, glimpse, is_whole

MOST_COMPARED = 100_000  # values on a side, which are sent for every candidate that fails
_LIBRARIES = ("unittest", "numpy", "pandas", "polars")
_ASSERTS_EQUALITY = re.compile(r"assert(?!Not|_not|Less|Greater).*(?<!_not_)([Ee]qual|allclose)")
_TESTS_EQUALITY = ("equals", "array_equal", "allclose")
_TEMPORARY = "@py_assert"


def encoded(left: Any, right: Any) -> list[Any]:
    return [glimpse(left, MOST_COMPARED), glimpse(right, MOST_COMPARED)]


def compared_in(error: BaseException, by_operator: list[Any]) -> list[Any]:
    """The two sides, or nothing. `by_operator` has those of the last `==` that pytest explained."""
    places = list(traceback.walk_tb(error.__traceback__))
    if not isinstance(error, AssertionError) or not places:
        return []
    with suppress(Exception):  # all this leans on other projects' private names
        for frame, _ in places:
            library = frame.f_globals.get("__name__", "").partition(".")[0]
            if library in _LIBRARIES and _ASSERTS_EQUALITY.match(frame.f_code.co_name):
                return _arguments(frame)
        if any(name.startswith(_TEMPORARY) for name in places[-1][0].f_locals):
            return by_operator or _operands(*places[-1])
    return []


def _arguments(frame: FrameType) -> list[Any]:
    code, given = frame.f_code, frame.f_locals
    left, right = [given[name] for name in code.co_varnames[: code.co_argcount] if name != "self"][:2]
    if code.co_name == "assertCountEqual":
        sides = [{"type": "list", "members": side["items"]} for side in encoded(list(left), list(right))]
    else:
        sides = [_as_checked(side, given) for side in encoded(left, right)]
    if (tolerance := _tolerance(given)) and is_whole(sides[1]):
        sides[1] = approximately(sides[1], *tolerance)
    return sides


def _tolerance(given: Mapping[str, Any]) -> tuple[float, float] | None:
    numbers = {name: value for name, value in given.items() if type(value) in (int, float)}
    if given.get("check_exact") is True:
        return None
    if "decimal" in numbers:
        return 0, 1.5 * 10 ** -numbers["decimal"]
    if "rtol" in given or "rel_tol" in given:
        relative = numbers.get("rtol", numbers.get("rel_tol", 1e-5))
        return relative, numbers.get("atol", numbers.get("abs_tol", 1e-8))
    return None


def _as_checked(side: Any, given: Mapping[str, Any]) -> Any:
    """Without what the test chose to ignore."""
    if kind_of(side) not in ("frame", "series"):
        return side
    ignored = {name for name, value in given.items() if value is False}
    if ignored & {"check_dtype", "check_dtypes"}:
        for _, column in columns_of(side):
            column["dtype"] = "any"
    if "check_index" in ignored:
        side.pop("index", None)
    if "check_names" in ignored and "name" in side:
        side["name"] = None
    if "pairs" in side and (given.get("check_like") or "check_column_order" in ignored):
        side["pairs"].sort(key=lambda pair: repr(pair[0]))
    if ignored & {"check_row_order", "check_order"} or (given.get("check_like") and "index" in side):
        columns = side.get("index", []) + columns_of(side)
        rows = sorted((row["items"] for row in rows_of(columns)["items"]), key=repr)
        for (_, column), cells in zip(columns, zip(*rows)):
            column["items"] = list(cells)
    return side


def _operands(frame: FrameType, line: int) -> list[Any]:
    """Of `assert a.equals(b)` and its like. Nothing is evaluated again: pytest keeps each step's value."""
    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    [test] = (
        node.test
        for node in ast.walk(tree)
        if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0)
    )
    if not isinstance(test, ast.Call) or not isinstance(test.func, ast.Attribute):
        return []
    if test.func.attr not in _TESTS_EQUALITY:
        return []
    names = {**frame.f_globals, **frame.f_locals}
    kept = sorted((len(n), n) for n, value in names.items() if n.startswith(_TEMPORARY) and value is not None)
    steps = _steps(test)
    if len(steps) != len(kept):
        return []
    values = {step: names[name] for step, (_, name) in zip(steps, kept)}

    def value_of(node: ast.expr) -> Any:
        return names[node.id] if isinstance(node, ast.Name) else values[node]

    left, right = encoded(*map(value_of, [test.func.value, *test.args][-2:]))
    if test.func.attr == "allclose" and is_whole(right):
        options = {str(keyword.arg): value_of(keyword.value) for keyword in test.keywords}
        right = approximately(right, options.get("rtol", 1e-5), options.get("atol", 1e-8))
    return [left, right]


def _steps(node: ast.AST) -> list[ast.AST]:
    """The parts of an expression whose values pytest keeps, in its order."""
    if not isinstance(node, ast.expr) or isinstance(node, ast.Name):
        return _steps(node.value) if isinstance(node, ast.keyword) else []
    is_opened = isinstance(node, (ast.Call, ast.Attribute, ast.BinOp, ast.UnaryOp))
    return [step for child in ast.iter_child_nodes(node) if is_opened for step in _steps(child)] + [node]
