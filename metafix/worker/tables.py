"""Frames, series and arrays, once encoded: their parts, and the plain data that a task file compares with.

Each has "table" (frame, series or array) and "shape". A frame's "pairs" are its labels and columns. A column,
like a series or an array, has "items" and "dtype". "index" has pairs too, unless it only numbers the rows.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any


def kind_of(value: Any) -> str:
    return str(value.get("table", "")) if isinstance(value, dict) else ""


def columns_of(table: dict[str, Any]) -> list[Any]:
    return list(table["pairs"]) if "pairs" in table else [[table.get("name"), table]]


def rows_of(columns: list[Any]) -> dict[str, Any]:
    """Like named tuples, which can be compared with both lists and mappings."""
    names = [name for name, _ in columns]
    rows = zip(*(column["items"] for _, column in columns))
    return {"type": "list", "items": [{"type": "", "names": names, "items": list(row)} for row in rows]}


def as_plain(table: dict[str, Any], expected: Any) -> tuple[Any, Any]:
    """The table in the form that `expected` has, and both with one spelling for dates and missing values."""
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
