"""Says where two encoded values differ, and how much. It never decides whether a case passes."""

import ast
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

from metafix.source.diff import opcodes
from metafix.text import counted
from metafix.worker.grading import as_plain, matches, pairs_of, traits
from metafix.worker.values import LONGEST_WORD, columns_of, cut, kind_of, label, render, rows_of, word_around

LONGEST_DIFFERENCE, LONGEST_PART = 1200, 160
SHORT = 80  # a value that is taken in at a glance
MOST_ALIKE = 5  # differences of one sort
CONTEXT = 12  # items in a row, by which a place is known where values repeat
ABSENT: Any = object()


@dataclass(frozen=True)
class Equality:
    # As `expected` is compared, as `expected_py` is, or as Python's `==` would have it.
    kind: Literal["plain", "strict", "python"]
    relative: float = 0.0
    absolute: float = 0.0

    def holds(self, ours: Any, theirs: Any) -> bool:
        """Return whether two values with no parts are equal."""
        if self.kind != "python":
            return matches(ours, theirs, self.kind == "strict", self.relative)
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
        """Return whether two containers of different types are unequal for that alone."""
        if self.kind != "python":
            return self.kind == "strict"
        kinds = {"tuple" if "names" in side else side["type"] for side in (ours, theirs)}
        is_lenient = self.relative or self.absolute or kind_of(ours) or kind_of(theirs)
        is_alike = any(part in ours and part in theirs for part in ("pairs", "members"))
        return len(kinds) > 1 and not is_lenient and not is_alike


class _Place(NamedTuple):
    equality: Equality  # that holds there
    path: str = ""
    column: str | None = None  # inside a sequence, the path from its item
    record: str = ""  # a cell by which a reader can find that item

    def down(self, step: str) -> "_Place":
        return self._replace(
            path=self.path + step, column=None if self.column is None else self.column + step
        )


class _Finding(NamedTuple):
    place: _Place
    ours: Any  # either may be ABSENT
    theirs: Any
    weight: float  # in cells and lines
    moved_to: str = ""


@dataclass(frozen=True)
class Comparison:
    """Two values that should be equal. Most candidates are dropped unread, so all is worked out late."""

    ours: Any
    theirs: Any
    equality: Equality
    names: tuple[str, str] = ("actual", "expected")

    @cached_property
    def is_evident(self) -> bool:
        """Whether the values themselves show the difference at a glance."""
        texts = [render(side, SHORT + 2 * LONGEST_WORD) for side in (self.ours, self.theirs)]
        looks = {"".join(unicodedata.normalize("NFKC", text).split()) for text in texts}
        is_table = kind_of(self.ours) or kind_of(self.theirs)
        return max(map(len, texts)) <= SHORT and len(looks) == 2 and not is_table

    @cached_property
    def distance(self) -> float | None:
        """What differs, as a share of all that either side has. None if the encoding lost the difference."""
        findings = self._walk.findings
        one_sided = sum(each.weight for each in findings if each.ours is ABSENT or each.theirs is ABSENT)
        whole = (_size(self.ours) + _size(self.theirs) + one_sided) / 2
        return min(1.0, round(sum(each.weight for each in findings) / whole, 12)) if findings else None

    @cached_property
    def difference(self) -> str:
        if self.is_evident:
            return ""
        findings, lines = self._walk.findings, [self._walk.tally]
        columns = Counter(each.place.column.lstrip("., ") for each in findings if each.place.column)
        if columns.total() > MOST_ALIKE:
            listed = ", ".join(f"{column} {count:,}" for column, count in columns.most_common(MOST_ALIKE))
            lines.append(cut(f"differences by place: {listed}", 200))
        room = LONGEST_DIFFERENCE - sum(map(len, lines)) - 40
        shown: dict[int, str] = {}
        for index in _varied(findings):
            text = _describe(findings[index], self.names)
            if shown and len(text) >= room:
                break
            shown[index] = cut(text, room)
            room -= len(text) + 1
        lines += (shown[index] for index in sorted(shown))
        if hidden := len(findings) - len(shown):
            lines.append(f"and {counted(hidden, 'more difference')}")
        return "\n".join(filter(None, lines))

    @cached_property
    def _walk(self) -> "_Walk":
        walk = _Walk(self.names)
        walk.compare(self.ours, self.theirs, _Place(self.equality))
        return walk


