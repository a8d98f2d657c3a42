"""A tree for a file that does not parse: cut at its indentation, with each piece parsed by itself."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from metafix.source.syntax import TOKEN, indentation, split_lines, token_lines, tokens, tree_of

_CONFLICT = re.compile(
    r"^<{7}(?: .*)?\n(?P<ours>(?:(?![<|=]{7}).*\n)*)(?:\|{7}.*\n(?:(?![<=]{7}).*\n)*)?"
    r"={7}\n(?P<theirs>(?:(?![<>]{7}).*\n)*)>{7}.*\n?",
    re.MULTILINE,
)
_MARKER = re.compile(r"[<|=>]{7}( |$)")
_HEADER = re.compile(r"\s*((async\s+)?def|class)\s")
_DEFINITION = re.compile(rf"\s*@|{_HEADER.pattern}")
_DEFINED = re.compile(r"^\s*(?:async +)?(?:def|class) +(\w+) *[(:[]", re.MULTILINE)
_CONTINUATION = re.compile(r"\s*([)\]}]|(else|elif|except|finally)\b)")
_NAMED = re.compile(
    r"(?:(?:async +)?def|class|type) +(\w+)|(?!(?:else|try|finally|except)\b)(\w+) *(?::.*\S|=(?!=))"
)


class Broken(ast.stmt):
    """Whole lines that do not parse."""

    _fields = ("name", "source", "words")
    # From Python 3.13, `ast.dump` may look these up.
    _field_types: ClassVar[dict[str, Any]] = {"name": str, "source": str, "words": list[ast.Name]}
    name: str  # empty unless it starts like a def, a class or an assignment
    source: str
    words: list[ast.Name]  # each may be a name that it reads
    indent: str  # which the mended code must have


@dataclass(frozen=True)
class _Chunk:
    start: int
    end: int
    statements: list[ast.stmt]
    error: SyntaxError | None = None


def recovered(text: str, error_line: int) -> ast.Module:
    """Return a tree for invalid code, in which some statement holds `error_line`."""
    source = _Source(text)
    body = source.block(0, len(source.lines), "")
    at = min(max(error_line, 1), len(source.lines))
    if not any(first_line(node) <= at <= (node.end_lineno or 0) for node in body):
        # Python may blame the blank lines after a block that is missing.
        above = [node for node in body if node.lineno < at]
        start = above.pop().lineno - 1 if above and isinstance(above[-1], Broken) else at - 1
        body = [*above, source.broken(start, at, ""), *(node for node in body if node.lineno > at)]
    return ast.Module(body, [])


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def stray_return(nodes: Iterable[ast.AST]) -> ast.Return | ast.Yield | None:
    """Return a `return` or `yield` outside any function, which only the compiler refuses."""
    for node in nodes:
        if isinstance(node, ast.Return | ast.Yield):
            return node
        is_open = not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr)
        if is_open and (found := stray_return(ast.iter_child_nodes(node))):
            return found
    return None


def readings(source: str) -> list[str]:
    """Return `source` with our side of each merge conflict, with theirs, and with both."""
    sides = (r"\g<ours>", r"\g<theirs>", r"\g<ours>\g<theirs>")
    return list(dict.fromkeys(_CONFLICT.sub(side, source) for side in sides))


def names_in(source: str) -> list[str]:
    """Return what the outermost lines of `source` seem to define."""
    lines = [line for line in split_lines(_without_strings(source)) if _is_code(line)]
    outermost = (line.lstrip() for line in lines if indentation(line) == indentation(lines[0]))
    return [match[1] or match[2] for match in map(_NAMED.match, outermost) if match]


def functions_in(source: str) -> set[str]:
    """Return the functions and classes at any depth, except those that only one side of a conflict has."""
    found = (_DEFINED.findall(_without_strings(each)) for each in readings(source))
    return set.intersection(*map(set, found))


def _without_strings(source: str) -> str:
    return TOKEN.sub(lambda token: "''" if token["quote"] else token[0], source)


class _Source:
    """Cuts invalid code into statements. Lines are counted from 0, and a range leaves out its end."""

    def __init__(self, text: str) -> None:
        self.lines = split_lines(text)
        # What each line counts as when the text is cut. A conflict is one line: the first of its code.
        self._shapes = [line if _is_code(line) or _MARKER.match(line) else "" for line in self.lines]
        for conflict in _CONFLICT.finditer(text):
            start, size = text.count("\n", 0, conflict.start()), len(split_lines(conflict[0]))
            first = next(filter(_is_code, self.lines[start:]), "pass")
            self._shapes[start : start + size] = [first, *[""] * (size - 1)]

    def block(self, start: int, end: int, indent: str) -> list[ast.stmt]:
        chunks: list[_Chunk] = []
        while (start := self._next_code(start, end)) < end:
            chunk = self._chunk(start, end, indent)
            if chunks and self._has_slipped(chunk, chunks[-1]):
                chunk = _Chunk(chunks.pop().start, chunk.end, [], chunk.error or SyntaxError())
            elif isinstance(chunk.error, IndentationError):
                # A statement that is indented by mistake is no part of the simple one above it.
                above = self._parsed(start, self._closed_by(start, start + 1, chunk.end), indent)
                chunk = chunk if above.error else above
            chunks.append(chunk)
            start = chunk.end
        return [
            node
            for chunk in chunks
            for node in ([self._salvaged(chunk, indent)] if chunk.error else chunk.statements)
        ]

    def broken(self, start: int, end: int, indent: str) -> Broken:
        node, lines = Broken.__new__(Broken), self.lines[start:end]
        node.source, node.indent = "".join(lines), indent
        opening = self._past_decorators(start, end)
        named = _NAMED.match(self._shapes[opening].lstrip())
        node.name = named[1] or named[2] if named else ""
        node.lineno, node.col_offset = start + 1, len(indentation(lines[0]))
        node.end_lineno, node.end_col_offset = end, len(lines[-1].rstrip("\n").encode(errors="replace"))
        words = dict.fromkeys(re.findall(r"[^\W\d]\w*", node.source))
        node.words = [ast.copy_location(ast.Name(word, ast.Load()), node) for word in words]
        return node

    def _chunk(self, start: int, end: int, indent: str) -> _Chunk:
        """Return the statement at `start`."""
        cuts = self._cuts(start, end, indent)
        chunk = self._parsed(start, cut := next(cuts), indent)
        # A string or a bracket may hold lines that only look like statements.
        if chunk.error and (closed := self._closed_by(start, cut, end)) > cut:
            longer = self._parsed(start, next(at for at in cuts if at >= closed), indent)
            if not longer.error or not any(map(_DEFINITION.match, self._shapes[cut:closed])):
                return longer
        return chunk

    def _cuts(self, start: int, end: int, indent: str) -> Iterator[int]:
        """Yield the lines at which the next statement could begin, and last the block's end."""
        opening = self._past_decorators(start, end)
        body = self._next_code(self._closed_by(opening, opening + 1, end), end)
        depth = self._width(body) if body < end and _HEADER.match(self._shapes[opening]) else 0
        for at in range(opening + 1, end):
            shape, width = self._shapes[at], self._width(at)
            # Between two levels, a definition goes to the outer one.
            is_outside = width <= len(indent) or (width < depth and _DEFINITION.match(shape))
            if is_outside and _is_code(shape) and not _CONTINUATION.match(shape):
                yield at
        yield end

    def _closed_by(self, start: int, at_least: int, end: int) -> int:
        """Return the first line from `at_least` on that no string or bracket reaches, or else `at_least`."""
        reach, is_open = at_least, False
        for line in token_lines("".join(self.lines[start:end])):
            if start + line.first > reach and not is_open:
                break
            reach, is_open = max(reach, start + line.last), line.is_open
        return at_least if is_open else reach

    def _parsed(self, start: int, end: int, indent: str) -> _Chunk:
        while not self.lines[end - 1].strip() or self.lines[end - 1].startswith(("#", f"{indent}#")):
            end -= 1
        opening = f"if 1:\n{indent}pass\n" if indent else ""
        try:
            tree = tree_of(opening + "".join(self.lines[start:end]))
            if stray_return(tree.body) or (indent and len(tree.body) > 1):
                raise IndentationError("unexpected unindent")
        except SyntaxError as error:
            return _Chunk(start, end, [], error)
        body = ast.increment_lineno(tree, start - opening.count("\n")).body
        return _Chunk(start, end, body[0].body[1:] if indent and isinstance(body[0], ast.If) else body)

    def _has_slipped(self, chunk: _Chunk, last: _Chunk) -> bool:
        """Return whether `chunk` belongs to the statement above it, and has only lost its indent."""
        if _DEFINITION.match(self._shapes[chunk.start]):
            return False
        if last.error and chunk.start - last.end < 2:
            lacks_block = tokens(self.lines[last.end - 1])[-1:] == [":"] and chunk.start == last.end
            return lacks_block or bool(chunk.error)  # such as the prose of a docstring that lost its quotes
        has_body = bool(last.error) or hasattr(last.statements[-1], "body")
        return has_body and isinstance(chunk.error, IndentationError)

    def _salvaged(self, chunk: _Chunk, indent: str) -> ast.stmt:
        """Return the invalid chunk as a node. A class whose own line is sound keeps its sound members."""
        start, end = chunk.start, chunk.end
        whole, opening = self.broken(start, end, indent), self._past_decorators(start, end)
        below = self._closed_by(opening, opening + 1, end)
        inner = indentation(next(filter(None, self._shapes[below:end]), ""))
        header = _Source("".join([*self.lines[start:below], f"{inner}pass\n"]))
        match header._parsed(0, len(header.lines), indent).statements:
            case [ast.ClassDef() as node]:
                ast.increment_lineno(node, start)
                node.body = self.block(below, end, inner)
                node.end_lineno, node.end_col_offset = end, whole.end_col_offset
                return node
        return whole

    def _width(self, at: int) -> int:
        return len(indentation(self._shapes[at]))

    def _past_decorators(self, start: int, end: int) -> int:
        if not self._shapes[start].lstrip().startswith("@"):
            return start
        headers = (at for at in range(start, end) if _HEADER.match(self._shapes[at]))
        return next(headers, start)

    def _next_code(self, start: int, end: int) -> int:
        return next((at for at in range(start, end) if self._shapes[at]), end)


def _is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#") and not _MARKER.match(line)
