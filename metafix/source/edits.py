"""The forms of a reply's edit: a snippet of new code, a replacement of quoted lines, and a whole file."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import takewhile

from metafix.errors import Unusable
from metafix.source.definitions import (
    MAIN_GUARD,
    Definition,
    Function,
    enclosing,
    is_docstring,
    outline,
    parse,
    statements,
)
from metafix.source.diff import differences
from metafix.source.document import Document
from metafix.source.index import bindings, free_names
from metafix.source.syntax import TokenLine, indentation, split_lines, token_lines, unparse
from metafix.text import one_line

_ELLIPSIS = re.compile(r"^[^\w.]*(\.\.\.|…)|(\.\.\.|…)$")
_LINES_LISTED = 5


@dataclass(frozen=True)
class Snippet:
    """Code that parses, perhaps only as the body of a class."""

    code: str
    path: str | None = None  # the file that it says it belongs to

    def pieces(self) -> list["Piece"]:
        document = Document("", parsable(self.code))
        body = document.tree.body
        top = body[0].body if document.text != self.code and isinstance(body[0], ast.If) else body
        return [Piece(next(statements([node])), document, self.path) for node in top]


@dataclass(frozen=True)
class WholeFile:
    """The text of a new file or of one that is not Python, or NO_FILE_TEXT to delete one."""

    path: str
    text: str


@dataclass(frozen=True, eq=False)
class Piece:
    """One statement of a snippet."""

    definition: Definition
    document: Document  # the whole snippet
    path: str | None

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def node(self) -> ast.stmt:
        return self.definition.node

    @cached_property
    def source(self) -> str:
        return self.document.line_source(self.node)

    def members(self, path: str) -> list["Piece"]:
        body = self.node.body if isinstance(self.node, ast.ClassDef) else []
        return [Piece(next(statements([node], self.definition)), self.document, path) for node in body]

    @property
    def is_stub(self) -> bool:
        """Whether it is like `def other(): ...`, which is how a reply says that something is as before."""
        node = self.node
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return node.value is not None and unparse(node.value) in ("...", "[...]", "{...}")
        if not isinstance(node, Function) or any(
            unparse(d).endswith("overload") for d in node.decorator_list
        ):
            return False
        return all(isinstance(part, ast.Pass) or is_docstring(part) for part in node.body)

    @property
    def is_example(self) -> bool:
        """Whether it looks like a way to try the fix out, and no part of it."""
        if self.name:
            return self.name in (MAIN_GUARD, "main") or self.name.lower().startswith("test")
        return bool(re.search(r"\bprint\(|\bassert ", self.source))

    def code(self, indent: str) -> str:
        """Return its text as indented by `indent`, from its first character to its last."""
        first, own = self.definition.first_line, self.document.indent(self.node)
        start = self.document.offset(first, self.node.col_offset)
        lines = split_lines(self.document.text[start : self.document.span(self.node)[1]])
        verbatim = _inside_strings(self.node)
        for at, line in enumerate(lines):
            if at and line.strip() and line.startswith(own) and first + at not in verbatim:
                lines[at] = indent + line.removeprefix(own)
        return "".join(lines)

    @property
    def remark(self) -> str:
        """The comment at the end of its last line, with the spaces before it."""
        rest = self.document.text[self.document.span(self.node)[1] :].partition("\n")[0].rstrip()
        return rest if rest.lstrip().startswith("#") else ""

    def last_comments(self, indent: str) -> list[str]:
        """Return the comments that end its body, where the tree no longer reaches."""
        own = self.document.indent(self.node)
        below = self.document.lines[self.definition.last_line :]
        inside = takewhile(lambda line: not line[: len(own) + 1].strip(), below)
        return [indent + line.removeprefix(own).rstrip() for line in inside if line.strip()]

    def whole_lines(self, indent: str) -> str:
        return f"{indent}{self.code(indent)}{self.remark}\n"


def parsable(code: str) -> str:
    """Return `code`, wrapped if it is indented as it would be in its class. Raise SyntaxError if invalid."""
    first = next((line for line in code.split("\n") if line.strip() and not line.strip().startswith("#")), "")
    wrapped = f"if True:\n{code}" if first[:1].isspace() else code
    parse(wrapped)
    return wrapped


def _inside_strings(statement: ast.stmt) -> set[int]:
    """Return the lines whose indentation is part of a value. A docstring's is not."""
    nodes = list(ast.walk(statement))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return {
        line
        for node in nodes
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }


def placeholder(before: str, after: str) -> str | None:
    """Return a new comment or `...` that stands for code which vanished, and does not just explain it."""
    known, lines = {line.strip() for line in before.split("\n")} - {"..."}, after.split("\n")
    old, new = _code(token_lines(before)), []
    for line in token_lines(after):
        is_mark = "".join(line.code).rstrip(",") in ("", "...") or (line.code == ("pass",) and line.comment)
        if not is_mark:
            new += _code([line])
        elif lines[line.first - 1].strip() not in known:
            new.append(line._replace(code=()))
    gone = Counter(line.code for line in old) - Counter(line.code for line in new)
    for i, j, k, m in differences([line.code for line in old], [line.code for line in new]):
        vanished, written = [line for line in old[i:j] if line.code in gone], new[k:m]
        for at in (line.first for line in written if vanished and not line.code):
            if _trails_off(lines[at - 1 :], vanished, written) or _is_gutted(
                before, after, at, vanished, written
            ):
                return lines[at - 1].strip()
    return None


def _trails_off(lines: list[str], vanished: Sequence[TokenLine], written: Sequence[TokenLine]) -> bool:
    """Return whether the code breaks off at the first of `lines`. A comment on a change heads new code."""
    mark, below = lines[0], next((line for line in lines[1:] if not line.lstrip().startswith("#")), "")
    is_alone = not below.strip() or len(indentation(below)) < len(indentation(mark))
    if _ELLIPSIS.search(mark.strip()):
        return is_alone or len(vanished) > len(_code(written))
    returned, returns = (any("return" in line.code for line in side) for side in (vanished, written))
    # A placeholder is there to save writing.
    return is_alone and (len(vanished) > len(written) or (returned and not returns))


def _is_gutted(
    before: str, after: str, at: int, vanished: Sequence[TokenLine], written: Sequence[TokenLine]
) -> bool:
    """Return whether the definition around line `at` lost a variable that it reads, or most of its code."""
    was, now = enclosing(before, vanished[0].first), enclosing(after, at)
    if not was or not now:
        return False
    if isinstance(was.node, Function):
        if bindings(was.node).keys() & free_names(now.node) - bindings(outline(after)).keys():
            return True
        if _code(written):
            return False  # a rewrite may be far shorter
    return len(vanished) > len(_code(token_lines(now.source(after))))


def _code(lines: Iterable[TokenLine]) -> list[TokenLine]:
    """Return the lines that do something, unlike a comment, a docstring or `pass`."""
    return [
        line
        for line in lines
        if line.code not in ((), ("pass",), (".", ".", ".")) and not line.code[0].endswith(('"""', "'''"))
    ]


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
