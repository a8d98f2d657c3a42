"""A tree for a file that does not parse: cut at its indentation, with each piece parsed by itself."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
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
_CONTINUATION = re.compile(r"\s*([)\]}]|(else|elif|except|finally)\b)")
_NAMED = re.compile(
    r"(?:(?:async +)?def|class|type) +(\w+)|(?!(?:else|try|finally|except)\b)(\w+) *(?::.*\S|=(?!=))"
)
_CLAUSE = re.compile(r"\s*(class|if|elif|else|try|except|finally)\b")


class Broken(ast.stmt):
    """Whole lines that do not parse. A class line that does not is the first statement of its class."""

    _fields = ("name", "source", "words")
    # From Python 3.13, `ast.dump` may look these up.
    _field_types: ClassVar[dict[str, Any]] = {"name": str, "source": str, "words": list[ast.Name]}
    name: str  # empty unless it starts like a def, a class or an assignment
    source: str
    words: list[ast.Name]  # each may be a name that it reads
    indent: str  # which the mended code must have
    is_class_line = False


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
    code = TOKEN.sub(lambda token: "''" if token["quote"] else token[0], source)
    lines = [line for line in split_lines(code) if _is_code(line)]
    outermost = (line.lstrip() for line in lines if indentation(line) == indentation(lines[0]))
    return [match[1] or match[2] for match in map(_NAMED.match, outermost) if match]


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
        is_defining = body < end and _DEFINITION.match(self._shapes[opening])
        depth = self._width(body) if is_defining else 0
        is_class = self._shapes[opening].lstrip().startswith("class")
        for at in range(opening + 1, end):
            shape = self._shapes[at]
            if not _is_code(shape) or _CONTINUATION.match(shape):
                continue
            # Between two levels, a definition goes to the outer one, unless it is a method.
            is_outside = self._width(at) < max(len(indent) + 1, depth if _DEFINITION.match(shape) else 0)
            if is_outside and not (is_class and self._is_method(at, end, depth)):
                yield at
        yield end

    def _is_method(self, at: int, end: int, depth: int) -> bool:
        header = self._past_decorators(at, end)
        if not _HEADER.match(self._shapes[header]):
            return False
        body = self._next_code(self._closed_by(header, header + 1, end), end)
        takes_self = re.search(r"\(\s*(self|cls)\b", "".join(self.lines[header : header + 2]))
        return self._width(header) == depth or bool(takes_self and body < end and self._width(body) > depth)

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
        """Return the invalid chunk as a node. A class, an `if` or a `try` keeps its sound definitions."""
        start, end = chunk.start, chunk.end
        whole, opening = self.broken(start, end, indent), self._past_decorators(start, end)
        if not _CLAUSE.match(self.lines[opening]):
            return whole
        later = (at for at in range(opening + 1, end) if self._width(at) == len(indent))
        headers = [opening, *(at for at in later if _CLAUSE.match(self._shapes[at]) and not whole.name)]
        skeleton, bodies = self.lines[start:end], {}
        for header, stop in pairwise([*headers, end]):
            below = self._closed_by(header, header + 1, stop)
            if not (inner := self._body_indent(below, stop, indent)):
                return whole
            bodies[below + 1] = self.block(below, stop, inner)
            skeleton[below - start : stop - start] = [f"{inner}pass\n", *["\n"] * (stop - below - 1)]
        parsed = _Source("".join(skeleton))._parsed(0, len(skeleton), indent)
        members = [member for body in bodies.values() for member in body]
        if whole.name and parsed.error:
            line = self.broken(start, below, indent)
            line.is_class_line = True
            [node] = tree_of("class _: pass").body
            vars(node).update(
                name=whole.name, lineno=start + 1, col_offset=len(indent), body=[line, *members]
            )
        elif parsed.error or (not whole.name and any(isinstance(m, Broken) and not m.name for m in members)):
            return whole  # inside an `if` or a `try`, only what has a name is a definition of its own
        else:
            node = ast.increment_lineno(parsed.statements[0], start)
            for clause in list(ast.walk(node)):
                for body in (getattr(clause, name, None) for name in ("body", "orelse", "finalbody")):
                    if isinstance(body, list) and body and isinstance(body[0], ast.Pass):
                        body[:] = bodies.get(body[0].lineno, body)
        node.end_lineno, node.end_col_offset = end, whole.end_col_offset
        return node

    def _body_indent(self, start: int, end: int, outer: str) -> str:
        """Return a body's indent by a vote of its first line and its definitions, as one may be off."""
        shapes = [shape for shape in self._shapes[start:end] if len(indentation(shape)) > len(outer)]
        if not shapes:
            return ""
        first = indentation(shapes[0])
        defined = (indentation(shape) for shape in shapes if _DEFINITION.match(shape))
        votes = [first, *(each for each in defined if len(each) - len(first) <= 2)]
        return max(sorted(set(votes), key=lambda each: (len(each) % 4, len(each))), key=votes.count)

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
