"""Compares a result with what was expected.

The judge does this in metafix's own process. It lives here because the search screens with it too.
An expectation has any of: raises; value, with strict and tolerance; checks, as [kind, operand] pairs.
"""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from datetime import datetime, timezone
from decimal import Decimal
from typing import Any

from .messages import ItemResult
from .values import kind_of, label, render, rows_of


def grade(result: ItemResult[Any], expectation: dict[str, Any]) -> tuple[float, list[str]]:
    """Return the score, and the checks that do not hold."""
    if "raises" in expectation:
        raised = result.error.classes if result.error and not result.on_import else ()
        return float(expectation["raises"].rpartition(".")[2] in raised), []
    if not result.returned:
        return 0.0, []
    if "value" in expectation and not matches(
        result.value, expectation["value"], expectation["strict"], expectation["tolerance"]
    ):
        return 0.0, []
    checks = expectation.get("checks")
    if not checks:
        return 1.0, []
    misses = [describe_check(*check) for check in checks if not holds(result.value, *check)]
    return 1 - len(misses) / len(checks), misses


def holds(value: Any, kind: str, operand: Any) -> bool:
    plain = value.get("plain", value) if isinstance(value, dict) else value
    text = plain if isinstance(plain, str) else render(value)
    if kind in ("contains", "excludes"):
        return (operand in text) == (kind == "contains")
    if kind == "matches":
        return bool(re.search(operand, text))
    if kind == "max_chars":
        return bool(len(text) <= operand)
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return not operand
    return bool(operand)


def describe_check(kind: str, operand: Any) -> str:
    if kind == "json":
        return "is JSON" if operand else "is not JSON"
    return f"has at most {operand} characters" if kind == "max_chars" else f"{kind} {operand!r}"


def matches(actual: Any, expected: Any, strict: bool, tolerance: float) -> bool:
    if not isinstance(expected, dict) and not isinstance(actual, dict):
        return _same_scalar(actual, expected, strict, tolerance)
    if not isinstance(actual, dict):
        return False

    def same(one: Any, other: Any) -> bool:
        return matches(one, other, strict, tolerance)

    if strict and not (isinstance(expected, dict) and actual["type"] == expected["type"]):
        return False
    if "table" in actual and not strict:
        actual, expected = as_plain(actual, expected)
    elif "table" in actual:
        indexes = ({"type": "dict", "pairs": side.get("index", [])} for side in (actual, expected))
        if traits(actual) != traits(expected) or not same(*indexes):
            return False
    if "plain" in actual or "text" in actual:
        return _same_atom(actual, expected, strict, tolerance)
    if not isinstance(expected, dict):
        return False
    if "members" in actual:
        return _same_in_any_order(actual["members"], expected.get("members", expected.get("items")), same)
    if "items" in expected:
        ours, theirs = actual.get("items"), expected["items"]
        return ours is not None and len(ours) == len(theirs) and all(map(same, ours, theirs))
    return _same_in_any_order(
        pairs_of(actual),
        pairs_of(expected),
        lambda one, other: same(one[0], other[0]) and same(one[1], other[1]),
    )


def traits(table: dict[str, Any]) -> dict[str, str]:
    """Return what a strict comparison asks of a table, besides its cells and its index."""
    if kind_of(table) not in ("frame", "series"):
        return {"shape": str(tuple(table.get("shape", ())))}
    if kind_of(table) == "series":
        return {"name": render(table["name"]), "dtype": table["dtype"]}
    columns = [(label(name), column) for name, column in table["pairs"]]
    dtypes = {f"dtype of {name}": column["dtype"] for name, column in columns}
    return {"columns": ", ".join(name for name, _ in columns), **dtypes}


def _same_scalar(actual: Any, expected: Any, strict: bool, tolerance: float) -> bool:
    kinds = {type(actual), type(expected)}
    if kinds == {float} or (kinds == {int, float} and not strict):
        try:
            is_close = math.isclose(actual, expected, rel_tol=tolerance, abs_tol=0 if expected else tolerance)
        except OverflowError:
            return False
        return is_close or (actual != actual and expected != expected)
    return len(kinds) == 1 and bool(actual == expected)


