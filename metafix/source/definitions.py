"""A module seen as named definitions: the unit that is shown to a model and replaced by its reply.

A file that does not parse has definitions too. It is cut at its indentation, and each piece is parsed alone.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from metafix.source.syntax import (
    TOKEN,
    accepted_version,
    indentation,
    split_lines,
    token_lines,
    tokens,
    tree_of,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
MAIN_GUARD = "__main__"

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


@lru_cache(maxsize=64)
def parse(text: str) -> ast.Module:
    """Return the tree, which is shared between callers: never change it. Every refusal is a SyntaxError."""
    return tree_of(text)


def outline(text: str) -> ast.Module:
    """Return the tree of any text. In invalid code, each region at fault is a `Broken` statement."""
    return _recovered(text, accepted_version()) or parse(text)


@lru_cache(maxsize=64)
def _recovered(text: str, version: tuple[int, int]) -> ast.Module | None:
    """Return a tree for invalid code, or None for code that is valid in `version`."""
    try:
        fault = _stray_return(parse(text).body)
    except SyntaxError as error:
        return _tree_around(text, error.lineno or text.count("\n", 0, max(text.find("\0"), 0)) + 1)
    return _tree_around(text, fault.lineno) if fault else None


def is_python(text: str) -> bool:
    try:
        parse(text)
    except SyntaxError:
        return False
    return True


@dataclass(frozen=True)
class Definition:
    """A statement of a module or class. It is compared by name and place, as a text may be parsed twice."""

    name: str  # `Class.member` inside a class; empty for a statement that defines nothing
    node: ast.stmt = field(compare=False)
    owner: "Definition | None" = field(default=None, compare=False)
    place: tuple[int, int, int] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "place", (self.node.lineno, self.node.col_offset, self.last_line))

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @cached_property
    def first_line(self) -> int:
        return first_line(self.node)

    @property
    def last_line(self) -> int:
        return self.node.end_lineno or self.node.lineno

    def source(self, text: str) -> str:
        return "".join(_lines(text)[self.first_line - 1 : self.last_line]).rstrip("\n") + "\n"


_lines = lru_cache(maxsize=8)(split_lines)


def definitions(text: str) -> tuple[Definition, ...]:
    """Return every statement of the module and of its classes, in order, each class before its members."""
    return _definitions(outline(text))


@lru_cache(maxsize=64)
def _definitions(tree: ast.Module) -> tuple[Definition, ...]:
    # Cached by tree, not by text, so that the nodes are always those of the tree that `outline` gives.
    return tuple(statements(tree.body))


def statements(body: list[ast.stmt], owner: Definition | None = None) -> Iterator[Definition]:
    for node in body:
        name = _name(node)
        definition = Definition(f"{owner.name}.{name}" if owner and name else name, node, owner)
        yield definition
        if isinstance(node, ast.ClassDef):
            yield from statements(node.body, definition)
        elif not name and isinstance(node, ast.If | ast.Try):
            # Definitions that depend on a version or on an optional import.
            handlers = [line for handler in getattr(node, "handlers", []) for line in handler.body]
            inner = statements([*node.body, *handlers, *node.orelse], owner)
            yield from (found for found in inner if found.name)


def broken(text: str) -> list[Definition]:
    """Return the regions that keep `text` from compiling. Python's own error may point past the first."""
    return [found for found in definitions(text) if isinstance(found.node, Broken)]


def enclosing(text: str, line: int) -> Definition | None:
    """Return the innermost definition that holds `line`."""
    holders = [found for found in definitions(text) if found.first_line <= line <= found.last_line]
    return holders[-1] if holders else None


def names_read(node: ast.AST) -> set[str]:
    """Return the variables and attributes that a node reads. `self.UNITS` reads a constant too."""
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Load)
    }


def _name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | Broken():
            return node.name
        case ast.Assign(targets=[ast.Name(name), *_]) | ast.AnnAssign(target=ast.Name(name)):
            return name
        case ast.Assign(targets=[ast.Tuple(elts=parts)]):
            return ",".join(part.id for part in parts if isinstance(part, ast.Name))
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))):
            return MAIN_GUARD
        case ast.stmt(name=ast.Name(name)):  # type: ignore[misc, unused-ignore]  # `type X = ...`, from 3.12
            return name
    return ""


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def header_end(lines: Sequence[str], node: ast.ClassDef | Function) -> int:
    """Return the number of the line whose colon opens the body."""
    end = max(node.lineno, first_line(node.body[0]) - 1)
    while end > node.lineno and lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    return end


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_loose(found: Definition) -> bool:
    """Return whether the statement is work that the module does outside any definition."""
    is_inert = isinstance(found.node, ast.Import | ast.ImportFrom) or is_docstring(found.node)
    return not found.name and not found.owner and not is_inert


def origin(node: Import) -> str | None:
    """Return the module after `from`, with its dots, or None for a plain import."""
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else None


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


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


def _tree_around(text: str, error_line: int) -> ast.Module:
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


def _stray_return(nodes: Iterable[ast.AST]) -> ast.Return | ast.Yield | None:
    """Return a `return` or `yield` outside any function, which only the compiler refuses."""
    for node in nodes:
        if isinstance(node, ast.Return | ast.Yield):
            return node
        is_open = not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr)
        if is_open and (found := _stray_return(ast.iter_child_nodes(node))):
            return found
    return None


@dataclass(frozen=True)
class _Chunk:
    start: int
    end: int
    statements: list[ast.stmt]
    error: SyntaxError | None = None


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
            if _stray_return(tree.body) or (indent and len(tree.body) > 1):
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
