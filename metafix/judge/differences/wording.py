"""Findings as a short text."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from metafix.judge.differences.alignment import shared_start
from metafix.judge.differences.finding import ABSENT, Finding, Tally
from metafix.text import counted
from metafix.worker.grading import pairs_of
from metafix.worker.tables import kind_of
from metafix.worker.values import label, render
from metafix.worker.words import LONGEST_WORD, cut, word_around

SHORT = 80  # a value that is taken in at a glance
LONGEST_VALUE, LONGEST_PATH = 160, 160
BEFORE, AFTER = 30, 60  # the place where a long line differs
MOST_ALIKE, MOST_TALLIES, MOST_COLUMNS = 5, 3, 6

Names = tuple[str, str]


def describe(findings: Sequence[Finding], tallies: Sequence[Tally], names: Names, limit: int) -> str:
    lines = [_tally(tally, names) for tally in _telling(tallies)]
    columns = Counter(finding.place.column for finding in findings if finding.place.column)
    if columns and columns.total() > MOST_ALIKE:
        listed = ", ".join(
            f"{column.lstrip('., ')} {count:,}" for column, count in columns.most_common(MOST_COLUMNS)
        )
        lines.append(cut(f"differences by place: {listed}{', ...' * (len(columns) > MOST_COLUMNS)}", 200))
    room = limit - sum(len(line) + 1 for line in lines) - 40
    shown: dict[int, str] = {}
    for index in _varied(findings):
        text = _finding(findings[index], names)
        if shown and len(text) >= room:
            break
        shown[index] = cut(text, room)
        room -= len(text) + 1
    lines += (shown[index] for index in sorted(shown))
    if hidden := len(findings) - len(shown):
        lines.append(f"and {counted(hidden, 'more difference')}")
    return "\n".join(lines)


def is_evident(ours: Any, theirs: Any) -> bool:
    """Whether the values themselves show the difference at a glance."""
    texts = [render(side, SHORT + 2 * LONGEST_WORD) for side in (ours, theirs)]
    looks = {"".join(unicodedata.normalize("NFKC", text).split()) for text in texts}
    return max(map(len, texts)) <= SHORT and len(looks) == 2 and not kind_of(ours) and not kind_of(theirs)


def _telling(tallies: Sequence[Tally]) -> list[Tally]:
    """The largest, from the outside in."""
    largest = sorted(tallies, key=lambda tally: -tally.total)[:MOST_TALLIES]
    return sorted((t for t in largest if t.total > MOST_ALIKE or t is largest[0]), key=lambda t: len(t.path))


def _tally(tally: Tally, names: Names) -> str:
    text = f"{tally.differing:,} of {counted(tally.total, tally.noun)} differ{'s' * (tally.differing == 1)}"
    if tally.lengths[0] != tally.lengths[1]:
        text += f" ({names[0]} has {tally.lengths[0]:,}, {names[1]} has {tally.lengths[1]:,})"
    return _at(cut(tally.path, SHORT), text)


def _varied(findings: Sequence[Finding]) -> list[int]:
    """The first of each sort before the second of any, so that one wrong column cannot hide the rest."""
    seen: Counter[object] = Counter()
    ranked = []
    for index, (place, ours, theirs, _, is_move) in enumerate(findings):
        sort = place.path if place.column is None else place.column, ours is ABSENT, theirs is ABSENT, is_move
        seen[sort] += 1
        if seen[sort] <= MOST_ALIKE:
            ranked.append((seen[sort], index))
    return [index for _, index in sorted(ranked)]


def _at(path: str, text: str) -> str:
    return f"{path.lstrip('. ')}: {text}" if path else text


def _finding(finding: Finding, names: Names) -> str:
    place, ours, theirs, _, is_move = finding
    path = (
        place.path if len(place.path) <= LONGEST_PATH else _window(place.path, len(place.path), LONGEST_PATH)
    )
    if is_move:
        return _at(path, f"in {names[0]}, but at {theirs} in {names[1]}: {render(ours, SHORT)}")
    path += next(_identities(place.row), "") if place.column else ""
    if ours is ABSENT or theirs is ABSENT:
        name, value = (names[1], theirs) if ours is ABSENT else (names[0], ours)
        return _at(path, f"only in {name}: {render(value, LONGEST_VALUE)}")
    texts, remark = [render(side, LONGEST_VALUE) for side in (ours, theirs)], ""
    if type(ours) is type(theirs) and isinstance(ours, str | bytes):
        texts, remark = _around_difference(ours, theirs)
    elif max(map(len, texts)) > SHORT and all(isinstance(s, dict) and "text" in s for s in (ours, theirs)):
        start = shared_start(ours["text"], theirs["text"])
        texts = [_window(side["text"], start, BEFORE) for side in (ours, theirs)]
    if not remark and len(texts[0]) + len(texts[1]) <= SHORT:
        return _at(path, f"{names[0]} {texts[0]}, {names[1]} {texts[1]}")
    width = max(map(len, names))
    lines = [f"  {name:<{width}} {text}" for name, text in zip(names, texts, strict=True)]
    return "\n".join([_at(path, remark).strip() or "the whole value:", *lines])


def _identities(row: Any) -> Iterator[str]:
    """The cells by which a reader can find a record."""
    if row and isinstance(row[1], dict):
        theirs = pairs_of(row[1]) or []
        for name, cell in pairs_of(row[0])[:MOST_COLUMNS]:
            if any(name == key and cell == other for key, other in theirs) and len(render(cell, SHORT)) < 45:
                yield f" ({name if isinstance(name, str) else label(name)}={render(cell)})"


def _around_difference(ours: Any, theirs: Any) -> tuple[list[str], str]:
    """Two lines as literals, so that nothing in them is invisible, and a remark on what is hard to see."""
    start, remarks = shared_start(ours, theirs), []
    is_binary = isinstance(ours, bytes)
    one, other = (side.decode("latin-1") if is_binary else side for side in (ours, theirs))
    is_long = max(len(one), len(other)) > SHORT
    if is_long:
        end = len(one) - shared_start(one[start:][::-1], other[start:][::-1])
        first, noun = (start, "offset") if is_binary else (start + 1, "column")
        remarks.append(f"from {noun} {first:,} to {end:,}" if end > start + AFTER else f"at {noun} {first:,}")
    if one.rstrip("\r\n") == other.rstrip("\r\n"):
        remarks.append("only the line ending differs")
    elif one.rstrip() == other.rstrip():
        remarks.append("only trailing space differs")
    elif one.split() == other.split():
        remarks.append("only spacing differs")
    characters = one[start : start + 1], other[start : start + 1]
    if not is_binary and all(characters) and not "".join(characters).isascii():
        remarks.append(" against ".join(f"U+{ord(character):04X}" for character in characters))
    spell = (lambda text: repr(text.encode("latin-1"))) if is_binary else repr
    before = (BEFORE // 3 if is_binary else BEFORE) if is_long else SHORT
    return [_window(side, start, before, spell) for side in (one, other)], "; ".join(remarks)


def _window(text: str, place: int, before: int, spell: Any = str) -> str:
    start, end = word_around(text, max(0, place - before))[0], word_around(text, place + 2 * before)[1]
    return f"{'...' * (start > 0)}{spell(text[start:end])}{'...' * (end < len(text))}"
