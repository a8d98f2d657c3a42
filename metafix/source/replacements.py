"""Edits that quote the lines which they replace. They are found by those lines, since models miscount."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from metafix.errors import Unusable
from metafix.source.definitions import enclosing
from metafix.source.diff import differences
from metafix.source.syntax import indentation, split_lines
from metafix.text import one_line

_LINES_LISTED = 5


@dataclass(frozen=True)
class Replacement:
    """A SEARCH/REPLACE block or a diff's hunk. Each line has its ending, and some line of `old` has text."""

    paths: tuple[str, ...]  # the files that it may be meant for
    old: tuple[str, ...]
    new: tuple[str, ...]
    kind: str = "SEARCH block"
    line: int = 0  # where it says that `old` starts
    heading: str = ""  # what follows a hunk's `@@`
    slack: tuple[int, int] = (0, 0)  # lines of context, first and last, that need not match


@dataclass(frozen=True)
class _Match:
    path: str
    rows: Mapping[int, int]  # the index in the file of each quoted line that has text

    @property
    def start(self) -> int:
        return min(self.rows.values())


def replaced(texts: Mapping[str, str], edit: Replacement, shown: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the one file that changes. `shown` is the (path, name) of what the author saw."""
    files = {path: split_lines(texts[path]) for path in edit.paths}
    for reading in _readings(edit, files):
        for gist in (str.rstrip, str.strip):
            if matches := [each for path in files for each in _matches(path, files[path], reading, gist)]:
                match = _meant(matches, reading, texts, shown)
                return {match.path: _rewritten(files[match.path], match, reading)}
    raise Unusable(_mismatch(edit, files))


def _readings(edit: Replacement, files: Mapping[str, list[str]]) -> Iterator[Replacement]:
    """Yield the edit as written, then with less context as `patch` would, then as a part of one line."""
    yield edit
    above, below = edit.slack
    for first, last in sorted(((i, j) for i in range(above + 1) for j in range(below + 1)), key=sum)[1:]:
        old, new = (lines[first : len(lines) - last] for lines in (edit.old, edit.new))
        if "".join(old).strip():
            yield replace(edit, old=old, new=new)
    if len(edit.old) == len(edit.new) == 1:
        part = re.compile(rf"(?<!\w){re.escape(edit.old[0].strip())}(?!\w)")
        holders = {line for lines in files.values() for line in lines if part.search(line)}
        if len(holders) == 1 and len(sides := part.split(line := holders.pop())) == 2:
            yield replace(edit, old=(line,), new=(edit.new[0].strip().join(sides),))


def _matches(path: str, lines: list[str], edit: Replacement, gist: Callable[[str], str]) -> Iterator[_Match]:
    """Yield each place that has the quoted lines. Blank lines do not count."""
    rows, quoted = ([i for i, line in enumerate(each) if line.strip()] for each in (lines, edit.old))
    present, wanted = [gist(lines[i]) for i in rows], [gist(edit.old[i]) for i in quoted]
    for at, line in enumerate(present):
        if line == wanted[0] and present[at : at + len(wanted)] == wanted:
            yield _Match(path, dict(zip(quoted, rows[at:], strict=False)))


def _meant(
    matches: list[_Match], edit: Replacement, texts: Mapping[str, str], shown: Sequence[tuple[str, str]]
) -> _Match:
    def home(match: _Match) -> str:
        found = enclosing(texts[match.path], match.start + 1)
        return found.name if found else ""

    def distance(match: _Match) -> int:
        return abs(match.start + 1 - min(match.rows) - edit.line)

    clues: list[Callable[[_Match], bool]] = [
        lambda match: home(match).rpartition(".")[2] in re.findall(r"def (\w+)", edit.heading),
        lambda match: bool(edit.line) and not distance(match),
        lambda match: (match.path, home(match)) in shown,
    ]
    for clue in clues:
        matches = list(filter(clue, matches)) or matches
    if len(matches) == 1 or (edit.line and len({match.path for match in matches}) == 1):
        return min(matches, key=distance)
    places = (f"{m.path}:{m.start + 1} ({home(m) or 'top level'})" for m in matches[:_LINES_LISTED])
    raise Unusable(
        f"{_title(edit)} matches {len(matches)} places: {', '.join(places)}; "
        "name the file, and quote enough lines to tell them apart"
    )


def _rewritten(lines: list[str], match: _Match, edit: Replacement) -> str:
    """Return the edited text. Lines that the edit only repeats stay as the file has them."""
    indents = {indentation(edit.old[i]): indentation(lines[row]) for i, row in match.rows.items()}
    # Where each quoted line starts and ends in the file. Blank lines go with the quoted blank above them.
    spans, at = [], match.start
    for _ in range(min(match.rows)):
        at -= bool(at and not lines[at - 1].strip())
    for i in range(len(edit.old)):
        start = match.rows.get(i, at)
        at = start + (i in match.rows or (start < len(lines) and not lines[start].strip()))
        spans.append((start, at))
    result = [line.removesuffix("\n") + "\n" for line in lines]
    old, new = ([line.rstrip() for line in each] for each in (edit.old, edit.new))
    for i, j, k, m in reversed(differences(old, new)):
        end = spans[j - 1][1] if j else spans[0][0]
        result[spans[i][0] if j > i else end : end] = (_moved(line, indents) for line in edit.new[k:m])
    return "".join(result).removesuffix("" if lines[-1].endswith("\n") else "\n")


def _moved(line: str, indents: Mapping[str, str]) -> str:
    """Return the line indented by as much as the quoted lines were out."""
    if not line.strip():
        return "\n"
    if outer := [quoted for quoted in indents if line.startswith(quoted)]:
        quoted = max(outer, key=len)
        return indents[quoted] + line.removeprefix(quoted)
    quoted = min(indents, key=len)
    return indents[quoted].removesuffix(quoted.removeprefix(indentation(line))) + line.lstrip(" \t")


def _mismatch(edit: Replacement, files: Mapping[str, list[str]]) -> str:
    """Describe the first line at which the best partial match goes wrong."""
    wanted = [line.strip() for line in edit.old if line.strip()]
    present = [(path, i + 1, line.strip()) for path in files for i, line in enumerate(files[path])]
    present = [each for each in present if each[2]]
    texts = [text for _, _, text in present]

    def agreeing(at: int) -> int:
        pairs = enumerate(zip(wanted, [*texts[at : at + len(wanted)], ""], strict=False))
        return next((count for count, (ours, theirs) in pairs if ours != theirs), 0)

    start = max((at for at, text in enumerate(texts) if text == wanted[0]), key=agreeing, default=None)
    if start is None:
        close = get_close_matches(wanted[0], set(texts), n=1)
        count, at = 0, texts.index(close[0]) if close else len(texts)
    else:
        count, at = agreeing(start), start + agreeing(start)
    quoted = one_line(wanted[count], 120)
    if at < len(texts):
        path, number, text = present[at]
        cause = f"it has `{quoted}` where {path}:{number} has `{one_line(text, 120)}`"
    else:
        where = " or ".join(files) if len(files) < 3 else "any file that may be changed"
        cause = f"`{quoted}` is not {'next in' if count else 'in'} {where}"
    return (
        f"{_title(edit)} does not match: {cause}. Nothing was applied; "
        "copy the current lines exactly, leaving none out, or give the whole definition"
    )


def _title(edit: Replacement) -> str:
    return f"the {edit.kind} that starts `{one_line(next(filter(str.strip, edit.old)).strip(), 60)}`"
