"""What can be said of encoded values without walking them side by side."""

import ast
import math
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from metafix.worker.grading import matches, pairs_of
from metafix.worker.tables import kind_of


@dataclass(frozen=True)
class Rules:
    # As `expected` is compared, as `expected_py` is, or as Python's `==` would have it.
    equality: Literal["plain", "strict", "python"]
    relative: float = 0.0
    absolute: float = 0.0

    def agree(self, ours: Any, theirs: Any) -> bool:
        """For values with no parts to compare."""
        if self.equality != "python":
            return matches(ours, theirs, self.equality == "strict", self.relative)
        if any(isinstance(side, dict) and side["type"] == "_ANY" for side in (ours, theirs)):  # mock.ANY
            return True
        one, other = _revived(ours), _revived(theirs)
        with suppress(TypeError, ArithmeticError):
            if one == other or (one != one and other != other):
                return True
            if isinstance(other, int | float | Decimal) and math.isfinite(other):
                return bool(abs(one - other) <= self.absolute + self.relative * abs(float(other)))
        return False

    def minds_types(self, ours: Any, theirs: Any) -> bool:
        """Whether two containers of different types are unequal for that alone."""
        if self.equality != "python":
            return self.equality == "strict"
        kinds = {"tuple" if "names" in side else side["type"] for side in (ours, theirs)}
        is_lenient = self.relative or self.absolute or kind_of(ours) or kind_of(theirs)
        is_alike = any(part in ours and part in theirs for part in ("pairs", "members"))
        return len(kinds) > 1 and not is_lenient and not is_alike


def has(value: Any, part: str) -> bool:
    return isinstance(value, dict) and part in value


def is_container(value: Any) -> bool:
    return isinstance(value, dict) and "text" not in value


def key_of(value: Any) -> Hashable:
    """The same for values that are probably equal."""
    if not isinstance(value, dict):
        return None if value != value else spelled(value) if isinstance(value, bytes) else value
    if "plain" in value or "text" in value:
        return key_of(value["plain"] if "plain" in value else value["text"])
    if "members" in value:
        return frozenset(map(key_of, value["members"]))
    pairs = pairs_of(value) or enumerate(value.get("items", ()))
    return frozenset((key_of(name), key_of(part)) for name, part in pairs)


def size(value: Any) -> int:
    """In cells and lines."""
    if (text := text_of(value)) is not None:
        return max(1, len(lines_of(text)))
    if has(value, "tolerance"):
        return size(value["plain"])
    if not is_container(value):
        return 1
    pairs = pairs_of(value)
    parts = [part for _, part in pairs] if pairs else value.get("items", value.get("members", ()))
    return max(1, sum(map(size, parts)))


def text_of(value: Any) -> str | bytes | None:
    if isinstance(value, dict) and value["type"] in ("bytes", "bytearray"):
        with suppress(ValueError, SyntaxError):
            return bytes(ast.literal_eval(value["text"].removeprefix("bytearray")))
    if isinstance(value, dict) and value.get("is_plain"):
        return text_of(value["plain"])
    return value if isinstance(value, str | bytes) else None


def spelled(text: str | bytes) -> str:
    return text.decode("latin-1") if isinstance(text, bytes) else text


def lines_of(text: str | bytes) -> list[Any]:
    """With their endings. Binary data is one line."""
    if isinstance(text, bytes):
        return [text] if b"\0" in text else text.splitlines(keepends=True)
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _revived(value: Any) -> Any:
    """Near enough to the value itself for `==`."""
    with suppress(ValueError, ArithmeticError):
        if has(value, "moment") and "T" in value["plain"]:
            return datetime.fromisoformat(value["plain"])
        if has(value, "plain") and value["type"] == "Decimal":
            return Decimal(value["plain"])
    return value["plain"] if isinstance(value, dict) and value.get("is_plain") else value
