"""The code in a reply: its statements, their text as a file needs it, and whether any was left out."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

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
from metafix.source.syntax import TOKEN, indentation, split_lines, unparse

_ELLIPSIS = re.compile(r"^[^\w.]*(\.\.\.|…)|(\.\.\.|…)$")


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


class _Row(NamedTuple):
    number: int
    line: str
    code: tuple[str, ...]  # its tokens; none for a comment, `pass  # why` or `...`


def placeholder(before: str, after: str) -> str | None:
    """Return a new comment or `...` that stands for code which vanished, and does not just explain it."""
    old, new = _rows(before), _rows(after)
    known = {row.line.strip() for row in old if not row.code} - {"..."}
    old = [row for row in old if row.code]
    new = [row for row in new if row.code or row.line.strip() not in known]
    gone = Counter(row.code for row in old) - Counter(row.code for row in new)
    for i, j, k, m in differences([row.code for row in old], [row.code for row in new]):
        vanished, written = [row for row in old[i:j] if row.code in gone], new[k:m]
        for mark in (row for row in written if vanished and not row.code):
            if _trails_off(mark, vanished, written, after) or _is_gutted(
                mark, vanished, written, before, after
            ):
                return mark.line.strip()
    return None


def _trails_off(mark: _Row, vanished: Sequence[_Row], written: Sequence[_Row], after: str) -> bool:
    """Return whether the code breaks off at `mark`. A comment on a change would head the new code."""
    following = (line for line in split_lines(after)[mark.number :] if not line.lstrip().startswith("#"))
    below = next(following, "")
    is_alone = not below.strip() or len(indentation(below)) < len(indentation(mark.line))
    if _ELLIPSIS.search(mark.line.strip()):
        return is_alone or len(vanished) > sum(bool(row.code) for row in written)
    returned, returns = (any("return" in row.code for row in rows) for rows in (vanished, written))
    # A placeholder is there to save writing.
    return is_alone and (len(vanished) > len(written) or (returned and not returns))


def _is_gutted(
    mark: _Row, vanished: Sequence[_Row], written: Sequence[_Row], before: str, after: str
) -> bool:
    """Return whether the definition around `mark` lost a variable that it reads, or most of its code."""
    was, now = enclosing(before, vanished[0].number), enclosing(after, mark.number)
    if not was or not now:
        return False
    if isinstance(was.node, Function):
        if bindings(was.node).keys() & free_names(now.node) - bindings(outline(after)).keys():
            return True
        if any(row.code for row in written):
            return False  # a rewrite may be far shorter
    return len(vanished) > sum(bool(row.code) for row in _rows(now.source(after)))


def _rows(text: str) -> list[_Row]:
    """Return the lines that hold code or a comment. A docstring is neither."""
    found: dict[int, list[str]] = {}
    number, at, lines = 1, 0, text.split("\n")
    for token in TOKEN.finditer(text):
        number, at = number + text.count("\n", at, token.start()), token.start()
        if not token["triple"] or number in found:
            found.setdefault(number, []).append("#" if token["comment"] else token[0])
    rows = []
    for number, words in found.items():
        code = tuple(word for word in words if word != "#")
        is_code = "".join(code).rstrip(",") not in ("", "...", "pass")
        if words != ["pass"]:
            rows.append(_Row(number, lines[number - 1], code if is_code else ()))
    return rows
