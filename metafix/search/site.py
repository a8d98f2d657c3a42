"""What an edit rule is, and what it is given: a node that may be at fault, in its definition."""

import ast
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from math import log2
from typing import Literal, NamedTuple

from metafix.search.clues import Clues
from metafix.source.definitions import Function, is_docstring
from metafix.source.diff import differences
from metafix.source.document import Document, Span
from metafix.source.syntax import INTERPOLATED, expression_of

MOST_VARIABLES = 14


class Rewrite(NamedTuple):
    """New text for a span of the site's file, inside the definition that holds the site."""

    start: int
    end: int
    text: str
    cost: float = 0.0  # on top of the rule's own
    imports: tuple[str, ...] = ()  # statements such as "import math"; added only where they are missing


Rewrites = Iterable[Rewrite]


@dataclass(frozen=True)
class Rule:
    """A kind of edit. Costs are bits of surprise: an edit that costs 1 more is half as likely to be right."""

    name: str
    cost: float
    propose: Callable[["Site"], Rewrites]
    nodes: type[ast.AST] | tuple[type[ast.AST], ...] = ast.AST  # the sites that it is offered


# What sort of value an expression has. None is unknown, which rules treat as "could be anything".
ValueKind = Literal["number", "text", "list", "set", "dict", "bool", "other"] | None
CONTAINERS: tuple[ValueKind, ...] = ("text", "list", "set", "dict")

_FUNCTIONS_GIVING: dict[ValueKind, str] = {
    "number": "len int float abs round sum ord pow floor ceil sqrt count index find rfind rindex",
    "text": "str chr bin hex oct repr format join strip lstrip rstrip lower upper title capitalize swapcase "
    "replace group zfill ljust rjust casefold removeprefix removesuffix sub decode strftime isoformat",
    "list": "list tuple sorted reversed range enumerate zip map filter split rsplit splitlines partition "
    "rpartition groups findall keys values items divmod",
    "set": "set frozenset",
    "dict": "dict groupdict Counter defaultdict OrderedDict",
    "bool": "bool all any isinstance hasattr startswith endswith isdigit isalpha isalnum isupper islower",
}
_KIND_OF_RESULT = {name: kind for kind, names in _FUNCTIONS_GIVING.items() for name in names.split()}
_KIND_OF_REPR: dict[str, ValueKind] = {
    r"None$|$": None,
    r"(True|False)$": "bool",
    r"-?(\d|inf|nan)|Decimal|Fraction": "number",
    r"b?['\"]": "text",
    r"[\[(]|deque|range": "list",
    r"\{\}|\{.*:|Counter|defaultdict|OrderedDict": "dict",
    r"\{|set|frozenset": "set",
}
_KIND_OF_NODE: dict[str, ValueKind] = {
    "Compare": "bool",
    "JoinedStr": "text",
    **dict.fromkeys(["List", "Tuple", "ListComp", "GeneratorExp"], "list"),
    **dict.fromkeys(["Set", "SetComp"], "set"),
    **dict.fromkeys(["Dict", "DictComp"], "dict"),
}


