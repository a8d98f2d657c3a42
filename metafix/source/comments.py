"""Keeps comments whole in a patch, and puts back the comments and docstrings that a rewrite lost."""

import ast
import io
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from metafix.source.definitions import Function, definitions, outline, parse
from metafix.source.diff import Hunk, file_hunks, patched
from metafix.source.recovery import first_line
from metafix.source.syntax import INTERPOLATED, indentation, split_lines

Documentable = ast.Module | ast.ClassDef | Function


def restored(before: str, after: str) -> str:
    """Return `after` with the same code, and the prose that it removed wherever that still has a place."""
    return _with_comments(before, _with_docstrings(before, after))


def whole_comment_hunks(path: str, before: str, after: str) -> list[Hunk]:
    """Return the file's hunks, joining those that change one comment or the statement that it is about."""
    old, old_homes, new_homes = split_lines(before), _commented_lines(before), _commented_lines(after)
    joined: list[Hunk] = []
    shift, previous = 0, set[tuple[str, int]]()
    for hunk in file_hunks(path, before, after):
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


def _commented_lines(text: str) -> dict[int, int]:
    """Map each line of a comment, and of the statement that it is about, to the first of those lines."""
    groups: list[list[int]] = [[]]
    comments, column = set(), None  # the column is that of a comment on the line above
    with suppress(tokenize.TokenError, SyntaxError):
        for kind, _, (number, start), _, line in tokenize.generate_tokens(io.StringIO(text).readline):
            at = number - 1
            if kind == tokenize.COMMENT:
                # A comment beside a statement may go on below it, in the same column.
                goes_on = (
                    not groups[-1] and start == column and at - 1 in comments and not line[:start].strip()
                )
                groups[-2 if goes_on else -1].append(at)
                comments.add(at)
                column = start
            elif kind == tokenize.NEWLINE:
                groups[-1].append(at)
                groups.append([])
            elif kind not in (tokenize.NL, tokenize.INDENT, tokenize.DEDENT):
                groups[-1].append(at)
    commented = (group for group in groups if comments.intersection(group))
    return {at: group[0] for group in commented for at in range(group[0], group[-1] + 1)}


def _with_docstrings(before: str, after: str) -> str:
    old, new = split_lines(before), split_lines(after)
    removed = {at for hunk in file_hunks("", before, after) for at in range(hunk.start, hunk.end)}
    insertions = []
    for original, node in _rewritten(before, after):
        if ast.get_docstring(original) and ast.get_docstring(node) is None:
            docstring, first = original.body[0], node.body[0]
            at = first_line(first) - 1
            while not isinstance(node, ast.Module) and new[at - 1].strip()[:1] in ("", "#"):
                at -= 1
            span = range(docstring.lineno - 1, docstring.end_lineno or docstring.lineno)
            fits = indentation(old[span.start]) == new[first.lineno - 1][: first.col_offset]
            if fits and removed.intersection(span):
                insertions.append(Hunk("", at, at, tuple(old[span.start : span.stop])))
    return patched(after, insertions)


def _rewritten(before: str, after: str) -> Iterator[tuple[Documentable, Documentable]]:
    """Yield each definition that changed, as it was and as it is.

    Several may share a name. Those that did not change are paired first, then those with the same
    decorators, then the rest in order. Where the numbers differ, none is paired.
    """
    old, new = list(_documentable(before)), list(_documentable(after))
    for key in (ast.dump, _decorators, type):
        groups: dict[object, tuple[list[Documentable], list[Documentable]]] = {}
        for side, found in enumerate((old, new)):
            for name, node in found:
                groups.setdefault((name, key(node)), ([], []))[side].append(node)
        paired: set[Documentable] = set()
        for was, now in groups.values():
            if key is ast.dump and was:
                paired.update(was[: len(now)], now[: len(was)])
            elif len(was) == len(now):
                paired.update(was, now)
                yield from zip(was, now, strict=True)
        old, new = ([(name, node) for name, node in found if node not in paired] for found in (old, new))


def _decorators(node: Documentable) -> tuple[str, ...]:
    return tuple(map(ast.dump, getattr(node, "decorator_list", ())))


def _documentable(text: str) -> Iterator[tuple[str, Documentable]]:
    if outline(text).body:
        yield "", outline(text)
    for found in definitions(text):
        if isinstance(found.node, Function | ast.ClassDef):
            yield found.name, found.node


def _with_comments(before: str, after: str) -> str:
    old, kept = split_lines(before), set(_comments(after).values())
    comments, homes = _comments(before), _commented_lines(before)
    # One line of a lost comment may also occur elsewhere, and must come back with the rest.
    lost_homes = {homes.get(at, at) for at, comment in comments.items() if comment not in kept}
    lost = {at: comment for at, comment in comments.items() if homes.get(at, at) in lost_homes}
    mended = patched(before, (_commented(hunk, old, lost) for hunk in whole_comment_hunks("", before, after)))
    try:
        # A comment that landed inside a string or after a backslash would change the code.
        return mended if ast.dump(parse(mended)) == ast.dump(parse(after)) else after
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
    """This Python's tokenizer may give up on broken or newer code, or see a comment inside an f-string."""
    nodes = ast.walk(outline(text))
    ends = {(node.end_lineno, node.end_col_offset or 0) for node in nodes if isinstance(node, INTERPOLATED)}
    last_string = dict(sorted(ends))
    comments = {}
    with suppress(tokenize.TokenError, SyntaxError):
        for kind, comment, (number, column), _, line in tokenize.generate_tokens(io.StringIO(text).readline):
            if kind == tokenize.COMMENT and len(line[:column].encode()) >= last_string.get(number, 0):
                comments[number - 1] = comment
    return comments