class _Walk:
    """Goes through two values side by side, and lists the places where they differ."""

    def __init__(self, names: tuple[str, str]) -> None:
        self.findings: list[_Finding] = []
        self.tally = ""  # how much differs of the largest part that does
        self._names, self._largest = names, 0

    def compare(self, ours: Any, theirs: Any, place: _Place) -> None:
        kind = place.equality.kind
        if ours == theirs and (kind == "python" or repr(ours) == repr(theirs)):
            return
        if ours is ABSENT or theirs is ABSENT:
            self.findings.append(_Finding(place, ours, theirs, _size(theirs if ours is ABSENT else ours)))
        elif kind == "python" and (approx := next((s for s in (ours, theirs) if _has(s, "tolerance")), None)):
            ours, theirs = (side["plain"] if side is approx else side for side in (ours, theirs))
            self.compare(ours, theirs, place._replace(equality=Equality("python", *approx["tolerance"])))
        elif kind_of(ours) and kind_of(ours) == kind_of(theirs):
            self._tables(ours, theirs, place)
        elif kind_of(ours) and kind == "plain":
            self._values(*as_plain(ours, theirs), place, "row" if kind_of(ours) == "frame" else "item")
        elif kind_of(ours) == "array" and kind == "python" and not isinstance(theirs, dict):
            self._values(ours, _filled(ours, theirs), place, "item")
        else:
            self._values(ours, theirs, place, "item")

    def _values(self, ours: Any, theirs: Any, place: _Place, noun: str) -> None:
        if not _is_container(ours) or not _is_container(theirs):
            return self._atoms(ours, theirs, place)
        is_plain = place.equality.kind == "plain"
        if "members" in ours and ("members" in theirs or (is_plain and "items" in theirs)):
            members = [
                {_key(m): ("", m) for m in side.get("members", side.get("items"))} for side in (ours, theirs)
            ]
            self._by_key(members[0], members[1], place, "member")
        elif pairs_of(ours) is not None and pairs_of(theirs) is not None:
            ignored = ours.get("ignored", ()) if place.equality.kind == "python" else ()
            noun = "key" if "pairs" in ours else "field" if ours["type"] else "column"
            self._by_key(_entries(ours, noun, ignored), _entries(theirs, noun, ignored), place, noun)
        elif "items" in ours and "items" in theirs:
            self._in_order(ours["items"], theirs["items"], place, noun)
        else:
            return self._atoms(ours, theirs, place)
        if ours["type"] != theirs["type"] and place.equality.minds_types(ours, theirs):
            self._trait(place, "type", ours["type"], theirs["type"])

    def _atoms(self, ours: Any, theirs: Any, place: _Place) -> None:
        if place.equality.holds(ours, theirs):
            return
        one, other = _text(ours), _text(theirs)
        if one is None or other is None or type(one) is not type(other) or one == other:
            self.findings.append(_Finding(place, ours, theirs, max(_size(ours), _size(theirs))))
        elif max(len(_lines(one)), len(_lines(other))) > 1:
            self._in_order(_lines(one), _lines(other), place, "line")
        else:
            words = [Counter(re.findall(r"\w+|\W", _spelled(text))) for text in (one, other)]
            shared = (words[0] & words[1]).total() / max(words[0].total(), words[1].total())
            self.findings.append(_Finding(place, one, other, 1 - shared / 2))

    def _by_key(self, ours: dict[Any, Any], theirs: dict[Any, Any], place: _Place, noun: str) -> None:
        """Compare parts, each of which is given by its key as a step of the path and a value."""
        differing, every = 0, ours | theirs
        for key, (step, _) in every.items():
            before = len(self.findings)
            one, other = (side[key][1] if key in side else ABSENT for side in (ours, theirs))
            self.compare(one, other, place.down(step))
            differing += len(self.findings) > before
        self._count(place, noun, differing, len(every), len(ours), len(theirs))

    def _in_order(self, ours: list[Any], theirs: list[Any], place: _Place, noun: str) -> None:
        def step(index: int) -> str:
            return {"line": f" line {index + 1}", "row": f" row {index}"}.get(noun, f"[{index}]")

        partners, moved = _align(ours, theirs)
        entries = [(i, item, theirs[partners[i]] if i in partners else ABSENT) for i, item in enumerate(ours)]
        entries += [(j, ABSENT, theirs[j]) for j in set(range(len(theirs))).difference(partners.values())]
        differing = 0
        for index, one, other in sorted(entries, key=lambda entry: entry[0]):
            before = len(self.findings)
            record = place.record if one == other else _identity(one, other) or place.record
            inner = _Place(place.equality, place.path + step(index), place.column or "", record)
            if index in moved and one is not ABSENT:
                self.findings.append(_Finding(inner, one, other, 0.25, step(partners[index]).strip()))
            self.compare(one, other, inner)
            differing += len(self.findings) > before
        self._count(place, noun, differing, len(entries), len(ours), len(theirs))

    def _tables(self, ours: Any, theirs: Any, place: _Place) -> None:
        sides, kind = (ours, theirs), kind_of(ours)
        columns = [{"value": side} for side in sides]
        if kind == "frame":
            columns = [
                {label(name).strip("'"): column for name, column in columns_of(side)} for side in sides
            ]
        their_traits = traits(theirs)
        for name, trait in traits(ours).items():
            is_told_below = name == "columns" and columns[0].keys() != columns[1].keys()
            if trait != their_traits.get(name, trait) and not is_told_below:
                self._trait(place, name, trait, their_traits[name])
        for name in sorted(columns[0].keys() ^ columns[1].keys()):
            one, other = (side.get(name, ABSENT) for side in columns)
            self.compare(one, other, place.down(f" column {name}"))
        indexes = [[[f"index {label(n)}".strip(), level] for n, level in s.get("index", [])] for s in sides]
        if [name for name, _ in indexes[0]] != [name for name, _ in indexes[1]]:
            # Once, or a filter that kept the old labels would make every row differ.
            self._trait(place, "index", *map(_describe_index, indexes))
            indexes = [[], []]
        shared = [name for name in columns[0] if name in columns[1]]
        rows = [
            rows_of(index + [[n, side[n]] for n in shared])
            for index, side in zip(indexes, columns, strict=True)
        ]
        one, other = rows if kind == "frame" or indexes[0] else sides
        self._in_order(one["items"], other["items"], place, "item" if kind == "array" else "row")

    def _trait(self, place: _Place, name: str, ours: str, theirs: str) -> None:
        self.findings.append(_Finding(place.down(f" {name}"), {"text": ours}, {"text": theirs}, 0.5))

    def _count(self, place: _Place, noun: str, differing: int, total: int, ours: int, theirs: int) -> None:
        if differing and place.column is None and total > self._largest:
            text = f"{differing:,} of {counted(total, noun)} {'differs' if differing == 1 else 'differ'}"
            if ours != theirs:
                text += f" ({self._names[0]} has {ours:,}, {self._names[1]} has {theirs:,})"
            self.tally, self._largest = _at(cut(place.path, SHORT), text), total


