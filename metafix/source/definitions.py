"""A module seen as named definitions: the unit that is shown to a model and replaced by its reply."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from metafix.source.recovery import Broken, first_line, recovered, stray_return
from metafix.source.syntax import accepted_version, split_lines, tree_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
MAIN_GUARD = "__main__"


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
        fault = stray_return(parse(text).body)
    except SyntaxError as error:
        return recovered(text, error.lineno or text.count("\n", 0, max(text.find("\0"), 0)) + 1)
    return recovered(text, fault.lineno) if fault else None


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
    holders = [found for found in definitions(text) if line <= found.place[2] and found.first_line <= line]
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
