"""Walks two encoded values side by side, and lists the places where they differ."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from metafix.judge.differences.alignment import align
from metafix.judge.differences.equality import (
    Rules,
    has,
    is_container,
    key_of,
    lines_of,
    size,
    spelled,
    text_of,
)
from metafix.worker.grading import pairs_of, traits
from metafix.worker.tables import as_plain, columns_of, kind_of, rows_of
from metafix.worker.values import label, render

ABSENT: Any = object()
LONGEST_KEY = 60


class Place(NamedTuple):
    path: str = ""
    column: str | None = None  # inside a sequence, the path from its item
    row: Any = None  # the nearest record in a sequence, on both sides

    def down(self, step: str) -> "Place":
        return Place(self.path + step, None if self.column is None else self.column + step, self.row)


class Finding(NamedTuple):
    place: Place
    ours: Any  # either may be ABSENT
    theirs: Any
    weight: float  # in cells and lines
    is_move: bool = False  # the item is `ours`, and `theirs` is where the other side has it


class Tally(NamedTuple):
    path: str
    noun: str
    differing: int
    lengths: tuple[int, int]
    total: int


@dataclass
class Finder:
    findings: list[Finding] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)  # of what is in no sequence, innermost first

    def compare(self, ours: Any, theirs: Any, place: Place, rules: Rules) -> None:
        if ours == theirs and (rules.equality == "python" or repr(ours) == repr(theirs)):
            return
        for side in (ours, theirs):
            if has(side, "tolerance") and rules.equality == "python":
                inner = [each["plain"] if each is side else each for each in (ours, theirs)]
                return self.compare(inner[0], inner[1], place, Rules("python", *side["tolerance"]))
        if kind_of(ours) and rules.equality == "plain":
            is_frame = kind_of(ours) == "frame" and has(theirs, "items")
            ours, theirs = as_plain(ours, theirs)
            if is_frame:
                return self._sequences(ours["items"], theirs["items"], place, rules, "row")
        if kind_of(ours) == kind_of(theirs) != "":
            return self._tables(ours, theirs, place, rules)
        if rules.equality == "python" and kind_of(ours) == "array" and not isinstance(theirs, dict):
            theirs = _filled(ours, theirs)
        if not (is_container(ours) and is_container(theirs) and self._containers(ours, theirs, place, rules)):
            self._atoms(ours, theirs, place, rules)

    def _containers(self, ours: Any, theirs: Any, place: Place, rules: Rules) -> bool:
        """False if they are not of a kind."""
        our_pairs, their_pairs = pairs_of(ours), pairs_of(theirs)
        if "members" in ours and ("members" in theirs or (rules.equality == "plain" and "items" in theirs)):
            self._sets(ours["members"], theirs.get("members", theirs.get("items")), place)
        elif our_pairs is not None and their_pairs is not None:
            ignored = ours.get("ignored", ()) if rules.equality == "python" else ()
            sides = ([pair for pair in pairs if pair[0] not in ignored] for pairs in (our_pairs, their_pairs))
            kind = "key" if "pairs" in ours else "field" if ours["type"] else "column"
            self._mappings(next(sides), next(sides), place, rules, kind)
        elif "items" in ours and "items" in theirs:
            self._sequences(ours["items"], theirs["items"], place, rules, "item")
        else:
            return False
        if ours["type"] != theirs["type"] and rules.minds_types(ours, theirs):
            self._trait(place, "type", ours["type"], theirs["type"])
        return True

    def _atoms(self, ours: Any, theirs: Any, place: Place, rules: Rules) -> None:
        if rules.agree(ours, theirs):
            return
        one, other = text_of(ours), text_of(theirs)
        if one is None or other is None or type(one) is not type(other) or one == other:
            self.findings.append(Finding(place, ours, theirs, max(size(ours), size(theirs))))
        elif max(len(lines := lines_of(one)), len(lines_of(other))) > 1:
            self._sequences(lines, lines_of(other), place, rules, "line")
        else:
            words = [Counter(re.findall(r"\w+|\W", spelled(text))) for text in (one, other)]
            shared = (words[0] & words[1]).total() / max(words[0].total(), words[1].total())
            self.findings.append(Finding(place, one, other, 1 - shared / 2))

    def _sets(self, ours: list[Any], theirs: list[Any], place: Place) -> None:
        before = len(self.findings)
        for members, others in ((ours, theirs), (theirs, ours)):
            partners = Counter(map(key_of, others))
            for member in members:
                partners[key := key_of(member)] -= 1
                if partners[key] < 0:
                    self._alone(place, member, members is ours)
        extra = sum(finding.theirs is ABSENT for finding in self.findings[before:])
        self._tally(place, "member", len(self.findings) - before, ours, theirs, len(theirs) + extra)

    def _mappings(self, ours: list[Any], theirs: list[Any], place: Place, rules: Rules, noun: str) -> None:
        sides = [{_name(key): (key, value) for key, value in pairs} for pairs in (ours, theirs)]
        differing, names = 0, sides[0] | sides[1]
        for name, (key, value) in names.items():
            is_shared, before = name in sides[0] and name in sides[1], len(self.findings)
            if is_shared and not isinstance(value, dict) and repr(value) == repr(sides[0][name][1]):
                continue
            inner = place.down(
                {"field": f".{key}", "column": f", {key}"}.get(noun) or f"[{render(key, LONGEST_KEY)}]"
            )
            if is_shared:
                self.compare(sides[0][name][1], value, inner, rules)
            else:
                self._alone(inner, value, name in sides[0])
            differing += len(self.findings) > before
        self._tally(place, noun, differing, ours, theirs, len(names))

    def _sequences(self, ours: list[Any], theirs: list[Any], place: Place, rules: Rules, noun: str) -> None:
        def at(index: int, row: Any = None) -> Place:
            step = {"line": f" line {index + 1}", "row": f" row {index}"}.get(noun, f"[{index}]")
            return Place(place.path + step, place.column or "", row or place.row)

        in_order, moved = align(list(map(key_of, ours)), list(map(key_of, theirs)))
        partners, movers = dict(in_order + moved), dict(moved)
        lacking = set(range(len(theirs))) - set(partners.values())
        entries = [(i, i, partners.get(i)) for i in range(len(ours))]
        differing = 0
        for _, i, j in sorted([*entries, *((j, None, j) for j in lacking)], key=lambda entry: entry[0]):
            before = len(self.findings)
            if i is None or j is None:
                self._alone(at(i or j or 0), theirs[j or 0] if i is None else ours[i], j is None)
            elif i in movers or ours[i] != theirs[j] or rules.equality != "python":
                if i in movers:
                    there = at(j).path.removeprefix(place.path).strip()
                    self.findings.append(Finding(at(i), ours[i], there, 0.25, is_move=True))
                is_record = isinstance(ours[i], dict) and pairs_of(ours[i])
                self.compare(ours[i], theirs[j], at(i, is_record and (ours[i], theirs[j])), rules)
            differing += len(self.findings) > before
        self._tally(place, noun, differing, ours, theirs, len(ours) + len(lacking))

    def _tables(self, ours: Any, theirs: Any, place: Place, rules: Rules) -> None:
        our_traits, their_traits = traits(ours), traits(theirs)
        columns = [{label(name): column for name, column in columns_of(side)} for side in (ours, theirs)]
        is_frame = kind_of(ours) == "frame"
        for name, trait in our_traits.items():
            is_told_below = name == "columns" and columns[0].keys() != columns[1].keys()
            if trait != their_traits.get(name, trait) and not is_told_below:
                self._trait(place, name, trait, their_traits[name])
        if kind_of(ours) == "array":
            return self._sequences(ours["items"], theirs["items"], place, rules, "item")
        if not is_frame:
            columns = [{"value": ours}, {"value": theirs}]
        for name, column in (columns[0] | columns[1]).items():
            if name not in columns[0] or name not in columns[1]:
                self._alone(place.down(f" column {name}"), column, name in columns[0])
        shared = [[[name, side[name]] for name in columns[0] if name in columns[1]] for side in columns]
        indexes = ours.get("index", []), theirs.get("index", [])
        if [name for name, _ in indexes[0]] == [name for name, _ in indexes[1]]:
            for side, index in zip(shared, indexes, strict=True):
                side[:0] = ([_level(name, n, len(index)), level] for n, (name, level) in enumerate(index))
        else:  # once, or a filter that kept the old labels would make every row differ
            self._trait(place, "index", *map(_index_in_words, indexes))
        if is_frame:
            shared = [[[name.strip("'"), column] for name, column in side] for side in shared]
        rows: list[Any] = [
            side[0][1] if len(side) == 1 and not is_frame else rows_of(side) for side in shared
        ]
        self._sequences(rows[0]["items"], rows[1]["items"], place, rules, "row")

    def _alone(self, place: Place, value: Any, is_ours: bool) -> None:
        sides = (value, ABSENT) if is_ours else (ABSENT, value)
        self.findings.append(Finding(place, *sides, size(value)))

    def _trait(self, place: Place, name: str, ours: str, theirs: str) -> None:
        self.findings.append(Finding(place.down(f" {name}"), {"text": ours}, {"text": theirs}, 0.5))

    def _tally(
        self, place: Place, noun: str, count: int, ours: list[Any], theirs: list[Any], total: int
    ) -> None:
        if count and place.column is None:
            self.tallies.append(Tally(place.path, noun, count, (len(ours), len(theirs)), total))


def _name(key: Any) -> Hashable:
    return key_of(key) if isinstance(key, dict) else (key, isinstance(key, str))


def _filled(array: Any, scalar: Any) -> Any:
    return (
        {**array, "items": [_filled(item, scalar) for item in array["items"]]}
        if has(array, "items")
        else scalar
    )


def _level(name: Any, number: int, levels: int) -> str:
    return f"index {label(name) or (number if levels > 1 else '')}".strip()


def _index_in_words(index: list[Any]) -> str:
    levels = (f"{label(name)} {render(level, LONGEST_KEY)}".strip() for name, level in index)
    return ", ".join(levels) or "the default 0, 1, 2, ..."