def _align(our_items: Sequence[Any], their_items: Sequence[Any]) -> tuple[dict[int, int], set[int]]:
    """Return which of their items each of ours stands for, and which of ours are out of order."""
    ours, theirs = list(map(_marks, our_items)), list(map(_marks, their_items))
    # A record or a line with a wrong part is still known by the parts that no other has.
    our_owners, their_owners = _owners(ours), _owners(theirs)
    votes = Counter((i, their_owners[mark]) for mark, i in our_owners.items() if mark in their_owners)
    # What only one side has, such as a column that is wrong throughout, cannot tell items apart.
    common = frozenset(chain(*ours)) & frozenset(chain(*theirs))
    our_keys: list[Hashable] = [marks & common for marks in ours]
    their_keys: list[Hashable] = [marks & common for marks in theirs]
    known: dict[int, int] = {}
    for i, j in sorted(votes, key=lambda pair: (-votes[pair], abs(pair[0] - pair[1]), pair)):
        if i not in known and their_keys[j] != j:
            known[i] = our_keys[i] = their_keys[j] = j
    partners: dict[int, int] = {}
    moved: set[int] = set()
    for tag, i, i_end, j, j_end in opcodes(our_keys, their_keys):
        if tag != "equal":
            moved.update(n for n in range(i, i_end) if n in known)
        free = (n for n in range(j, j_end) if their_keys[n] != n)
        partners.update(zip((n for n in range(i, i_end) if n not in known), free, strict=False))
    partners |= known

    def cost(way: tuple[dict[int, int], set[int]]) -> float:
        pairs = [(ours[i], theirs[j]) for i, j in way[0].items()]
        alike = sum(len(one & other) / max(len(one), len(other)) for one, other in pairs)
        return len(way[1]) / 2 - len(pairs) - alike

    # Values can agree by chance, so pairing by position wins unless it is worse.
    by_position = {i: i for i in range(min(len(ours), len(theirs)))}
    return min((by_position, set()), (partners, moved), key=cost)


