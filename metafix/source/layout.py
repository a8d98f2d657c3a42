"""Keeps a patch from disturbing comments, docstrings and the layout of the lines that it does not change."""

import ast
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from metafix.source.definitions import (
    Function,
    definitions,
    first_line,
    header_end,
    is_python,
    outline,
    parse,
)
from metafix.source.diff import Hunk, file_hunks, patched
from metafix.source.syntax import INTERPOLATED, TokenLine, indentation, split_lines, token_lines

Documentable = ast.Module | ast.ClassDef | Function


def restored(before: str, after: str) -> str:
    """Return `after` with the same code, and the prose that it removed wherever that still has a place."""
    old, after = split_lines(before), _with_docstrings(before, after)
    replaced = (line for hunk in file_hunks("", before, after) for line in old[hunk.start : hunk.end])
    return _with_comments(before, after) if any("#" in line for line in replaced) else after


def without_new_comments(before: str, after: str) -> str:
    """Return `after` without the comments that it has gained."""
    hunks, lines, comments = file_hunks("", before, after), split_lines(after), _comments(after)
    written = {line for hunk in hunks for line in hunk.lines}
    gained = Counter(comments.values()) - Counter(_comments(before).values())
    for at, comment in comments.items():
        if comment in gained and lines[at] in written:
            code = lines[at].rpartition(comment)[0].rstrip()
            lines[at] = code and f"{code}\n"
    return "".join(lines)


def whole_comment_hunks(path: str, before: str, after: str) -> list[Hunk]:
    """Return the file's hunks, joining those that change one comment or the statement that it is about."""
    if len(hunks := list(file_hunks(path, before, after))) < 2:
        return hunks
    old, old_homes, new_homes = split_lines(before), _commented_lines(before), _commented_lines(after)
    joined: list[Hunk] = []
    shift, previous = 0, set[tuple[str, int]]()
    for hunk in hunks:
        new_span = range(hunk.start + shift, hunk.start + shift + len(hunk.lines))
        shift += len(hunk.lines) - (hunk.end - hunk.start)
        homes = {("old", old_homes[at]) for at in range(hunk.start, hunk.end) if at in old_homes}
        homes |= {("new", new_homes[at]) for at in new_span if at in new_homes}
        if homes & previous:
            last = joined[-1]
            joined[-1] = Hunk(
                path, last.start, hunk.end, (*last.lines, *old[last.end : hunk.start], *hunk.lines)
            )
            previous |= homes
        else:
            joined.append(hunk)
            previous = homes
    return joined


@lru_cache(maxsize=4)
def _commented_lines(text: str) -> dict[int, int]:
    """Map each line of a comment, and of the statement that it is about, to the first of those lines."""
    groups: list[list[TokenLine]] = []
    lines, is_open = text.split("\n"), False

    def column(line: TokenLine) -> int:
        return lines[line.last - 1].rfind(line.comment) if line.comment else -1

    for line in token_lines(text):
        above = groups[-1][-1] if groups else line
        # A comment beside a statement may go on below it, in the same column.
        goes_on = not line.code and line.first == above.last + 1 and column(line) == column(above)
        if is_open or goes_on:
            groups[-1].append(line)
        else:
            groups.append([line])
        is_open = line.is_open if line.code else is_open or not goes_on
    commented = (group for group in groups if any(line.comment for line in group))
    return {at: group[0].first - 1 for group in commented for at in range(group[0].first - 1, group[-1].last)}


def _with_docstrings(before: str, after: str) -> str:
    old, new, originals = split_lines(before), split_lines(after), _documentable(before)
    removed = {at for hunk in file_hunks("", before, after) for at in range(hunk.start, hunk.end)}
    insertions = []
    for key, node in _documentable(after).items():
        if key in originals and ast.get_docstring(originals[key]) and ast.get_docstring(node) is None:
            docstring, first = originals[key].body[0], node.body[0]
            at = first_line(first) - 1 if isinstance(node, ast.Module) else header_end(new, node)
            span = range(docstring.lineno - 1, docstring.end_lineno or docstring.lineno)
            fits = indentation(old[span.start]) == new[first.lineno - 1][: first.col_offset]
            if fits and removed.intersection(span):
                insertions.append(Hunk("", at, at, tuple(old[span.start : span.stop])))
    return patched(after, insertions)


def _documentable(text: str) -> dict[object, Documentable]:
    """Return the module, and each definition that its name and decorators tell from the others."""
    found: dict[object, list[Documentable]] = {"": [outline(text)]} if outline(text).body else {}
    for each in definitions(text):
        if isinstance(each.node, Function | ast.ClassDef):
            found.setdefault((each.name, *map(ast.dump, each.node.decorator_list)), []).append(each.node)
    return {key: node for key, (node, *others) in found.items() if not others}


def _with_comments(before: str, after: str) -> str:
    old, kept = split_lines(before), set(_comments(after).values())
    comments, homes = _comments(before), _commented_lines(before)
    # One line of a lost comment may also occur elsewhere, and must come back with the rest.
    lost_homes = {homes.get(at, at) for at, comment in comments.items() if comment not in kept}
    lost = {at: comment for at, comment in comments.items() if homes.get(at, at) in lost_homes}
    mended = patched(before, (_commented(hunk, old, lost) for hunk in whole_comment_hunks("", before, after)))
    try:
        # A comment that landed inside a string or after a backslash would change the code.
        return mended if mended == after or ast.dump(parse(mended)) == ast.dump(parse(after)) else after
    except SyntaxError:
        return after


def _commented(hunk: Hunk, old: list[str], lost: dict[int, str]) -> Hunk:
    span = range(hunk.start, hunk.end)
    code = [at for at in span if old[at].strip()[:1] not in ("", "#")]
    # A comment goes with the code that was deleted under it, and gives way to a new comment.
    if (code and not hunk.lines) or any("# " in line for line in hunk.lines):
        return hunk
    if not code and not hunk.lines:
        return replace(hunk, lines=tuple(old[at] for at in span if at in lost or not old[at].strip()))
    lines = list(hunk.lines)
    if len(code) == len(lines) == 1 and code[0] in lost:
        lines[0] = f"{lines[0].rstrip()}  {lost[code[0]]}\n"
    alone = [at for at in span if at in lost and at not in code]
    above = [f"{indentation(lines[0])}{lost[at]}\n" for at in alone if code and at < code[-1]]
    below = [old[at] for at in alone if not code or at > code[-1]]
    return replace(hunk, lines=(*above, *lines, *below))


def _comments(text: str) -> dict[int, str]:
    """Return the comments by the index of their lines."""
    # Where an f-string nests its own quotes, a `#` inside it looks like the start of a comment.
    strings = (node for node in ast.walk(outline(text)) if isinstance(node, INTERPOLATED))
    ends = dict(sorted((node.end_lineno, node.end_col_offset or 0) for node in strings))
    lines = text.split("\n")
    return {
        line.last - 1: line.comment
        for line in token_lines(text)
        if line.comment
        and lines[line.last - 1].encode().rfind(line.comment.encode()) >= ends.get(line.last, 0)
    }


def with_changes_formatted(before: str, text: str, formatted: str) -> str:
    """Return `text` with only the lines that differ from `before` taken from its `formatted` version."""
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
    """Return the index of each statement's first line in both texts, and last their lengths."""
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
    """Return the tree's dump without spacing, which formatters change in docstrings."""
    return "".join(ast.dump(parse(text)).replace("\\n", "").split()) if is_python(text) else None
