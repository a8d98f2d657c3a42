"""A candidate as separate edits, which can be dropped or combined."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from metafix.errors import Unusable
from metafix.source.files import split_lines
from metafix.source.workspace import Patch, Workspace


@dataclass(frozen=True, order=True)
class Hunk:
    """`lines` take the place of the base's lines from `start` up to `end`, counted from 0."""

    path: str
    start: int
    end: int
    lines: tuple[str, ...]


def hunks(workspace: Workspace, base: Patch, changes: Patch) -> list[Hunk]:
    """The edits that turn `base` into `changes`, as small as lines allow."""
    return [
        hunk
        for path in sorted({*base, *changes})
        for hunk in file_hunks(path, workspace.text(path, base), workspace.text(path, changes))
    ]


def file_hunks(path: str, before: str, after: str) -> Iterator[Hunk]:
    old, new = split_lines(before), split_lines(after)
    # Lines that differ only in spacing, quotes or a comment are paired, so that each is a hunk of its own.
    matcher = SequenceMatcher(None, list(map(_gist, old)), list(map(_gist, new)), autojunk=len(old) > 2000)
    for _, i, j, k, m in matcher.get_opcodes():
        if j - i == m - k:
            paired = zip(range(i, j), new[k:m], strict=True)
            yield from (Hunk(path, at, at + 1, (line,)) for at, line in paired if line != old[at])
        else:
            yield Hunk(path, i, j, tuple(new[k:m]))


def patched(text: str, chosen: Iterable[Hunk]) -> str:
    lines = split_lines(text)
    for hunk in sorted(chosen, reverse=True):
        lines[hunk.start : hunk.end] = hunk.lines
    return "".join(lines)


def applied(workspace: Workspace, base: Patch, chosen: Iterable[Hunk]) -> Patch | None:
    """`base` with those hunks, or None if that would not compile."""
    by_path = groupby(sorted(chosen), key=lambda hunk: hunk.path)
    texts = {path: patched(workspace.text(path, base), own) for path, own in by_path}
    try:
        return workspace.checked({**base, **texts})
    except Unusable:
        return None


def merge(workspace: Workspace, a: Patch, b: Patch) -> Patch | None:
    """Both candidates' edits to the original, or None if they conflict."""
    both = sorted({*hunks(workspace, {}, a), *hunks(workspace, {}, b)})
    for one, following in pairwise(both):
        is_same_place = (one.start, one.end) == (following.start, following.end)
        if one.path == following.path and (following.start < one.end or is_same_place):
            return None
    return applied(workspace, {}, both)


def _gist(line: str) -> str:
    code = line.partition("  #")[0] if not line.lstrip().startswith("#") else line
    return "".join(code.replace("'", '"').split())