def _marks(item: Any) -> frozenset[Hashable]:
    """Return what an item can be known by: a record's cells, a text's words, or else itself."""
    key = _key(item)
    parts = (
        re.findall(r"[\w.@-]+", key) if isinstance(key, str) else key if isinstance(key, frozenset) else ()
    )
    return frozenset(parts or [key])


def _owners(side: Sequence[frozenset[Hashable]]) -> dict[Hashable, int]:
    """Return the position of whatever only one item has: a mark, all its marks, or the items after it."""
    found: dict[Hashable, int] = {}
    for position, marks in enumerate(side):
        for mark in (*marks, marks, tuple(side[position : position + CONTEXT])):
            found[mark] = -1 if mark in found else position
    return {mark: position for mark, position in found.items() if position >= 0}


def _key(value: Any) -> Hashable:
    """Return a key that is the same for values that are probably equal."""
    if not isinstance(value, dict):
        return None if value != value else _spelled(value) if isinstance(value, bytes) else value
    if "plain" in value or "text" in value:
        return _key(value["plain"] if "plain" in value else value["text"])
    if "members" in value:
        return frozenset(map(_key, value["members"]))
    pairs = pairs_of(value) or enumerate(value.get("items", ()))
    return frozenset((_key(name), _key(part)) for name, part in pairs)


def _entries(record: Any, noun: str, ignored: Sequence[str]) -> dict[Any, Any]:
    def step(name: Any) -> str:
        return (
            f".{name}" if noun == "field" else f", {name}" if noun == "column" else f"[{render(name, SHORT)}]"
        )

    return {_key(name): (step(name), value) for name, value in pairs_of(record) if name not in ignored}


def _has(value: Any, part: str) -> bool:
    return isinstance(value, dict) and part in value


def _is_container(value: Any) -> bool:
    return isinstance(value, dict) and "text" not in value


def _size(value: Any) -> int:
    """Return the number of cells and lines in a value."""
    if (text := _text(value)) is not None:
        return max(1, len(_lines(text)))
    if _has(value, "tolerance"):
        return _size(value["plain"])
    if not _is_container(value):
        return 1
    parts = [part for _, part in pairs_of(value) or ()] or value.get("items", value.get("members", ()))
    return max(1, sum(map(_size, parts)))


def _revived(value: Any) -> Any:
    """Return an encoded value with no parts as near enough to the value itself for `==`."""
    if not isinstance(value, dict):
        return value
    with suppress(ValueError, SyntaxError, ArithmeticError):
        if value["type"] in ("bytes", "bytearray"):
            return bytes(ast.literal_eval(value["text"].removeprefix("bytearray")))
        if "moment" in value and "T" in value["plain"]:
            return datetime.fromisoformat(value["plain"])
        if "plain" in value and value["type"] == "Decimal":
            return Decimal(value["plain"])
    return value["plain"] if value.get("is_plain") else value


def _text(value: Any) -> str | bytes | None:
    revived = _revived(value)
    return revived if isinstance(revived, str | bytes) else None


def _spelled(text: str | bytes) -> str:
    return text.decode("latin-1") if isinstance(text, bytes) else text


def _lines(text: str | bytes) -> list[Any]:
    """Return a text's lines, with their endings. Binary data is one line."""
    if isinstance(text, bytes):
        return [text] if b"\0" in text else text.splitlines(keepends=True)
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _filled(array: Any, scalar: Any) -> Any:
    if not _has(array, "items"):
        return scalar
    return {"type": array["type"], "items": [_filled(item, scalar) for item in array["items"]]}


