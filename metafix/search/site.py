"""A node that may be at fault, with everything that a rule needs in order to rewrite it."""

import ast
from functools import cached_property

from metafix.search.brackets import Level, bracketed, level_needed, level_of
from metafix.search.clues import Clues
from metafix.search.rule import Rewrite
from metafix.search.scope import Kind, Scope
from metafix.source.document import Span

MOST_VARIABLES = 14


class Site:
    def __init__(self, node: ast.AST, scope: Scope, clues: Clues) -> None:
        self.node, self.scope, self.clues = node, scope, clues
        self.document = scope.document
        self.parent = scope.parents.get(node, self.document.tree)

    def at(self, node: ast.AST) -> "Site":
        return Site(node, self.scope, self.clues)

    def source(self, node: ast.AST | None = None, level: int = Level.ANY) -> str:
        """The text of `node`, or of the site, in brackets if it holds together less tightly than `level`."""
        node = node or self.node
        text = self.document.source(node)
        is_bare_tuple = isinstance(node, ast.Tuple) and not text.startswith("(")
        return f"({text})" if level_of(node) < level or (is_bare_tuple and level) else text

    def becomes(self, text: str, cost: float = 0.0, imports: tuple[str, ...] = ()) -> Rewrite:
        """Replace the node. An expression gains or loses brackets as its place requires."""
        span, needed = self._place
        return Rewrite(*span, bracketed(text, needed), cost, imports)

    def preceded_by(self, *lines: str, cost: float = 0.0) -> Rewrite:
        """For a statement that has its lines to itself."""
        at = self.document.line_span(self.statement)[0]
        return Rewrite(at, at, "".join(f"{self.indent}{line}\n" for line in lines), cost)

    def followed_by(self, *lines: str, cost: float = 0.0) -> Rewrite:
        end = self.document.line_span(self.statement)[1]
        at = end - (self.document.text[end - 1] == "\n")
        return Rewrite(at, at, "".join(f"\n{self.indent}{line}" for line in lines), cost)

    @cached_property
    def kind(self) -> Kind:
        return self.scope.kind(self.node)

    def mismatch(self, *kinds: Kind) -> float | None:
        """The cost of taking the node for one of `kinds`, or None if it is known to be something else."""
        if self.kind is None or None in kinds:
            return 1.0
        return 0.0 if self.kind in kinds else None

    @cached_property
    def is_value(self) -> bool:
        """An expression that is read for its value: not a target, a callee or a part of a literal."""
        node, parent = self.node, self.parent
        return (
            isinstance(node, ast.expr)
            and not isinstance(node, ast.Starred | ast.Slice)
            and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            and getattr(parent, "func", None) is not node
            and not isinstance(parent, ast.Expr | ast.ExceptHandler | ast.Raise)
            and not (isinstance(node, ast.Name) and node.id in ("self", "cls"))
            and not (isinstance(node, ast.Constant) and isinstance(parent, ast.UnaryOp))
        )

    @cached_property
    def is_condition(self) -> bool:
        parent = self.parent
        if getattr(parent, "test", None) is self.node or self.node in getattr(parent, "ifs", ()):
            return True
        is_logical = isinstance(parent, ast.BoolOp) or isinstance(getattr(parent, "op", None), ast.Not)
        return (is_logical and self.at(parent).is_condition) or (self.is_value and self.kind == "bool")

    @cached_property
    def statement(self) -> ast.stmt:
        return next(n for n in (self.node, *self.scope.ancestors(self.node)) if isinstance(n, ast.stmt))

    @cached_property
    def block(self) -> list[ast.stmt]:
        """The statements among which this one stands, if it is inside the definition."""
        blocks = (getattr(self.parent, field, None) for field in ("body", "orelse", "finalbody"))
        found = next((block for block in blocks if isinstance(block, list) and self.node in block), [])
        return [] if self.node is self.scope.node else found

    @cached_property
    def previous(self) -> ast.stmt | None:
        at = self.block.index(self.statement) if self.block else 0
        return self.block[at - 1] if at else None

    @property
    def is_elif(self) -> bool:
        return isinstance(self.node, ast.If) and self.source().startswith("elif")

    @cached_property
    def starts_line(self) -> bool:
        """A statement before and after which others can be put."""
        return bool(self.block) and self.document.has_own_lines(self.statement) and not self.is_elif

    @cached_property
    def indent(self) -> str:
        return self.document.indent(self.statement)

    @cached_property
    def loop(self) -> ast.For | ast.While | None:
        return next((n for n in self.scope.ancestors(self.node) if isinstance(n, ast.For | ast.While)), None)

    @cached_property
    def variables(self) -> dict[str, Kind]:
        """The local variables that may be bound here, the most recently bound first."""
        statement, bindings = self.statement, self.scope.bindings
        last = statement.lineno - 1
        if any(
            isinstance(n, ast.Lambda) or hasattr(n, "generators") for n in self.scope.ancestors(self.node)
        ):
            last = statement.end_lineno or last
        names = sorted((name for name in bindings if bindings[name] <= last), key=lambda n: -bindings[n])
        return {name: self.scope.kind_of_variable(name) for name in names[:MOST_VARIABLES]}

    def variables_of(self, *kinds: Kind) -> list[str]:
        return [name for name, kind in self.variables.items() if kind is None or kind in kinds]

    @cached_property
    def _place(self) -> tuple[Span, int]:
        start, end = self.document.span(self.node)
        if isinstance(self.node, ast.GeneratorExp) and self.document.span(self.parent)[1] == end:
            return (start, end), Level.ATOM + isinstance(self.parent, ast.Call)  # they are the call's too
        needed = level_needed(self.node, self.parent)
        if level_of(self.node) >= needed:
            return (start, end), needed
        is_snug = self.document.text[start - 1] + self.document.text[end : end + 1] == "()"
        if is_snug and "\n" not in self.source():
            return (start - 1, end + 1), needed
        return (start, end), Level.ANY
