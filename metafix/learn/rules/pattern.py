"""A rule as data: code before and after, with holes. It is parsed and matched here, but never run."""

import ast
import hashlib
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from metafix.evidence.candidate import MINED
from metafix.source.definitions import Import, parse
from metafix.text import one_line

LONGEST = 1000
MOST_FREE_HOLES = 3
_HOLE = re.compile(r"_\d+")


def hole_name(node: object) -> str | None:
    """`_1` stands for any expression; on a line of its own, for a statement or a whole block."""
    node = node.value if isinstance(node, ast.Expr) else node
    return node.id if isinstance(node, ast.Name) and _HOLE.fullmatch(node.id) else None


def holes(*nodes: ast.AST) -> list[str]:
    return sorted({name for node in nodes for part in ast.walk(node) if (name := hole_name(part))})


@dataclass(frozen=True)
class Pattern:
    before: str
    after: str
    imports: tuple[str, ...] = ()
    in_string: bool = False  # both sides are pieces of a string literal, such as a regex

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Raises ValueError, with a message for whoever wrote the rule."""
        match data:
            case {"before": str(before), "after": str(after), **rest}:
                imports, in_string = rest.pop("imports", []), rest.pop("in_string", False)
            case _:
                raise ValueError("a rule needs the texts `before` and `after`")
        if rest:
            raise ValueError(f"a rule has no key `{next(iter(rest))}`")
        if not isinstance(imports, list | tuple) or not all(isinstance(line, str) for line in imports):
            raise ValueError("`imports` must be a list of import statements")
        pattern = cls(before, after, tuple(imports), bool(in_string))
        try:
            pattern._check()
        except SyntaxError as error:
            raise ValueError(f"`{one_line(error.text or after, 80)}` is not Python: {error.msg}") from None
        return pattern

    @cached_property
    def name(self) -> str:
        content = repr((self.before, self.after, self.imports, self.in_string))
        return f"{MINED}{hashlib.sha256(content.encode()).hexdigest()[:8]}"

    @cached_property
    def sides(self) -> tuple[list[ast.AST], list[ast.AST]]:
        """One expression each, or else statements."""
        before, after = _parse(self.before), _parse(self.after)
        match before, after:
            case [ast.Expr(old)], [ast.Expr(new)]:
                return [old], [new]
        return [*before], [*after]

    @cached_property
    def free_holes(self) -> list[str]:
        """Those that matching leaves open. They are filled with what the code has at hand."""
        before, after = self.sides
        return [name for name in holes(*after) if name not in holes(*before)]

    @property
    def fits_anywhere(self) -> bool:
        return not self.in_string and all(map(hole_name, self.sides[0]))

    def _check(self) -> None:
        if not self.before or self.before == self.after or len(self.before + self.after) > LONGEST:
            raise ValueError(f"a rule must change something, in at most {LONGEST} characters")
        for line in self.imports:
            match _parse(line):
                case [statement] if isinstance(statement, Import) and len(statement.names) == 1:
                    if statement.names[0].name != "*":
                        continue
            raise ValueError(f"`{one_line(line, 80)}` must import exactly one name")
        if self.in_string:
            return
        if not all(self.sides):
            raise ValueError("both sides of a rule must hold code")
        if len(self.free_holes) > MOST_FREE_HOLES:
            raise ValueError(f"at most {MOST_FREE_HOLES} holes of `after` may be missing from `before`")


def read_rules(text: str) -> list[Pattern]:
    """The `[[rule]]` tables of a playbook's rules.toml. Raises ValueError."""
    document = tomllib.loads(text)
    tables = document.pop("rule", [])
    if document or not isinstance(tables, list):
        raise ValueError("every rule must be a [[rule]] table")
    return [Pattern.from_data(table) for table in tables]


def _parse(code: str) -> list[ast.stmt]:
    return parse.__wrapped__(code).body  # past the cache, which is for whole files