def _describe_index(index: list[Any]) -> str:
    levels = (f"{name.removeprefix('index')} {render(level, SHORT)}".strip() for name, level in index)
    return ", ".join(levels) or "the default 0, 1, 2, ..."


def _identity(ours: Any, theirs: Any) -> str:
    """Return the first short cell that two records share."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name, cell in (pairs_of(ours) or [])[:MOST_ALIKE]:
            is_shared = any([name, cell] == list(pair) for pair in pairs_of(theirs) or ())
            if is_shared and len(text := render(cell, SHORT)) < SHORT / 2:
                return f" ({name if isinstance(name, str) else label(name)}={text})"
    return ""


def _varied(findings: Sequence[_Finding]) -> list[int]:
    """Return the first of each sort before the second of any, so that one wrong column hides no other."""
    seen: Counter[object] = Counter()
    ranked = []
    for index, (place, ours, theirs, _, moved_to) in enumerate(findings):
        where = place.path if place.column is None else place.column
        sort = where, ours is ABSENT, theirs is ABSENT, bool(moved_to)
        seen[sort] += 1
        if seen[sort] <= MOST_ALIKE:
            ranked.append((seen[sort], index))
    return [index for _, index in sorted(ranked)]


def _at(path: str, text: str) -> str:
    return f"{path.lstrip('. ')}: {text}" if path else text


def _describe(finding: _Finding, names: tuple[str, str]) -> str:
    place, ours, theirs, _, moved_to = finding
    path = _window(place.path, len(place.path), LONGEST_PART) + (place.record if place.column else "")
    if moved_to:
        return _at(path, f"in {names[0]}, but at {moved_to} in {names[1]}: {render(ours, SHORT)}")
    if ours is ABSENT or theirs is ABSENT:
        name, value = (names[1], theirs) if ours is ABSENT else (names[0], ours)
        return _at(path, f"only in {name}: {render(value, LONGEST_PART)}")
    texts, remark = [render(side, LONGEST_PART) for side in (ours, theirs)], ""
    if isinstance(ours, str) and isinstance(theirs, str):
        texts, remark = _around_difference(ours, theirs, repr)
    elif isinstance(ours, bytes) and isinstance(theirs, bytes):
        texts, remark = _around_difference(
            _spelled(ours), _spelled(theirs), lambda t: repr(t.encode("latin-1"))
        )
    elif _has(ours, "text") and _has(theirs, "text"):
        texts, remark = _around_difference(ours["text"], theirs["text"], str)
    if not remark and len(texts[0]) + len(texts[1]) <= SHORT:
        return _at(path, f"{names[0]} {texts[0]}, {names[1]} {texts[1]}")
    lines = [f"  {name:<{max(map(len, names))}} {text}" for name, text in zip(names, texts, strict=True)]
    return "\n".join([_at(path, remark).strip() or "the whole value:", *lines])


def _around_difference(one: str, other: str, spell: Callable[[str], str]) -> tuple[list[str], str]:
    """Return two lines, cut to where they first differ, and a remark on what is hard to see."""
    unequal = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    start, is_long = next(unequal, min(len(one), len(other))), max(len(one), len(other)) > SHORT
    remarks = [f"at column {start + 1:,}"] if is_long else []
    if one != other and one.split() == other.split():
        is_ending = one.rstrip("\r\n") == other.rstrip("\r\n")
        remarks.append("only the line ending differs" if is_ending else "only spacing differs")
    characters = one[start : start + 1] + other[start : start + 1]
    if len(characters) == 2 and not characters.isascii():
        remarks.append(" against ".join(f"U+{ord(character):04X}" for character in characters))
    return [_window(side, start, 30 if is_long else SHORT, spell) for side in (one, other)], "; ".join(
        remarks
    )


def _window(text: str, index: int, before: int, spell: Callable[[str], str] = str) -> str:
    # Between words, since half of a credential no longer looks like one and goes unmasked.
    start, end = word_around(text, max(0, index - before))[0], word_around(text, index + 2 * before)[1]
    return ("..." if start else "") + spell(text[start:end]) + ("..." if end < len(text) else "")