def _same_atom(actual: dict[str, Any], expected: Any, strict: bool, tolerance: float) -> bool:
    if "plain" not in actual:
        return strict and actual["text"] == expected.get("text")
    plain, wanted = actual["plain"], expected.get("plain") if strict else expected
    if actual["type"] == "Decimal" and (strict or type(wanted) in (int, float)):
        return plain == wanted or ("NaN" not in f"{plain}{wanted}" and Decimal(plain) == Decimal(str(wanted)))
    if "moment" in actual and isinstance(wanted, str):
        wanted = re.sub("Z$", "+00:00", wanted)
    return matches(plain, wanted, strict, tolerance)


def pairs_of(value: dict[str, Any]) -> Any:
    if "fields" in value:
        return list(value["fields"].items())
    return list(zip(value["names"], value["items"])) if "names" in value else value.get("pairs")


def _same_in_any_order(ours: Any, theirs: Any, same: Any) -> bool:
    if ours is None or theirs is None or len(ours) != len(theirs):
        return False
    # Sorted alike, partners are nearly always first in line.
    unmatched = sorted(theirs, key=_sort_key, reverse=True)
    for one in sorted(ours, key=_sort_key):
        partner = next((i for i in reversed(range(len(unmatched))) if same(one, unmatched[i])), None)
        if partner is None:
            return False
        del unmatched[partner]
    return True


def _sort_key(entry: Any) -> str:
    return repr(entry[0] if isinstance(entry, (list, tuple)) else entry)


def as_plain(table: dict[str, Any], expected: Any) -> tuple[Any, Any]:
    """Return the table in the form of `expected`, and both with one spelling of dates and missing values."""
    if not isinstance(expected, dict) or kind_of(expected):
        return table, expected
    index = table.get("index", [])
    if kind_of(table) != "frame":
        cells = _respelled(table, _has_dates(table))
        if "pairs" not in expected or kind_of(table) == "array":
            return {"type": "list", "items": cells["items"]}, _respelled(expected, _has_dates(table))
        labels = index[0][1] if len(index) == 1 else rows_of(index)
        dates = _has_dates(labels), _has_dates(table)
        keys = _respelled(labels, dates[0])["items"] if index else range(table["shape"][0])
        wanted = [list(map(_respelled, pair, dates)) for pair in expected["pairs"]]
        return _mapping(zip(keys, cells["items"])), _mapping(wanted)
    records = expected.get("items", [expected])
    named = {repr(key): key for record in records if _is_mapping(record) for key, _ in record["pairs"]}
    columns = [level for level in index if repr(level[0]) in named] + table["pairs"]
    dated = {repr(name): _has_dates(column) for name, column in columns}
    columns = [[name, _respelled(column, dated[repr(name)])] for name, column in columns]

    def respelled(record: Any) -> Any:
        if _is_mapping(record):  # as when a frame is made of records, a key that one lacks is a missing value
            given = {repr(key): cell for key, cell in record["pairs"]}
            return _mapping((key, _respelled(given.get(n), dated.get(n, False))) for n, key in named.items())
        if isinstance(record, dict) and len(record.get("items", ())) == len(columns):
            return {**record, "items": list(map(_respelled, record["items"], dated.values()))}
        return record

    if "pairs" in expected:
        return _mapping(columns), respelled(expected)
    return rows_of(columns), {"type": "list", "items": list(map(respelled, records))}


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict) and "pairs" in value


def _mapping(pairs: Any) -> dict[str, Any]:
    return {"type": "dict", "pairs": list(map(list, pairs))}


def _has_dates(column: dict[str, Any]) -> bool:
    return any(isinstance(cell, dict) and "moment" in cell for cell in column["items"])


def _respelled(value: Any, is_date: bool) -> Any:
    if isinstance(value, dict):
        if "items" in value:
            return {**value, "items": [_respelled(item, is_date) for item in value["items"]]}
        if "moment" not in value and value.get("plain", ...) is not None:
            return value
        value = value["plain"]
    if is_date and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(re.sub("Z$", "+00:00", value))
            moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment
            return moment.isoformat().removesuffix("T00:00:00")
    return None if value != value else value