class Surroundings:
    """What one definition has at hand: its variables, their kinds, and the expressions that it uses."""

    def __init__(self, document: Document, node: ast.stmt, values: Mapping[str, str]) -> None:
        """`values` are reprs of variables, as a traced case left them."""
        self.document, self.node, self.values = document, node, values
        self.parents = {child: parent for parent in ast.walk(node) for child in ast.iter_child_nodes(parent)}
        self.nodes = list(self._code(node))

    def kind(self, node: ast.AST) -> ValueKind:
        match node:
            case ast.Name(name):
                return _kind_of_repr(self.values.get(name, ""))
            case ast.Constant(value):
                return _kind_of_repr(repr(value))
            case ast.Call():
                return _KIND_OF_RESULT.get(callee(node))
            case ast.UnaryOp(op=operator):
                return "bool" if isinstance(operator, ast.Not) else "number"
            case ast.BinOp(left, ast.Add() | ast.Mod() | ast.Sub() | ast.BitOr() | ast.BitAnd(), right):
                return self.kind(left) or self.kind(right)
            case ast.BinOp(left, _, right):
                return next((k for k in (self.kind(left), self.kind(right)) if k in CONTAINERS), "number")
            case ast.BoolOp(values=[*_, part]) | ast.IfExp(body=part) | ast.Subscript(part, ast.Slice()):
                return self.kind(part)
            case ast.Subscript(ast.Name(name)) if self.values.get(name, "").startswith("["):
                return _kind_of_repr(self.values[name][1:].lstrip("]"))
            case ast.Subscript(whole) if self.kind(whole) == "text":
                return "text"
        return _KIND_OF_NODE.get(type(node).__name__)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def by_line(self, suspects: Container[int]) -> dict[int, list[ast.AST]]:
        """Return the nodes of each suspect line. A part of a statement on any other goes with its parent."""
        homes: dict[ast.AST, int] = {}
        found: dict[int, list[ast.AST]] = {}
        for node in self.nodes:
            line = getattr(node, "lineno", 0)
            if line not in suspects and not isinstance(node, ast.stmt):
                line = next(homes[parent] for parent in self.ancestors(node) if parent in homes)
            homes[node] = line
            found.setdefault(line, []).append(node)
        return found

    @cached_property
    def bindings(self) -> dict[str, int]:
        """Map each local variable to the line that first binds it."""
        lines: dict[str, int] = {}
        for node in ast.walk(self.node):
            match node:
                case ast.arg(name) | ast.Name(name, ast.Store()) if name not in ("self", "cls", "_"):
                    lines[name] = min(node.lineno, lines.get(name, node.lineno))
        return lines if isinstance(self.node, Function) else {}

    @cached_property
    def unread(self) -> set[str]:
        """Return the variables that nothing reads, one of which is often the one that was meant."""
        read = {n.id for n in self.nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
        return self.bindings.keys() - read

    @cached_property
    def constants(self) -> list[object]:
        return list({repr(n.value): n.value for n in self.nodes if isinstance(n, ast.Constant)}.values())

    @cached_property
    def expressions(self) -> dict[str, ast.expr]:
        """Return the short compound expressions, by their text."""
        return {
            self.document.source(node): node
            for node in self.nodes
            if isinstance(node, ast.Call | ast.Subscript | ast.BinOp | ast.Attribute)
            and getattr(self.parents[node], "func", None) is not node
            and not isinstance(self.parents[node], ast.Expr)
            and re.fullmatch(".{,32}", self.document.source(node))
        }

    def short_sources(self, *kinds: type[ast.AST], longest: int = 60) -> list[str]:
        """Return the distinct one-line texts of its nodes of these kinds."""
        found = (self.document.source(node) for node in self.nodes[:600] if isinstance(node, kinds))
        return [text for text in dict.fromkeys(found) if len(text) <= longest and "\n" not in text]

    def _code(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield every node but docstrings, annotations, and parts of f-strings with unreliable positions."""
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


class Level(IntEnum):
    """Operator precedence, by which an edit gets the brackets that it needs and no others."""

    ANY, CHOICE, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT = range(10)
    SUM, PRODUCT, SIGN, POWER, AWAIT, ATOM = range(10, 16)


_NODES_AT = {
    Level.ANY: "Lambda NamedExpr Yield YieldFrom",
    Level.CHOICE: "IfExp",
    Level.OR: "Or",
    Level.AND: "And",
    Level.NOT: "Not",
    Level.COMPARISON: "Compare",
    Level.BIT_OR: "BitOr",
    Level.BIT_XOR: "BitXor",
    Level.BIT_AND: "BitAnd",
    Level.SHIFT: "LShift RShift",
    Level.SUM: "Add Sub",
    Level.PRODUCT: "Mult Div FloorDiv Mod MatMult",
    Level.SIGN: "UAdd USub Invert",
    Level.POWER: "Pow",
    Level.AWAIT: "Await",
}
_LEVELS = {name: level for level, names in _NODES_AT.items() for name in names.split()}


class Site:
    """A node that may be at fault, with all that a rule needs to rewrite it."""

    def __init__(self, node: ast.AST, scope: Surroundings, clues: Clues) -> None:
        self.node, self.scope, self.clues = node, scope, clues
        self.document = scope.document
        self.parent = scope.parents.get(node, self.document.tree)

    def at(self, node: ast.AST) -> "Site":
        return Site(node, self.scope, self.clues)

    def source(self, node: ast.AST | None = None, level: int = Level.ANY) -> str:
        """Return the text of `node`, or of the site, in brackets if it binds less tightly than `level`."""
        node = node or self.node
        text = self.document.source(node)
        is_bare_tuple = isinstance(node, ast.Tuple) and not text.startswith("(")
        return f"({text})" if level_of(node) < level or (is_bare_tuple and level) else text

    def becomes(self, text: str, cost: float = 0.0, imports: tuple[str, ...] = ()) -> Rewrite:
        """Replace the node. An expression gains or loses brackets as its place requires."""
        span, needed = self._place
        if needed and not text.isidentifier() and _level_of_text(text) < needed:
            text = f"({text})"
        return Rewrite(*span, text, cost, imports)

    def preceded_by(self, *lines: str, cost: float = 0.0) -> Rewrite:
        """Insert lines before a statement that `starts_line`."""
        at = self.document.line_span(self.statement)[0]
        return Rewrite(at, at, "".join(f"{self.indent}{line}\n" for line in lines), cost)

    def followed_by(self, line: str, cost: float = 0.0) -> Rewrite:
        end = self.document.line_span(self.statement)[1]
        at = end - (self.document.text[end - 1] == "\n")
        return Rewrite(at, at, f"\n{self.indent}{line}", cost)

    @cached_property
    def kind(self) -> ValueKind:
        return self.scope.kind(self.node)

    def mismatch(self, *kinds: ValueKind) -> float | None:
        """Return the cost of taking the node for one of `kinds`, or None if it is known to be another."""
        if self.kind is None:
            return 1.0
        return 0.0 if self.kind in kinds else None

    @cached_property
    def is_value(self) -> bool:
        """Return whether it is read for its value, unlike a target, a callee or a part of a literal."""
        match self.node, self.parent:
            case ast.Starred() | ast.Slice() | ast.Name("self" | "cls"), _:
                return False
            case (_, ast.Expr() | ast.ExceptHandler() | ast.Raise()) | (ast.Constant(), ast.UnaryOp()):
                return False
        is_read = isinstance(getattr(self.node, "ctx", ast.Load()), ast.Load)
        return isinstance(self.node, ast.expr) and is_read and not self.is_called

    @property
    def is_computed(self) -> bool:
        """Return whether it is a value other than a constant."""
        return self.is_value and not isinstance(self.node, ast.Constant)

    @property
    def is_called(self) -> bool:
        return getattr(self.parent, "func", None) is self.node

    @cached_property
    def is_condition(self) -> bool:
        parent = self.parent
        if getattr(parent, "test", None) is self.node or self.node in getattr(parent, "ifs", ()):
            return True
        is_logical = isinstance(getattr(parent, "op", None), ast.Not | ast.boolop)
        return (is_logical and self.at(parent).is_condition) or (self.is_value and self.kind == "bool")

    @cached_property
    def statement(self) -> ast.stmt:
        return self.node if isinstance(self.node, ast.stmt) else self.at(self.parent).statement

    @cached_property
    def block(self) -> list[ast.stmt]:
        """Return the statements among which this one stands, if it is inside the definition."""
        blocks = (getattr(self.parent, field, None) for field in ("body", "orelse", "finalbody"))
        found = next((block for block in blocks if isinstance(block, list) and self.node in block), [])
        return [] if self.node is self.scope.node else found

    @cached_property
    def previous(self) -> ast.stmt | None:
        """Return the statement before this one in its block, unless that is a docstring."""
        earlier = self.block[: self.block.index(self.statement)] if self.block else []
        return earlier[-1] if earlier and not is_docstring(earlier[-1]) else None

    @property
    def is_elif(self) -> bool:
        return isinstance(self.node, ast.If) and self.source().startswith("elif")

    @cached_property
    def starts_line(self) -> bool:
        """Return whether it is a statement before and after which others can be put."""
        return bool(self.block) and self.document.has_own_lines(self.statement) and not self.is_elif

    @cached_property
    def indent(self) -> str:
        return self.document.indent(self.statement)

    @cached_property
    def loop(self) -> ast.For | ast.While | None:
        return next((n for n in self.scope.ancestors(self.node) if isinstance(n, ast.For | ast.While)), None)

    @cached_property
    def variables(self) -> dict[str, ValueKind]:
        """Return the local variables that may be bound here, the most recently bound first."""
        bindings, last = self.scope.bindings, self.statement.lineno - 1
        for outer in self.scope.ancestors(self.node):
            if isinstance(outer, ast.Lambda) or hasattr(outer, "generators"):
                last = self.statement.end_lineno or last
        names = sorted((name for name in bindings if bindings[name] <= last), key=lambda n: -bindings[n])
        return {name: self.scope.kind(ast.Name(name)) for name in names[:MOST_VARIABLES]}

    def variables_of(self, *kinds: ValueKind) -> list[str]:
        return [name for name, kind in self.variables.items() if kind is None or kind in kinds]

    @cached_property
    def _place(self) -> tuple[Span, int]:
        """Return the span to replace, and the loosest expression that can stand there."""
        start, end = self.document.span(self.node)
        if isinstance(self.node, ast.GeneratorExp) and self.document.span(self.parent)[1] == end:
            return (start, end), Level.ATOM + isinstance(self.parent, ast.Call)  # they share brackets
        needed = level_needed(self.node, self.parent)
        if level_of(self.node) >= needed:
            return (start, end), needed
        if re.fullmatch(r"\(.*\)", self.document.text[start - 1 : end + 1]):
            return (start - 1, end + 1), needed
        return (start, end), Level.ANY


def callee(call: ast.AST) -> str:
    """Return the last name of what a call calls, or "" for any other node."""
    function = getattr(call, "func", None)
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))


def literal(node: ast.AST | None) -> object:
    """Return the value of a constant or a negative number, and `...` for anything else."""
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return ...


def respelling_cost(old: str, new: str) -> float:
    """Return the cost of a name or a number in the place of another, beyond that of a slip in one character.

    It is the length of a code for how many characters change. Any two words are a few changes apart, so
    the more it takes, the less reason there is to think that `new` was meant.
    """
    changed = sum(max(j - i, m - k) for i, j, k, m in differences(old.lower(), new.lower()))
    return 2 * log2(max(changed, 1))


def level_of(node: ast.AST) -> int:
    """Return how tightly an expression binds."""
    operator = node.op if isinstance(node, ast.BinOp | ast.BoolOp | ast.UnaryOp) else node
    return _LEVELS.get(type(operator).__name__, Level.ATOM)


def level_needed(node: ast.AST, parent: ast.AST) -> int:
    """Return the loosest expression that can stand in `node`'s place without brackets."""
    match parent:
        case ast.BinOp(op=ast.Pow(), left=left):
            return Level.AWAIT if node is left else Level.SIGN
        case ast.BinOp(right=right):
            return level_of(parent) + (node is right)
        case ast.BoolOp() | ast.UnaryOp():
            return level_of(parent)
        case ast.Compare() | ast.Starred():
            return Level.BIT_OR
        case ast.IfExp() | ast.comprehension() if node is not getattr(parent, "orelse", None):
            return Level.OR
        case ast.Attribute(value=head) | ast.Subscript(value=head) | ast.Call(func=head) | ast.Await(head):
            return Level.ATOM if node is head else Level.ANY
    return Level.ANY


@lru_cache(maxsize=1 << 14)
def _level_of_text(text: str) -> int:
    try:
        # Inside a list, a text of several lines parses, and brackets of its own show in its position.
        [node] = ast.parse(f"[{text}]", "<candidate>", mode="eval").body.elts  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, AttributeError):
        return Level.ANY
    return Level.ATOM if (node.lineno, node.col_offset) != (1, 1) else level_of(node)


@lru_cache(maxsize=1 << 12)
def _kind_of_repr(text: str) -> ValueKind:
    return next((kind for pattern, kind in _KIND_OF_REPR.items() if re.match(pattern, text)), "other")
