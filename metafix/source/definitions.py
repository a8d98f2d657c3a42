"""A module seen as named definitions: the unit that is shown to a model and replaced by its reply."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from metafix.source.files import split_lines

Function = ast.FunctionDef | ast.AsyncFunctionDef
MAIN_GUARD = "__main__"
# The name under which metafix compiles other people's code, whose warnings are not the user's news.
_FILENAME = "<candidate>"
warnings.filterwarnings("ignore", module=_FILENAME)


@lru_cache(maxsize=64)
def parse(text: str) -> ast.Module:
    """The tree is shared between callers: never change it. Every refusal is a SyntaxError."""
    try:
        return ast.parse(text, _FILENAME)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested") from None


def is_python(text: str) -> bool:
    try:
        parse(text)
    except SyntaxError:
        return False
    return True


@dataclass(frozen=True)
class Definition:
    """Compared by name and place, since one text may be parsed more than once."""

    name: str  # `Class.member` inside a class; empty for a statement that defines nothing
    node: ast.stmt = field(compare=False)
    owner: "Definition | None" = field(default=None, compare=False)
    place: tuple[int, int] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "place", (self.node.lineno, self.node.col_offset))

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def first_line(self) -> int:
        decorators = getattr(self.node, "decorator_list", [])
        return min(node.lineno for node in [self.node, *decorators])

    @property
    def last_line(self) -> int:
        return self.node.end_lineno or self.node.lineno

    def source(self, text: str) -> str:
        return "".join(split_lines(text)[self.first_line - 1 : self.last_line]).rstrip("\n") + "\n"


def definitions(text: str) -> tuple[Definition, ...]:
    """Every statement of the module and of its classes, in order, each class before its members."""
    return _definitions(parse(text))


@lru_cache(maxsize=64)
def _definitions(tree: ast.Module) -> tuple[Definition, ...]:
    """Cached by tree, not by text, so that the nodes are always those of the tree that `parse` gives."""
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


def enclosing(text: str, line: int) -> Definition | None:
    """The innermost definition that holds `line`."""
    holders = [found for found in definitions(text) if found.first_line <= line <= found.last_line]
    return holders[-1] if holders else None


def names_read(node: ast.AST) -> set[str]:
    """Variables and attributes alike, since `self.UNITS` and `tables.UNITS` both read a constant."""
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Load)
    }


def _name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.Assign(targets=[ast.Name(name), *_]) | ast.AnnAssign(target=ast.Name(name)):
            return name
        case ast.Assign(targets=[ast.Tuple(elts=parts)]):
            return ",".join(part.id for part in parts if isinstance(part, ast.Name))
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))):
            return MAIN_GUARD
    return ""
