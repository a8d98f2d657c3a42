"""The statements of a reply: which of them are meant as code, and their text as a file needs it."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import takewhile

from metafix.errors import Unusable
from metafix.source.definitions import MAIN_GUARD, Definition, Function, is_docstring, parse, statements
from metafix.source.syntax import indentation, split_lines, unparse

# From here on, two statements are taken to be versions of one.
ALIKE = 0.5
_TOKENS_COMPARED = 400
_PLACEHOLDER = re.compile(
    r"#.*(\.\.\.\s*\(?(rest|exist|same|other|remain)|\b(rest of|existing|remaining|previous|original|other) "
    r"(the )?(code|function|method|class|logic|implementation|file|body|entries)s?\b"
    r".*(\.\.\.|here|same|unchanged)"
    r"|\b(unchanged|(same )?as before|stays? the same|remains? the same)\W*$|^\W*rest of|your code here)"
    r"|^#\s*\.\.\.$|^\.\.\.\s*(#.*)?$",
    re.IGNORECASE,
)
_LONGEST_PLACEHOLDER = 200


@dataclass(frozen=True)
class Snippet:
    """Code that parses, perhaps only as the body of a class."""

    code: str
    path: str | None = None  # the file that it says it belongs to

    def pieces(self) -> list["Piece"]:
        text = parsable(self.code)
        body = parse(text).body
        top = body[0].body if text != self.code and isinstance(body[0], ast.If) else body
        return _pieces(top, None, split_lines(text), self.path)


@dataclass(frozen=True, eq=False)
class Piece:
    definition: Definition
    lines: Sequence[str]  # of the whole snippet
    path: str | None

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def node(self) -> ast.stmt:
        return self.definition.node

    @cached_property
    def source(self) -> str:
        return "".join(self.lines[self.definition.first_line - 1 : self.definition.last_line])

    def members(self, path: str | None) -> list["Piece"]:
        body = self.node.body if isinstance(self.node, ast.ClassDef) else []
        return _pieces(body, self.definition, self.lines, path)

    @property
    def is_stub(self) -> bool:
        """`def other(): ...` is how a reply says that something is as before."""
        node = self.node
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return node.value is not None and unparse(node.value) in ("...", "[...]", "{...}")
        is_empty = isinstance(node, Function) and all(
            isinstance(part, ast.Pass) or is_docstring(part) for part in node.body
        )
        return is_empty and not any(each.endswith("overload") for each in decorators(node))

    @property
    def is_example(self) -> bool:
        """Whether it looks like a way to try the fix out, and no part of it."""
        if self.name:
            return self.name == MAIN_GUARD or self.name.lower().startswith("test")
        return bool(re.search(r"\bprint\(|\bassert ", self.source))

    def refuse_placeholders(self, old_source: str) -> None:
        # The tree ends at the last statement, but a comment indented below it is still part of the body.
        below = map(self.lines.__getitem__, range(self.definition.last_line, len(self.lines)))
        inside = takewhile(lambda line: not line[: self.node.col_offset + 1].strip(), below)
        if found := placeholder([*split_lines(self.source), *inside], old_source):
            raise Unusable(f"{self.name or 'the code'} holds the placeholder `{found}`; write it out in full")

    def indented(self, indent: str) -> tuple[str, str]:
        """The text as indented by `indent`, less its first indent; and its last line's comment."""
        lines, end = split_lines(self.source), self.node.end_col_offset
        own, last = indentation(lines[0]), lines[-1].encode()
        remark = last[end:].decode().rstrip()
        lines[-1] = last[:end].decode()
        lines[0] = lines[0].encode()[self.node.col_offset :].decode()
        verbatim = _inside_strings(self.node) if own != indent else set()
        for index, line in enumerate(lines[1:], 1):
            if line.strip() and line.startswith(own) and self.definition.first_line + index not in verbatim:
                lines[index] = indent + line[len(own) :]
        return "".join(lines), remark if remark.strip().startswith("#") else ""


def parsable(code: str) -> str:
    """`code`, wrapped if it is indented as it would be in its class. Raises SyntaxError."""
    first = next((line for line in code.split("\n") if line.strip() and not line.strip().startswith("#")), "")
    wrapped = f"if True:\n{code}" if first[:1].isspace() else code
    parse(wrapped)
    return wrapped


def placeholder(lines: Iterable[str], old_source: str) -> str | None:
    """The first stand-in for code, unless the old code had it too."""
    ends = (line.strip()[-_LONGEST_PLACEHOLDER:] for line in lines)
    found = (match[0].strip() for match in map(_PLACEHOLDER.search, ends) if match)
    return next((text for text in found if text not in old_source), None)


def likeness(one: str, other: str) -> float:
    """From 0 to 1, whatever the layout."""
    a, b = _tokens(one), _tokens(other)
    if len(a) + len(b) <= 2 * _TOKENS_COMPARED:
        return SequenceMatcher(None, a, b, autojunk=False).ratio()
    return SequenceMatcher(None, _lines(one), _lines(other)).ratio()


def decorators(node: ast.stmt) -> list[str]:
    return list(map(unparse, getattr(node, "decorator_list", [])))


def takes_self(node: ast.stmt) -> bool:
    if not isinstance(node, Function):
        return False
    return [each.arg for each in [*node.args.posonlyargs, *node.args.args][:1]] in (["self"], ["cls"])


@lru_cache(maxsize=1024)
def _tokens(code: str) -> list[str]:
    # Most brackets and commas are common to all code, so they would make any two statements alike.
    return re.findall(r"\w+|[^\w\s(),.:'\"]", code)


def _lines(code: str) -> list[str]:
    return [line.strip() for line in code.split("\n")]


def _pieces(
    body: list[ast.stmt], owner: Definition | None, lines: Sequence[str], path: str | None
) -> list[Piece]:
    return [Piece(next(statements([node], owner)), lines, path) for node in body]


def _inside_strings(statement: ast.stmt) -> set[int]:
    """Lines whose indentation is part of a value. A docstring's is not."""
    nodes = list(ast.walk(statement))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return {
        line
        for node in nodes
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }
