"""Reads unified diffs and SEARCH/REPLACE blocks, as loosely as models write them."""

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from metafix.errors import Unusable
from metafix.source.definitions import is_python
from metafix.source.pieces import Snippet
from metafix.source.replacements import Replacement
from metafix.source.syntax import split_lines

Edit = Replacement | Snippet

_SEARCH = re.compile(r"^[ \t]*<{5,} ?SEARCH\b.*\n", re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*>{5,} ?REPLACE\b.*\n?", re.MULTILINE)
_HUNK = re.compile(r"@@(?: *-(?P<line>\d{1,9}))?(?:[^@\n]*@@)?(?P<heading>.*)\n")
_DIFF_HEADER = re.compile(
    r"^(?:--- (?P<old>.+)\n\+\+\+ (?P<new>.+)|\*\*\* (?:Update|Add|Delete) File: (?P<only>.+))\n",
    re.MULTILINE,
)
_DIFF_NOISE = re.compile(r"diff -|index \w+\.\.|(new|deleted) file mode|\*\*\* (Begin|End) |\\ No newline")
_LABEL = re.compile(
    r"[\s#*`>-]*(?:\d+\. )?[*`]*(?:(?:file(?:name)?|path|in)\b[:*` ]+)?([\w./\\-]+\.[a-z]\w*)[\s*`:]*",
    re.IGNORECASE,
)
_MOST_SLACK = 2
_FILES_LISTED = 8


def is_edit(text: str, language: str = "") -> bool:
    """Valid Python is not, though a string in it may hold a diff."""
    is_marked = (
        _SEARCH.search(text) or _DIFF_HEADER.search(text) or re.search(r"^@@( |$)", text, re.MULTILINE)
    )
    is_signed = re.search(r"^[-+]", text, re.MULTILINE)
    return bool(is_signed and language in ("diff", "patch", "udiff")) or bool(
        is_marked and not is_python(text)
    )


def is_unfinished(text: str) -> bool:
    return len(_SEARCH.findall(text)) > len(_REPLACE.findall(text))


def label(text: str) -> str:
    """The file that the last line of `text` names, if it says nothing else."""
    found = _LABEL.fullmatch(text.rstrip().rpartition("\n")[2][-300:])
    return found[1] if found else ""


def files_named(name: str, paths: Collection[str]) -> list[str]:
    """By its path, or by the end of it."""
    name = name.partition("\t")[0].strip(' "').replace("\\", "/").removeprefix("./")
    names = [name, re.sub(r"^[ab]/", "", name)]
    exact = [each for each in names if each in paths]
    return exact[:1] or [path for path in paths if path.endswith(f"/{names[1]}")]


def edits(text: str, name: str, paths: Collection[str]) -> list[Edit]:
    """`name` is the file for those that name none."""
    return list((_search_blocks if _SEARCH.search(text) else _diff)(text, name, paths))


def _search_blocks(text: str, name: str, paths: Collection[str]) -> Iterator[Edit]:
    above, *bodies = _SEARCH.split(text)
    for body in bodies:
        name = label(above) or name
        inside, *below = _REPLACE.split(body, maxsplit=1)
        lines = split_lines(inside)
        divider = _divider(lines)
        if divider is None or not below:
            raise Unusable("a SEARCH block needs a line `=======`, the new lines, and then `>>>>>>> REPLACE`")
        yield _edit(Replacement(_editable(name, paths), tuple(lines[:divider]), tuple(lines[divider + 1 :])))
        above = below[0]


def _divider(lines: Sequence[str]) -> int | None:
    """Not that of a merge conflict which the block quotes."""
    dividers = [at for at, line in enumerate(lines) if re.fullmatch(r"={5,9}", line.strip())]
    conflicts = sum(line.startswith("<<<<<<<") for line in lines)
    return dividers[min(conflicts, len(dividers) - 1)] if dividers else None


def _diff(text: str, name: str, paths: Collection[str]) -> Iterator[Edit]:
    headers = list(_DIFF_HEADER.finditer(text))
    bodies = _DIFF_HEADER.split(text)[:: _DIFF_HEADER.groups + 1]
    if not headers:
        first, _, rest = text.partition("\n")
        named = label(first.lstrip("+"))
        yield from _hunks(rest if named else text, named or name, paths)
    for header, body in zip(headers, bodies[1:], strict=True):
        if (header["new"] or "").startswith("/dev/null") or header[0].startswith("*** Delete"):
            raise Unusable("a patch cannot delete a file")
        yield from _hunks(body, header["new"] or header["only"], paths)


def _hunks(text: str, name: str, paths: Collection[str]) -> Iterator[Edit]:
    """The counts in a hunk's header are not read: it ends where the next begins."""
    for hunk in re.split(r"^(?=@@)", text, flags=re.MULTILINE):
        header = _HUNK.match(hunk)
        lines = [line for line in split_lines(hunk)[bool(header) :] if not _DIFF_NOISE.match(line)]
        while lines and lines[-1][0] not in "+- \t":  # prose, or the gap before the next hunk
            lines.pop()
        if not any(line[0] in "+-" for line in lines) or (not header and "\n@@" in text):
            continue
        # A line of context may have lost its leading space.
        old, new = (
            tuple(line[1:] if line[0] in "+- " else line for line in lines if line[0] != sign)
            for sign in "+-"
        )
        above, below = (
            len(list(takewhile(lambda line: line[0] not in "+-", each))) for each in (lines, lines[::-1])
        )
        slack = min(max(above - 1, 0), _MOST_SLACK), min(max(below - 1, 0), _MOST_SLACK)
        line, heading = (int(header["line"] or 0), header["heading"]) if header else (0, "")
        yield _edit(Replacement(_editable(name, paths), old, new, "hunk", line, heading, slack))


def _edit(edit: Replacement) -> Edit:
    """One that quotes nothing can only add definitions, which find their own place."""
    if "".join(edit.old).strip():
        return edit
    code = "".join(edit.new)
    if is_python(textwrap.dedent(code)) and re.match(r"\s*(@|(async )?def |class )|\n*[^\s]", code):
        return Snippet(textwrap.dedent(code), edit.paths[0] if len(edit.paths) == 1 else None)
    raise Unusable(f"a {edit.kind} quotes no line of the file; include the lines next to the new ones")


def _editable(name: str, paths: Collection[str]) -> tuple[str, ...]:
    if found := files_named(name, paths) if name else paths:
        return tuple(found)
    listed = ", ".join(list(paths)[:_FILES_LISTED]) + ", ..." * (len(paths) > _FILES_LISTED)
    name = name.partition("\t")[0].removeprefix("b/")
    raise Unusable(f"{name[:200]} is not a file that may be changed; those are {listed}")
