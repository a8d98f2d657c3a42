"""What a definition has at hand: its variables, their kinds, and the expressions that it already uses."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Literal

from metafix.source.definitions import Function, is_docstring
from metafix.source.document import Document
from metafix.source.syntax import INTERPOLATED, expression_of

# None is "unknown", which rules treat as "could be anything".
Kind = Literal["number", "text", "list", "set", "dict", "bool", "other"] | None
CONTAINERS: tuple[Kind, ...] = ("text", "list", "set", "dict")

_RESULTS: dict[Kind, str] = {
    "number": "len int float abs round sum ord pow floor ceil sqrt count index find rfind rindex",
    "text": "str chr bin hex oct repr format join strip lstrip rstrip lower upper title capitalize swapcase "
    "replace group zfill ljust rjust casefold removeprefix removesuffix sub decode strftime isoformat",
    "list": "list tuple sorted reversed range enumerate zip map filter split rsplit splitlines partition "
    "rpartition groups findall keys values items divmod",
    "set": "set frozenset",
    "dict": "dict groupdict Counter defaultdict OrderedDict",
    "bool": "bool all any isinstance hasattr startswith endswith isdigit isalpha isalnum isupper islower",
}
_KIND_OF_RESULT = {name: kind for kind, names in _RESULTS.items() for name in names.split()}
_KIND_OF_REPR: list[tuple[str, Kind]] = [
    (r"None$", None),
    (r"(True|False)$", "bool"),
    (r"-?(\d|inf|nan)|Decimal|Fraction", "number"),
    (r"b?['\"]", "text"),
    (r"[\[(]|deque|range", "list"),
    (r"\{\}|\{.*:|Counter|defaultdict|OrderedDict", "dict"),
    (r"\{|set|frozenset", "set"),
]
_KIND_OF_NODE: dict[type[ast.AST], Kind] = {
    ast.Compare: "bool",
    ast.JoinedStr: "text",
    **dict.fromkeys([ast.List, ast.Tuple, ast.ListComp, ast.GeneratorExp], "list"),
    **dict.fromkeys([ast.Set, ast.SetComp], "set"),
    **dict.fromkeys([ast.Dict, ast.DictComp], "dict"),
}


class Scope:
    def __init__(self, document: Document, node: ast.stmt, values: Mapping[str, str]) -> None:
        """`values` are reprs of variables, as a traced case left them."""
        self.document, self.node, self._values = document, node, values
        self.parents = {child: parent for parent in ast.walk(node) for child in ast.iter_child_nodes(parent)}
        self.nodes = list(self._code(node))
        self._by_line: dict[int, list[ast.AST]] = {}

    def kind(self, node: ast.AST) -> Kind:
        match node:
            case ast.Name(name):
                return self.kind_of_variable(name)
            case ast.Constant(value):
                return _kind_of_repr(repr(value))
            case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name)):
                return _KIND_OF_RESULT.get(name)
            case ast.UnaryOp(op=operator):
                return "bool" if isinstance(operator, ast.Not) else "number"
            case ast.BinOp(left, ast.Add() | ast.Mod() | ast.Sub() | ast.BitOr() | ast.BitAnd(), right):
                return self.kind(left) or self.kind(right)
            case ast.BinOp(left, _, right):
                return next((k for k in (self.kind(left), self.kind(right)) if k in CONTAINERS), "number")
            case ast.BoolOp(values=[*_, last]) | ast.IfExp(body=last):
                return self.kind(last)
            case ast.Subscript(whole, ast.Slice()):
                return self.kind(whole)
            case ast.Subscript(ast.Name(name)) if self._values.get(name, "").startswith("["):
                return _kind_of_repr(self._values[name][1:]) if self._values[name] != "[]" else None
            case ast.Subscript(whole) if self.kind(whole) == "text":
                return "text"
        return _KIND_OF_NODE.get(type(node))

    def kind_of_variable(self, name: str) -> Kind:
        return _kind_of_repr(self._values[name]) if name in self._values else None

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def on_line(self, line: int, is_suspect: Callable[[int], bool]) -> list[ast.AST]:
        """Each node belongs to the line where it starts or, if that is no suspect, to its parent's."""
        if not self._by_line:
            homes: dict[ast.AST, int] = {}
            for node in self.nodes:
                own = getattr(node, "lineno", 0)
                if not is_suspect(own):
                    above = (homes[parent] for parent in self.ancestors(node) if parent in homes)
                    own = 0 if isinstance(node, ast.stmt) else next(above, 0)
                homes[node] = own
                self._by_line.setdefault(own, []).append(node)
        return self._by_line.get(line, [])

    @cached_property
    def bindings(self) -> dict[str, int]:
        """Each local variable, with the line that first binds it."""
        lines: dict[str, int] = {}
        for node in ast.walk(self.node) if isinstance(self.node, Function) else ():
            if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)):
                name = node.arg if isinstance(node, ast.arg) else node.id
                lines[name] = min(node.lineno, lines.get(name, node.lineno))
        return {name: line for name, line in lines.items() if name not in ("self", "cls", "_")}

    @cached_property
    def unread(self) -> set[str]:
        """A variable that nothing reads is often the one that was meant."""
        read = {n.id for n in self.nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
        return self.bindings.keys() - read

    @cached_property
    def constants(self) -> list[object]:
        values = (node.value for node in self.nodes if isinstance(node, ast.Constant))
        return list({repr(value): value for value in values}.values())

    @cached_property
    def expressions(self) -> dict[str, ast.expr]:
        """Short compound expressions, by their text."""
        kinds = (ast.Call, ast.Subscript, ast.BinOp, ast.Attribute)
        found = (
            (self.document.source(node), node)
            for node in self.nodes
            if isinstance(node, kinds)
            and getattr(self.parents[node], "func", None) is not node
            and not isinstance(self.parents[node], ast.Expr)
        )
        return {text: node for text, node in found if len(text) <= 32 and "\n" not in text}

    @cached_property
    def functions(self) -> list[ast.FunctionDef]:
        """Its own, and the module's."""
        nodes = dict.fromkeys([*self.nodes, *self.document.tree.body])
        return [node for node in nodes if isinstance(node, ast.FunctionDef)]

    @cached_property
    def exits(self) -> list[str]:
        """The ways in which it already returns or raises."""
        found = (self.document.source(n) for n in self.nodes if isinstance(n, ast.Return | ast.Raise))
        return [text for text in dict.fromkeys(found) if "\n" not in text]

    def _code(self, node: ast.AST) -> Iterator[ast.AST]:
        """Every node but docstrings, annotations, and parts of f-strings with unreliable positions."""
        yield node
        for field, value in ast.iter_fields(node):
            if field in ("annotation", "returns", "format_spec", "pattern", "ctx", "op", "ops"):
                continue
            for child in value if isinstance(value, list) else [value]:
                if isinstance(node, INTERPOLATED):
                    if not isinstance(child, ast.Constant) and self._is_placed(child.value):
                        yield from self._code(child.value)
                elif isinstance(child, ast.AST) and not is_docstring(child):
                    yield from self._code(child)

    def _is_placed(self, node: ast.expr) -> bool:
        try:
            return ast.dump(expression_of(self.document.source(node))) == ast.dump(node)
        except (SyntaxError, ValueError, IndexError):
            return False


def _kind_of_repr(text: str) -> Kind:
    return next((kind for pattern, kind in _KIND_OF_REPR if re.match(pattern, text)), "other")
