"""Encodes any Python value as JSON, so that it can be compared where the candidate's `__eq__` has no say.

None, booleans, numbers and text stand for themselves. Everything else is {"type": name, ...} with one of:
  items   a sequence (a named tuple has "names" too)
  members a set
  pairs   a mapping
  fields  an object ("ignored" names those that a dataclass does not compare)
  text    a value known by its repr, with "plain" if YAML has a way to say it
An approximate value is its "plain" with a "tolerance".

A table has "table" (frame, series or array) and "shape". A frame's "pairs" are its labels and columns.
A column, like a series or an array, has "items" and "dtype". "index" has pairs too, unless it only numbers
the rows.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from itertools import islice
from typing import Any

MOST_VALUES = 1_000_000
MOST_GLIMPSED = 1000
MOST_LEVELS = 120
HEAD = 12  # the items or rows that a brief text shows
LONGEST_WORD = 200  # anything longer has to be cut somewhere
_WORD = re.compile(r"[A-Za-z0-9_.+/=-]*")
_SIMPLE = (type(None), bool, float, str)
_KNOWN_BY_TEXT = frozenset({"decimal", "fractions", "uuid", "pathlib", "ipaddress"})
_TABLE_LIBRARIES = ("numpy", "pandas", "polars")
_TABLES = {"DataFrame": "frame", "Series": "series"}
_TABLES |= dict.fromkeys(("ndarray", "Index", "ExtensionArray"), "array")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class TooLarge(Exception):
    pass


def encode(value: Any) -> Any:
    return _Encoder(MOST_VALUES, may_consume=True).encode(value, 0)


def glimpse(value: Any, most: int = MOST_GLIMPSED) -> Any:
    """Encode a value that is still needed: in full if that is quick and harmless, and else only its type."""
    try:
        return _Encoder(most, may_consume=False).encode(value, 0)
    except Exception:
        return {"type": type(value).__name__, "text": "..."}


def is_whole(glimpsed: Any) -> bool:
    return not isinstance(glimpsed, dict) or glimpsed.get("text") != "..."


def is_data(value: Any) -> bool:
    """Return whether the value is a container, a record or a table, and not a working object."""
    return (
        type(value) in (list, tuple, dict, set) or dataclasses.is_dataclass(value) or bool(_table_kind(value))
    )


def brief(value: Any, limit: int) -> str:
    """Return one line of at most `limit` characters for a value that is still needed. It never raises."""
    try:
        text = _Brief(limit).repr(value)
        is_many = type(value) in (str, bytes, list, tuple, dict, set) and len(value) > HEAD
        if is_many and (len(text) > limit or not isinstance(value, (str, bytes))):
            length = f" (length {len(value):,})"
            text = cut(text, max(0, limit - len(length))) + length
        return cut(text, limit)
    except Exception:
        return cut(f"<{type(value).__name__}>", limit)


def approximately(encoded: Any, relative: float, absolute: float) -> dict[str, Any]:
    return {"type": "approx", "plain": encoded, "tolerance": [float(relative), float(absolute)]}


class _Brief(reprlib.Repr):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit
        self.maxlevel = 4
        self.maxlist = self.maxtuple = self.maxset = HEAD

    def repr1(self, x: Any, level: int) -> str:
        if _table_kind(x):
            return render(_Encoder(MOST_VALUES, may_consume=False, head=HEAD).encode(x, 0), self._limit)
        if type(x) in (str, bytes, bytearray):
            return repr(x[: self._limit + LONGEST_WORD])
        return super().repr1(x, level)

    def repr_dict(self, x: Any, level: int) -> str:
        """Show a dict in its own order, which reprlib does not keep."""
        return "{" + self._entries(((f"{self.repr1(k, 1)}: ", v) for k, v in x.items()), level) + "}"

    def repr_instance(self, x: Any, level: int) -> str:
        fields = {name: field for name, field in _fields(x).items() if not name.startswith("_")}
        kind: Any = type(x)
        has_table = dataclasses.is_dataclass(x) and any(map(_table_kind, fields.values()))
        if has_table or (fields and kind.__repr__ is object.__repr__):
            return f"{kind.__name__}({self._entries(((f'{k}=', v) for k, v in fields.items()), level)})"
        return re.sub(r"\n\s*", " ", repr(x)[: self._limit + LONGEST_WORD])

    def _entries(self, entries: Iterator[tuple[str, Any]], level: int) -> str:
        most = HEAD if level > 0 else 0
        shown = [name + self.repr1(part, level - 1) for name, part in islice(entries, most)]
        return ", ".join([*shown, "..."] if next(entries, None) else shown)


class _Encoder:
    def __init__(self, most: int, may_consume: bool, head: int | None = None) -> None:
        """With `head`, only so many rows of a table are kept."""
        self._most, self._may_consume, self._head = most, may_consume, head
        self._count = 0
        self._open: set[int] = set()

    def encode(self, value: Any, level: int) -> Any:
        self._count += 1
        if not self._may_consume and isinstance(value, (Iterator, str, bytes)):
            self._count += self._most if isinstance(value, Iterator) else len(value) // 20
        self._make_room(0, level)
        kind = type(value)
        if kind in _SIMPLE or (kind is int and value.bit_length() < 14_000):
            return value
        if id(value) in self._open:
            return {"type": kind.__name__, "text": "..."}
        self._open.add(id(value))
        encoded = {"type": kind.__name__, **self._parts(value, level + 1)}
        self._open.discard(id(value))
        if not self._may_consume:  # two of these must fit in one message
            self._count += len(encoded.get("text", "")) // 10
        return encoded

    def _make_room(self, values: int, level: int) -> None:
        if self._count + values > self._most or level > MOST_LEVELS:
            raise TooLarge(f"the result has over {self._most:,} values or {MOST_LEVELS} levels")

    def _parts(self, value: Any, level: int) -> dict[str, Any]:
        name, library = type(value).__name__, type(value).__module__.partition(".")[0]
        if type(value) is int:  # too long for JSON's decimal digits
            return {"text": hex(value)}
        if library == "pandas" and name in ("NaTType", "NAType"):
            return {"text": repr(value), "plain": None}
        if isinstance(value, (datetime.date, datetime.time)) and not isinstance(value, enum.Enum):
            return {"text": repr(value), "plain": value.isoformat(), "moment": True}
        if isinstance(value, enum.Enum):
            is_plain = isinstance(value, (str, int))
            return {"text": repr(value), "plain": self.encode(value.value, level), "is_plain": is_plain}
        for base, plain in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if isinstance(value, base):
                return {"text": repr(value), "plain": self.encode(plain(value), level), "is_plain": True}  # type: ignore[arg-type]
        if library in _KNOWN_BY_TEXT or (library == "pandas" and name in ("Timedelta", "Period", "Interval")):
            return {"text": repr(value), "plain": str(value)}
        if isinstance(value, (bytes, bytearray, BaseException, type)):
            return {"text": repr(value)}
        if library in ("_pytest", "pytest") and name.startswith("Approx"):
            return self._approximate(value, level)
        if library not in ("builtins", "collections") and (kind := _table_kind(value)):
            return {"table": kind, "shape": list(value.shape), **self._table(value, kind, level)}
        if isinstance(value, Mapping):
            return {"pairs": [[self.encode(k, level), self.encode(v, level)] for k, v in value.items()]}
        if isinstance(value, Set):
            return {"members": sorted((self.encode(member, level) for member in value), key=repr)}
        if isinstance(value, (Sequence, ValuesView, Iterator)):
            parts: dict[str, Any] = {"items": [self.encode(item, level) for item in value]}
            if isinstance(value, Iterator):
                parts["type"] = "list"
            if isinstance(value, tuple) and hasattr(value, "_fields"):
                parts["names"] = list(value._fields)
            return parts
        if fields := _fields(value):
            parts = {"fields": {name: self.encode(field, level) for name, field in fields.items()}}
            declared = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            if ignored := [field.name for field in declared if not field.compare]:
                parts["ignored"] = ignored
            return parts
        if hasattr(value, "tolist"):  # numpy's scalars, and other arrays, whose repr leaves values out
            return {"text": repr(value), "plain": self.encode(_listed(value), level), "is_plain": True}
        return {"text": _ADDRESS.sub("", repr(value))}

    def _approximate(self, value: Any, level: int) -> dict[str, Any]:
        relative, absolute = value.rel, value.abs
        if relative is None:
            relative = 1e-6 if absolute is None else 0
        absolute = absolute.total_seconds() if isinstance(absolute, datetime.timedelta) else absolute
        return approximately(self.encode(value.expected, level), relative, absolute or 1e-12)

    def _table(self, table: Any, kind: str, level: int) -> dict[str, Any]:
        if self._head:
            table = (
                table[(slice(self._head),) * len(table.shape)] if kind == "array" else table.head(self._head)
            )
        self._make_room(math.prod(table.shape), level)
        is_pandas = kind != "array" and hasattr(type(table), "iloc")

        def column(cells: Any) -> dict[str, Any]:
            items = [self.encode(cell, level) for cell in _listed(cells)]
            return {"items": items, "dtype": str(cells.dtype)}

        def labelled(columns: Iterable[Any]) -> list[Any]:
            return [[self.encode(each.name, level), {"type": "list", **column(each)}] for each in columns]

        if kind == "frame":
            parts = {
                "pairs": labelled((each for _, each in table.items()) if is_pandas else table.get_columns())
            }
        else:
            parts = column(table) | ({"name": self.encode(table.name, level)} if kind == "series" else {})
        if is_pandas and (table.index.name is not None or table.index.tolist() != list(range(len(table)))):
            parts["index"] = labelled(map(table.index.get_level_values, range(table.index.nlevels)))
        return parts


def _table_kind(value: Any) -> str:
    """Return frame, series, array or nothing. It goes by name, since the libraries may not be imported."""
    for kind in type(value).__mro__:
        if kind.__name__ in _TABLES and kind.__module__.partition(".")[0] in _TABLE_LIBRARIES:
            return _TABLES[kind.__name__] if value.shape else ""
    return ""


def _listed(cells: Any) -> Any:
    if hasattr(type(cells), "to_list"):
        return cells.to_list()
    if str(getattr(cells, "dtype", "")) in ("datetime64[ns]", "timedelta64[ns]"):  # or they become numbers
        cells = cells.astype(str(cells.dtype).replace("ns", "us"))
    return cells.tolist()


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    names = [*getattr(value, "__dict__", ())]
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        names += [slots] if isinstance(slots, str) else slots
    if callable(value) and hasattr(value, "__name__"):
        return {}
    return {
        name: getattr(value, name) for name in names if not name.startswith("__") and hasattr(value, name)
    }


def render(value: Any, limit: int | None = None) -> str:
    """Return an encoded value much as Python would print it. What is past `limit` is never looked at."""
    text = ""
    for piece in _pieces(value):
        text += piece
        if limit is not None and len(text) > limit:
            return cut(text, limit)
    return text


def _pieces(value: Any) -> Iterator[str]:
    if not isinstance(value, dict):
        yield repr(value)
    elif "text" in value:
        yield str(value["text"])
    elif "tolerance" in value:
        yield from _pieces(value["plain"])
    elif "table" in value:
        yield from _table_pieces(value)
    elif "fields" in value or "names" in value:
        fields = value["fields"].items() if "fields" in value else zip(value["names"], value["items"])
        yield from _joined(f"{value['type']}(", ((f"{label(name)}=", field) for name, field in fields), ")")
    else:
        kind = value["type"]
        start, end = ("", "") if kind in ("dict", "set", "tuple", "list") else (f"{kind}(", ")")
        if "pairs" in value:
            yield from _joined(start + "{", ((f"{render(k)}: ", v) for k, v in value["pairs"]), "}" + end)
        else:
            items = value["members" if "members" in value else "items"]
            opening, closing = "[", "]"
            if "members" in value:
                opening, closing = ("{", "}") if items else ("set(", ")")
            elif kind == "tuple":
                opening, closing = "(", ",)" if len(items) == 1 else ")"
            yield from _joined(start + opening, (("", item) for item in items), closing + end)


def _joined(opening: str, entries: Iterable[tuple[str, Any]], closing: str) -> Iterator[str]:
    yield opening
    for index, (heading, value) in enumerate(entries):
        yield f", {heading}" if index else heading
        yield from _pieces(value)
    yield closing


def _table_pieces(table: dict[str, Any]) -> Iterator[str]:
    index, columns = table.get("index", []), columns_of(table)
    headings = [f"index {label(name)}".strip() + f": {level['dtype']}" for name, level in index]
    headings += (f"{label(name)}: {column['dtype']}".removeprefix(": ") for name, column in columns)
    cells = [column["items"] for _, column in index + columns]
    rows = cells[0] if len(cells) == 1 else ({"type": "tuple", "items": row} for row in zip(*cells))
    is_all = not cells or len(cells[0]) == table["shape"][0]
    yield f"{table['type']}(shape {tuple(table['shape'])}; {', '.join(headings)}; "
    yield from _joined("[", (("", row) for row in rows), "])" if is_all else ", ...])")


def label(name: Any) -> str:
    """Return the name of a field or a column as text."""
    if name is None:
        return ""
    return name if isinstance(name, str) and name.isidentifier() else render(name)


def kind_of(value: Any) -> str:
    return str(value.get("table", "")) if isinstance(value, dict) else ""


def columns_of(table: dict[str, Any]) -> list[Any]:
    return list(table["pairs"]) if "pairs" in table else [[table.get("name"), table]]


def rows_of(columns: list[Any]) -> dict[str, Any]:
    """Return the rows as named tuples, which can be compared with both lists and mappings."""
    names = [name for name, _ in columns]
    rows = zip(*(column["items"] for _, column in columns))
    return {"type": "list", "items": [{"type": "", "names": names, "items": list(row)} for row in rows]}


def word_around(text: str, place: int) -> tuple[int, int]:
    """Return the start and end of the word that a cut at `place` would split, or else `place` twice."""
    sides = text[max(0, place - LONGEST_WORD) : place][::-1], text[place : place + LONGEST_WORD]
    before, after = (len(_WORD.findall(side)[0]) for side in sides)
    is_split = before and after and before + after < LONGEST_WORD
    return (place - before, place + after) if is_split else (place, place)


def cut(text: str, limit: int) -> str:
    """Shorten a text between words, since half of a credential would no longer be seen and masked."""
    if len(text) <= limit:
        return text
    return f"{text[: word_around(text, max(0, limit - 3))[0]]}..."[:limit]
