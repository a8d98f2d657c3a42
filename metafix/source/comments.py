"""Puts back the comments and docstrings that a rewrite lost."""

import ast
import io
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from metafix.source.definitions import Function, definitions, outline, parse
from metafix.source.files import indentation, split_lines
from metafix.source.hunks import Hunk, file_hunks, patched
from metafix.source.recovery import first_line


def restored(before: str, after: str) -> str:
    """`after` with the same code, and the prose of `before` wherever it still has a place."""
    return _with_comments(before, _with_docstrings(before, after))


def _with_docstrings(before: str, after: str) -> str:
    old, new = split_lines(before), split_lines(after)
    originals = dict(_documentable(before))
    insertions = []
    for name, node in _documentable(after):
        original = originals.get(name)
        if original and ast.get_docstring(original) and ast.get_docstring(node) is None:
            docstring, first = original.body[0], node.body[0]
            at = first_line(first) - 1
            while name and new[at - 1].strip()[:1] in ("", "#"):
                at -= 1
            lines = old[docstring.lineno - 1 : docstring.end_lineno]
            if indentation(lines[0]) == new[first.lineno - 1][: first.col_offset]:
                insertions.append(Hunk("", at, at, tuple(lines)))
    return patched(after, insertions)


def _documentable(text: str) -> Iterator[tuple[str, ast.Module | ast.ClassDef | Function]]:
    if outline(text).body:
        yield "", outline(text)
    for found in definitions(text):
        if isinstance(found.node, Function | ast.ClassDef):
            yield found.name, found.node


def _with_comments(before: str, after: str) -> str:
    old, kept = split_lines(before), set(_comments(after).values())
    lost = {at: comment for at, comment in _comments(before).items() if comment not in kept}
    mended = patched(before, (_commented(hunk, old, lost) for hunk in file_hunks("", before, after)))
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
    ends = {(node.end_lineno, node.end_col_offset or 0) for node in nodes if isinstance(node, ast.JoinedStr)}
    last_string = dict(sorted(ends))
    comments = {}
    with suppress(tokenize.TokenError, SyntaxError):
        for kind, comment, (number, column), _, line in tokenize.generate_tokens(io.StringIO(text).readline):
            if kind == tokenize.COMMENT and len(line[:column].encode()) >= last_string.get(number, 0):
                comments[number - 1] = comment
    return comments
