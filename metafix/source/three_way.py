"""Merging two lines of descent of one file, on its bytes, so that no encoding or line ending is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple


@dataclass(frozen=True)
class Merged:
    data: bytes
    replaced: list[str] = field(default_factory=list)  # the edited lines that gave way, as `-old` and `+new`


class _Edit(NamedTuple):
    start: int
    end: int
    lines: tuple[bytes, ...]

    def overlaps(self, other: "_Edit") -> bool:
        return (self.start < other.end and other.start < self.end) or self[:2] == other[:2]


def three_way(base: bytes, edited: bytes, wanted: bytes) -> Merged:
    """`edited`, with the changes from `base` to `wanted`. Those win where both changed the same lines."""
    if edited in (base, wanted):
        return Merged(wanted)
    if (ending := _ending(edited)) != _ending(base):  # an editor or a checkout has converted the file
        base, wanted = (data.replace(b"\r\n", b"\n").replace(b"\n", ending) for data in (base, wanted))
    lines, winning = base.splitlines(keepends=True), _edits(base, wanted)
    own = [edit for edit in _edits(base, edited) if edit not in winning]
    lost = [edit for edit in own if any(map(edit.overlaps, winning))]
    replaced = [
        sign + line.decode(errors="replace").rstrip("\r\n")
        for edit in lost
        for sign, side in (("-", lines[edit.start : edit.end]), ("+", edit.lines))
        for line in side
    ]
    for edit in sorted({*winning, *own} - {*lost}, reverse=True):
        lines[edit.start : edit.end] = edit.lines
    # A last line without an ending may no longer be the last.
    ended = (line if line.endswith((b"\n", b"\r")) else line + ending for line in lines[:-1])
    return Merged(b"".join([*ended, *lines[-1:]]), replaced)


def base_of(edited: bytes, versions: Sequence[bytes]) -> bytes:
    """The first of those from which the fewest lines were changed."""

    def distance(version: bytes) -> int:
        matcher = _matcher(version.splitlines(), edited.splitlines())
        return sum(max(j - i, m - k) for tag, i, j, k, m in matcher.get_opcodes() if tag != "equal")

    return min(versions, key=distance)


def _edits(before: bytes, after: bytes) -> list[_Edit]:
    """As small as lines allow, so that an edit beside a changed line does not overlap it."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    edits = []
    for _, i, j, k, m in _matcher(before.splitlines(), after.splitlines()).get_opcodes():
        if j - i == m - k:
            pairs = zip(range(i, j), new[k:m], strict=True)
            edits += [_Edit(at, at + 1, (line,)) for at, line in pairs if line != old[at]]
        else:
            edits.append(_Edit(i, j, tuple(new[k:m])))
    return edits


def _matcher(old: list[bytes], new: list[bytes]) -> "SequenceMatcher[bytes]":
    return SequenceMatcher(None, old, new, autojunk=len(old) > 2000)


def _ending(data: bytes) -> bytes:
    return b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"
