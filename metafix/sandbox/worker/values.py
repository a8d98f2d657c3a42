"""Any Python value as JSON, so that it can be compared where the candidate's `__eq__` has no say.

None, booleans, numbers and text stand for themselves. Everything else is {"type": name, ...} with one of:
  items   a sequence (a named tuple has "names" too)
  members a set
  pairs   a mapping
  fields  an object
  text    a value known by its repr, with "plain" if YAML has a way to say it
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import re
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

MOST_VALUES = 1_000_000
MOST_GLIMPSED = 1000
MOST_LEVELS = 120
_SIMPLE = (type(None), bool, float, str)
_KNOWN_BY_TEXT = frozenset({"decimal", "fractions", "uuid", "pathlib", "ipaddress"})
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class TooLarge(Exception):
    pass


def encode(value: Any) -> Any:
    return _Encoder(MOST_VALUES, may_consume=True).encode(value, 0)


def glimpse(value: Any) -> Any:
    """For a value that is still needed: encoded if that is quick and harmless, and else only its type."""
    try:
        return _Encoder(MOST_GLIMPSED, may_consume=False).encode(value, 0)
    except Exception:
        return {"type": type(value).__name__, "text": "..."}


class _Encoder:
    def __init__(self, most: int, may_consume: bool) -> None:
        self._most, self._may_consume = most, may_consume
        self._count = 0
        self._open: set[int] = set()

    def encode(self, value: Any, level: int) -> Any:
        self._count += 1
        if not self._may_consume and isinstance(value, (Iterator, str, bytes)):
            self._count += self._most if isinstance(value, Iterator) else len(value) // 20
        if self._count > self._most or level > MOST_LEVELS:
            raise TooLarge(f"the result has over {self._most:,} values or {MOST_LEVELS} levels")
        kind = type(value)
        if kind in _SIMPLE or (kind is int and value.bit_length() < 14_000):
            return value
        if id(value) in self._open:
            return {"type": kind.__name__, "text": "..."}
        self._open.add(id(value))
        encoded = {"type": kind.__name__, **self._parts(value, level + 1)}
        self._open.discard(id(value))
        return encoded

    def _parts(self, value: Any, level: int) -> dict[str, Any]:
        if type(value) is int:  # too long for JSON's decimal digits
            return {"text": hex(value)}
        if isinstance(value, enum.Enum):
            return {"text": repr(value), "plain": self.encode(value.value, level)}
        if isinstance(value, (datetime.date, datetime.time)):
            return {"text": repr(value), "plain": value.isoformat(), "moment": True}
        for base, plain in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if isinstance(value, base):
                return {"text": repr(value), "plain": self.encode(plain(value), level)}  # type: ignore[arg-type]
        if type(value).__module__.partition(".")[0] in _KNOWN_BY_TEXT:
            return {"text": repr(value), "plain": str(value)}
        if isinstance(value, (bytes, bytearray, BaseException, type)):
            return {"text": repr(value)}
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
            return {"fields": {name: self.encode(field, level) for name, field in fields.items()}}
        if hasattr(value, "tolist"):  # arrays, whose repr leaves values out
            return {"text": repr(value), "plain": self.encode(value.tolist(), level)}
        return {"text": _ADDRESS.sub("", repr(value))}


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


def render(value: Any) -> str:
    """An encoded value, much as Python would print it."""
    if not isinstance(value, dict):
        return repr(value)
    kind = value["type"]
    if "text" in value:
        return str(value["text"])
    if "fields" in value or "names" in value:
        fields = value["fields"].items() if "fields" in value else zip(value["names"], value["items"])
        return f"{kind}({', '.join(f'{name}={render(field)}' for name, field in fields)})"
    if "pairs" in value:
        shown = "{" + ", ".join(f"{render(key)}: {render(item)}" for key, item in value["pairs"]) + "}"
    elif "members" in value:
        shown = "{" + ", ".join(map(render, value["members"])) + "}" if value["members"] else "set()"
    elif kind == "tuple":
        shown = f"({', '.join(map(render, value['items']))}{',' * (len(value['items']) == 1)})"
    else:
        shown = f"[{', '.join(map(render, value['items']))}]"
    return shown if kind in ("dict", "set", "tuple", "list") else f"{kind}({shown})"
