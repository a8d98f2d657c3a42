"""Takes from a formatted file only the lines that a patch changed."""

import ast
from itertools import pairwise

from metafix.source.definitions import is_python, parse
from metafix.source.diff import Hunk, file_hunks, patched
from metafix.source.recovery import first_line
from metafix.source.syntax import split_lines


def with_changes_formatted(before: str, text: str, formatted: str) -> str:
    """`formatted` is all of `text`, as a formatter would have it."""
    changed, shift = set[int](), 0
    for hunk in file_hunks("", before, text):
        changed.update(range(hunk.start + shift, hunk.start + shift + len(hunk.lines)))
        shift += len(hunk.lines) - (hunk.end - hunk.start)
    ours, theirs, shape = split_lines(text), split_lines(formatted), _shape(text)
    # Statement by statement, so that an untidy neighbour is never part of the same hunk.
    for (start, source), (end, source_end) in reversed(list(pairwise(_statement_starts(text, formatted)))):
        if changed.isdisjoint(range(start, end)):
            continue
        every = [
            Hunk("", hunk.start + start, hunk.end + start, hunk.lines)
            for hunk in file_hunks("", "".join(ours[start:end]), "".join(theirs[source:source_end]))
        ]
        own = [h for h in every if changed.intersection(range(h.start, h.end) or (h.start - 1, h.start))]
        # A bracket that the formatter opens on a changed line may close on another.
        whole = [h for h in every if h in own or "".join([*h.lines, *ours[h.start : h.end]]).strip()]
        trials = (patched(text, chosen) for chosen in (own, whole))
        text = next((trial for trial in trials if _shape(trial) == shape), text)
    return text


def _statement_starts(text: str, formatted: str) -> list[tuple[int, int]]:
    """The index of each statement's first line in both texts, and last their lengths."""
    ours, theirs = (
        [node for node in ast.walk(parse(each)) if isinstance(node, ast.stmt)] if is_python(each) else []
        for each in (text, formatted)
    )
    if not ours or list(map(type, ours)) != list(map(type, theirs)):
        return []
    pairs = sorted((first_line(a) - 1, first_line(b) - 1) for a, b in zip(ours, theirs, strict=True))
    starts = dict(reversed(pairs)) | {0: 0}
    return [*sorted(starts.items()), (len(split_lines(text)), len(split_lines(formatted)))]


def _shape(text: str) -> str | None:
    """Without spacing, which formatters change in docstrings."""
    return "".join(ast.dump(parse(text)).replace("\\n", "").split()) if is_python(text) else None
