"""One version of one file, addressed by character, so that edits leave every other character alone."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from metafix.source.definitions import Definition, Import, definitions, first_line, origin, parse
from metafix.source.syntax import indentation, split_lines, unparse

Span = tuple[int, int]


class Splice(NamedTuple):
    """`text` takes the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def splice(text: str, splices: Iterable[tuple[int, int, str]], within: Span | None = None) -> str:
    """Return `text`, or only its part `within`, with the splices made.

    Insertions at one place keep their order. Of two splices that overlap, the earlier in the text is made.
    """
    done, limit = within or (0, len(text))
    pieces = []
    for start, end, new in sorted(splices, key=lambda each: each[:2]):
        if start >= done:
            pieces += [text[done:start], new]
            done = end
    return "".join(pieces) + text[done:limit]


class Document:
    """A file's text. It is parsed only when its tree is asked for, so it need not be valid."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.lines = split_lines(text)
        self._starts = [0, *accumulate(map(len, self.lines))]

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.text)

    def offset(self, line: int, column: int) -> int:
        """Return the index in the text of a position as `ast` gives it, whose column counts UTF-8 bytes."""
        text = self.lines[line - 1]
        return self._starts[line - 1] + (column if text.isascii() else len(text.encode()[:column].decode()))

    def replaced(self, replacements: Iterable[tuple[ast.AST, str]]) -> str:
        """Return the text with new source in the place of each of these nodes."""
        return splice(self.text, [(*self.span(node), new) for node, new in replacements])

    def span(self, node: Any) -> Span:
        start = self.offset(node.lineno, node.col_offset)
        return start, self.offset(node.end_lineno, node.end_col_offset)

    def source(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def line_span(self, node: ast.stmt) -> Span:
        """Return the span of whole lines, from the first decorator to the last line's end."""
        return self.lines_span(first_line(node), node.end_lineno or node.lineno)

    def lines_span(self, first: int, last: int) -> Span:
        return self._starts[first - 1], self._starts[last]

    def line_source(self, node: ast.stmt) -> str:
        start, end = self.line_span(node)
        return self.text[start:end].removesuffix("\n") + "\n"

    def indent(self, node: ast.stmt) -> str:
        return indentation(self.lines[node.lineno - 1])

    def has_own_lines(self, node: ast.stmt) -> bool:
        start, end = self.span(node)
        after = self.text[end : self.line_span(node)[1]].strip()
        return not self.text[self._starts[node.lineno - 1] : start].strip() and after[:1] in ("", "#")

    def quoted(self, value: object) -> str:
        """Return a literal, with the file's usual quotes."""
        text = repr(value)
        if isinstance(value, str) and self._prefers_double_quotes and "'" not in value and '"' not in value:
            return f'"{text[1:-1]}"'
        return text

    def requoted(self, code: str) -> str:
        """Return code that was written with single quotes in the file's usual ones."""
        return code.replace("'", '"') if self._prefers_double_quotes else code

    @cached_property
    def indent_step(self) -> str:
        blocks = (node for node in self.tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef))
        return next(filter(None, (self.indent(node.body[0]) for node in blocks)), "    ")

    @cached_property
    def definitions(self) -> tuple[Definition, ...]:
        return definitions(self.text)

    @cached_property
    def imported(self) -> frozenset[str]:
        """The file's imports, as one statement for each name."""
        return frozenset(text for node in self.tree.body for text in single_imports(node))

    @cached_property
    def _prefers_double_quotes(self) -> bool:
        return self.text.replace('"""', "").count('"') >= self.text.count("'")


def single_imports(node: ast.stmt) -> Iterator[str]:
    """Yield an import statement as one statement for each name. Any other statement yields nothing."""
    if isinstance(node, Import):
        start = f"from {origin(node)} import" if origin(node) else "import"
        yield from (f"{start} {unparse(alias)}" for alias in node.names)
