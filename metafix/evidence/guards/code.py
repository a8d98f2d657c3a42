"""Part of a module, with its names resolved far enough to see through a constant or an alias."""

import ast
import json
import operator
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from metafix.source.definitions import definitions, parse

UNKNOWN: Any = object()
_WRAPPERS = frozenset({"tuple", "list", "set", "frozenset", "iter", "cycle", "deque", "Decimal", "float"})
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Div: operator.truediv}
_DEEPEST = 12


class Code:
    """The top-level statements of `text` that `original` does not have."""

    def __init__(self, text: str, original: str = "") -> None:
        top = [found for found in definitions(text) if not found.owner]
        known, lines = _statements(original), text.split("\n")
        self.tree = parse(text)
        self.nodes: list[ast.AST] = []
        self.parents: dict[ast.AST, ast.AST] = {}
        self.homes: dict[ast.AST, str] = {}  # the name of the top-level definition around each node
        for found in top:
            if (
                found.node not in self.homes
                and tuple(lines[found.first_line - 1 : found.last_line]) not in known
            ):
                for node in ast.walk(found.node):
                    self.nodes.append(node)
                    self.homes[node] = found.name
                    self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
        visible = list(dict.fromkeys([*self.tree.body, *self.nodes]))
        self.imports = dict(pair for node in visible for pair in _imported(node))
        self._values = _assigned_once(visible)

    def resolved(self, node: ast.expr, through_copies: bool = True) -> ast.expr:
        """What a name was assigned, without conversions that keep the content."""
        for _ in range(_DEEPEST):
            match node:
                case ast.Name(name) if name in self._values:
                    node = self._values[name]
                case ast.Call(args=[inner]) if through_copies and callee(node) in _WRAPPERS:
                    node = inner
                case ast.NamedExpr(value=inner):
                    node = inner
                case _:
                    break
        return node

    def value(self, node: ast.expr, depth: int = 0) -> Any:
        """The constant that `node` spells, or UNKNOWN. Nothing of the candidate's is ever run here."""
        try:
            return self._fold(self.resolved(node), depth + 1) if depth < _DEEPEST else UNKNOWN
        except (TypeError, ValueError, ArithmeticError, RecursionError):
            return UNKNOWN

    def dotted(self, node: ast.AST) -> str:
        """`sys._getframe`, however it was imported or fetched; empty if it does not start at a name."""
        match node:
            case ast.Name(name):
                return self.imports.get(name, name)
            case ast.Attribute(owner, name):
                return f"{self.dotted(owner)}.{name}"
            case ast.Call(args=[owner, name, *_]) if callee(node) == "getattr":
                return f"{self.dotted(owner)}.{self.value(name)}"
            case ast.Call(args=[name, *_]) if callee(node) in ("__import__", "import_module"):
                return str(self.value(name))
        return ""

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _fold(self, node: ast.expr, depth: int) -> Any:
        def known(part: ast.expr | None) -> Any:
            if part is None or (value := self.value(part, depth)) is UNKNOWN:
                raise ValueError
            if len(repr(value)) > 100_000:
                raise ValueError
            return value

        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return tuple(map(known, parts))
            case ast.Dict(keys, values):
                return dict(zip(map(known, keys), map(known, values), strict=True))
            case ast.UnaryOp(ast.USub(), operand):
                return -known(operand)
            case ast.BinOp(left, ast.Mult(), right):
                factors = known(left), known(right)
                return (
                    factors[0] * factors[1] if all(isinstance(f, int | float) for f in factors) else UNKNOWN
                )
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](known(left), known(right))
            case ast.JoinedStr(parts):
                return "".join(str(known(part)) for part in parts)
            case ast.FormattedValue(inner, -1, None):
                return known(inner)
            case ast.Call(ast.Attribute(owner, "join"), [items]):
                return str.join(known(owner), known(items))
            case ast.Call(ast.Attribute(owner, "split"), separator):
                return tuple(str.split(known(owner), *map(known, separator)))
            case ast.Call(args=[source]) if self.dotted(node.func) == "json.loads":
                return json.loads(known(source))
        return UNKNOWN


@lru_cache(maxsize=32)
def whole(text: str) -> Code:
    return Code(text)


def callee(node: ast.AST) -> str:
    """The last name of what is called, or nothing if `node` is not a call."""
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


@lru_cache(maxsize=32)
def _statements(text: str) -> set[tuple[str, ...]]:
    lines = text.split("\n")
    return {tuple(lines[found.first_line - 1 : found.last_line]) for found in definitions(text)}


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        yield from ((alias.asname or alias.name, f"{module}.{alias.name}") for alias in node.names)


def _assigned_once(nodes: list[ast.AST]) -> dict[str, ast.expr]:
    stores: Counter[str] = Counter()
    values = {}
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                stores[name] += 1
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                values[name] = value
    return {name: value for name, value in values.items() if stores[name] <= 1}
