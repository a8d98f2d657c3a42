"""Merging two lines of descent of one file, on its bytes, so that no encoding or line ending is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple


@dataclass(frozen=True)
class Merged:
    data: bytes
    conflicts: list[int] = field(default_factory=list)  # lines of the edited file; `data` marks both sides


class _Edit(NamedTuple):
    start: int
    end: int
    lines: tuple[bytes, ...]

    def overlaps(self, other: "_Edit") -> bool:
        return (self.start < other.end and other.start < self.end) or self[:2] == other[:2]


def merge(edited: bytes, versions: Sequence[bytes], wanted: bytes) -> Merged:
    """Return `wanted` with the user's edits, where `edited` began as one of `versions`."""
    base = _nearest(edited, versions)
    others = [version for version in versions if version != wanted]
    if base == wanted and others:
        # Being nearest to `wanted` does not show that nothing is left of the other version.
        other = _nearest(edited, others)
        if any(own.overlaps(its) for own in _edits(base, edited) for its in _edits(base, other)):
            base = other
    return three_way(base, edited, wanted)


def three_way(base: bytes, edited: bytes, wanted: bytes) -> Merged:
    """Return `edited` with the changes from `base` to `wanted`. Lines that both changed are a conflict."""
    if edited in (base, wanted):
        return Merged(wanted)
    if (ending := _ending(edited)) != _ending(base):  # an editor or a checkout has converted the file
        base, wanted = (data.replace(b"\r\n", b"\n").replace(b"\n", ending) for data in (base, wanted))
    if edited.endswith(ending) and not base.endswith(ending):  # ending the last line is no edit of it
        base, wanted = (data.removesuffix(ending) + ending for data in (base, wanted))
    lines, own, stored = base.splitlines(keepends=True), _edits(base, edited), _edits(base, wanted)
    merged: list[bytes] = []
    conflicts, done, shift = [], 0, 0
    for region in _regions({*own, *stored}):
        start, end = region[0].start, max(edit.end for edit in region)
        old = lines[start:end]
        ours, theirs = (_edited(old, start, set(region).intersection(side)) for side in (own, stored))
        merged += lines[done:start]
        if theirs in (old, ours):
            merged += ours
        elif ours == old:
            merged += theirs
        else:
            merged += [b"<<<<<<< your edit", *ours, b"=======", *theirs, b">>>>>>> stored version" + ending]
            conflicts.append(start + shift + 1)
        done, shift = end, shift + len(ours) - len(old)
    merged += lines[done:]
    # A last line without an ending may no longer be the last.
    ended = (line if line.endswith((b"\n", b"\r")) else line + ending for line in merged[:-1])
    return Merged(b"".join([*ended, *merged[-1:]]), conflicts)


def shares_context(data: bytes, before: bytes, after: bytes) -> bool:
    """Return whether `data` has one side of each hunk of that patch, with the context that a diff shows."""
    text, old, new = b"\n".join(data.splitlines()), before.splitlines(), after.splitlines()
    for hunk in _matcher(old, new).get_grouped_opcodes():
        (_, i, _, k, _), (_, _, j, _, m) = hunk[0], hunk[-1]
        if b"\n".join(old[i:j]) not in text and b"\n".join(new[k:m]) not in text:
            return False
    return True


def _regions(edits: set[_Edit]) -> list[list[_Edit]]:
    """Return the edits in order, with those that overlap in one group."""
    regions: list[list[_Edit]] = []
    for edit in sorted(edits):
        if regions and any(map(edit.overlaps, regions[-1])):
            regions[-1].append(edit)
        else:
            regions.append([edit])
    return regions


def _edited(lines: list[bytes], offset: int, edits: set[_Edit]) -> list[bytes]:
    lines = list(lines)
    for edit in sorted(edits, reverse=True):
        lines[edit.start - offset : edit.end - offset] = edit.lines
    return lines


def _nearest(edited: bytes, versions: Sequence[bytes]) -> bytes:
    """Return the first of the versions from which the fewest lines were changed."""

    def distance(version: bytes) -> int:
        matcher = _matcher(version.splitlines(), edited.splitlines())
        return sum(max(j - i, m - k) for tag, i, j, k, m in matcher.get_opcodes() if tag != "equal")

    return min(dict.fromkeys(versions), key=distance)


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
