"""Search rules as data: code before and after, with holes. They only suggest text, and are never run."""

import ast
import builtins
import copy
import hashlib
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, permutations
from math import log2
from typing import Any

from pydantic import with_config

from metafix.checks.candidate import MINED
from metafix.search import Rewrite, Rule, Site
from metafix.search.site import level_needed
from metafix.source.definitions import Function, Import, bound_name, is_docstring
from metafix.source.document import Document, single_imports
from metafix.source.index import bindings
from metafix.source.syntax import INTERPOLATED, tree_of, unparse
from metafix.store.database import checked
from metafix.text import one_line

LONGEST, MOST_FREE_HOLES, MOST_FILLINGS = 1000, 3, 12
ANYWHERE_COST = 1.0  # a rule that recognises the fault is likelier than one that merely fits
ARGUMENTS = "..."  # as a call's only argument, it stands for all of them
_VERBATIM = "\0"  # marks where a line's own text begins, while its margin is worked out
Fillings = dict[str, list[ast.AST]]  # the code in each hole


def hole_name(node: object) -> str | None:
    """Return a hole's name. `_1` is any expression; on a line of its own, a statement or a whole block."""
    node = node.value if isinstance(node, ast.Expr) else node
    return node.id if isinstance(node, ast.Name) and re.fullmatch(r"_\d+", node.id) else None


def fields(node: ast.AST) -> Iterator[tuple[str, Any]]:
    return (field for field in ast.iter_fields(node) if field[0] not in ("ctx", "kind", "type_comment"))


def shape(node: Any) -> Any:
    """Return a value that is equal for the same code, wherever it stands and whether it is read or set."""
    if isinstance(node, ast.AST):
        return type(node), *(shape(value) for _, value in fields(node))
    return tuple(map(shape, node)) if isinstance(node, list) else repr(node)


def walk(*nodes: ast.AST) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        yield from walk(*ast.iter_child_nodes(node))


def names(*nodes: ast.AST) -> set[str]:
    return {node.id for node in walk(*nodes) if isinstance(node, ast.Name)}


def bound_names(*nodes: ast.AST) -> set[str]:
    """Return the names that this code binds, in any scope."""
    found = set()
    for node in walk(*nodes):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
                found.add(name)
    return found


def rebuilt(node: Any, replacement: Callable[[ast.AST], Any]) -> Any:
    """Copy a node or a list, replacing each outermost node for which `replacement` gives a node or a list."""
    if isinstance(node, list):
        items = [rebuilt(each, replacement) for each in node]
        return [part for item in items for part in (item if isinstance(item, list) else [item])]
    if not isinstance(node, ast.AST):
        return node
    if (found := replacement(node)) is not None:
        return found
    twin = copy.copy(node)  # a constructor would refuse the fields of a newer Python
    vars(twin).update((name, rebuilt(value, replacement)) for name, value in ast.iter_fields(node))
    return twin


def code_of(nodes: list[ast.AST]) -> str:
    return "\n".join(unparse(ast.fix_missing_locations(node)) for node in nodes)


def imports_by_name(*nodes: ast.AST) -> dict[str, str]:
    statements = (node for node in nodes if isinstance(node, Import))
    pairs = (pair for node in statements for pair in zip(node.names, single_imports(node), strict=True))
    return {bound_name(alias): line for alias, line in pairs}


@with_config(extra="forbid")
@dataclass(frozen=True)
class Pattern:
    before: str
    after: str
    imports: tuple[str, ...] = ()
    in_string: bool = False  # both sides are pieces of a string literal, such as a regex

    def __post_init__(self) -> None:
        """Raise ValueError, with a message for whoever wrote the rule, unless it is plain and usable."""
        if not self.before or self.before == self.after or len(self.before + self.after) > LONGEST:
            raise ValueError(f"a rule must change something, in at most {LONGEST} characters")
        try:
            for line in self.imports:
                if len(imports_by_name(*(body := tree_of(line).body))) != 1 or body[1:] or "*" in line:
                    raise ValueError(f"`{one_line(line, 80)}` must import exactly one name")
            if not self.in_string and not (all(self.sides) and len(self.free_holes) <= MOST_FREE_HOLES):
                raise ValueError(f"both sides must hold code, with at most {MOST_FREE_HOLES} new holes")
        except SyntaxError as error:
            raise ValueError(f"`{one_line(error.text or '', 80)}` is not Python: {error.msg}") from None

    @cached_property
    def name(self) -> str:
        content = repr((self.before, self.after, self.imports, self.in_string))
        return f"{MINED}{hashlib.sha256(content.encode()).hexdigest()[:8]}"

    @cached_property
    def sides(self) -> tuple[list[ast.AST], list[ast.AST]]:
        """Return `before` and `after` parsed: one expression each, or else statements."""
        before, after = tree_of(self.before).body, tree_of(self.after).body
        match before, after:
            case [ast.Expr(old)], [ast.Expr(new)]:
                return [old], [new]
        return [*before], [*after]

    @cached_property
    def free_holes(self) -> list[str]:
        """Return the holes that matching leaves open. They are filled with what the code has at hand."""
        before, after = ({hole_name(node) for node in walk(*side)} for side in self.sides)
        return sorted(filter(None, after - before))

    @cached_property
    def imported(self) -> dict[str, str]:
        return imports_by_name(*tree_of("\n".join(self.imports)).body)

    @property
    def fits_anywhere(self) -> bool:
        return not self.in_string and all(map(hole_name, self.sides[0]))

    def as_rule(self, cost: float) -> Rule:
        if self.in_string:
            return Rule(self.name, cost, partial(_in_string, self), (ast.Constant, ast.JoinedStr))
        first = self.sides[0][0]
        kind = ast.stmt if isinstance(first, ast.stmt) else ast.expr
        rewrites = partial(_statements if kind is ast.stmt else _expression, self)
        cost += ANYWHERE_COST if self.fits_anywhere else 0
        return Rule(self.name, cost, rewrites, kind if hole_name(first) else type(first))


def read_rules(text: str) -> list[Pattern]:
    """Return the `[[rule]]` tables of a playbook's rules.toml, or raise ValueError."""
    document = tomllib.loads(text)
    tables = document.pop("rule", [])
    if document or not isinstance(tables, list):
        raise ValueError("every rule must be a [[rule]] table")
    return list(map(pattern_of, tables))


def pattern_of(data: object) -> Pattern:
    """Return the rule that a mapping describes, or raise ValueError."""
    return checked(Pattern, data)


def _in_string(pattern: Pattern, site: Site) -> Iterator[Rewrite]:
    """Replace the piece everywhere in a string, and then in each place alone."""
    old, new, node = pattern.before, pattern.after, site.node
    text = node.value if isinstance(node, ast.Constant) else site.source()
    if not isinstance(text, str):
        return
    write = partial(_literal, document=site.document) if isinstance(node, ast.Constant) else str
    for found in re.finditer(re.escape(old), text):
        yield site.becomes(write(text.replace(old, new)))
        yield site.becomes(write(text[: found.start()] + new + text[found.end() :]), 0.5)


def _expression(pattern: Pattern, site: Site) -> Iterator[Rewrite]:
    if site.is_computed or not pattern.fits_anywhere:
        for text, cost in _replacements(pattern, site, [site.node]):
            yield site.becomes(text, cost, pattern.imports)


def _statements(pattern: Pattern, site: Site) -> Iterator[Rewrite]:
    before, document, first = pattern.sides[0], site.document, site.statement
    block = site.block or [first]
    run = block[block.index(first) :][: len(before)]
    if site.is_elif or not all(map(document.has_own_lines, run)):
        return
    if any(isinstance(each, Function | ast.ClassDef) or is_docstring(each) for each in run):
        return
    start, end = document.span(first)[0], document.span(run[-1])[1]
    if re.search(r"(?m)^ *_\d+\Z", pattern.before):  # the last statement takes its comment along
        end = start + len(document.text[start : document.line_span(run[-1])[1]].removesuffix("\n"))
    for text, cost in _replacements(pattern, site, [*run]):
        if text.count("#") >= document.text.count("#", start, end):  # no comment is lost
            yield Rewrite(start, end, text, cost, pattern.imports)


def _replacements(pattern: Pattern, site: Site, nodes: list[ast.AST]) -> Iterator[tuple[str, float]]:
    """Yield new text for the nodes, with its cost, for each way to fill the holes. Nothing if they differ."""
    fillings: Fillings = {}
    if not _all_fit(pattern.sides[0], nodes, fillings) or not _names_agree(pattern, site):
        return
    if any(re.search("'''|\"\"\"", site.source(node)) for node in nodes):  # indenting would change the string
        return
    # The values of the matched code are likelier than the other variables.
    heads = [getattr(node, "test", None) or getattr(node, "iter", node) for node in nodes]
    values = [n for n in walk(*heads) if isinstance(n, ast.Name | ast.Attribute | ast.Subscript)]
    at_hand = [site.source(n) for n in values if n not in nodes and site.at(n).is_value] + [*site.variables]
    choices = permutations(dict.fromkeys(at_hand), len(pattern.free_holes))
    for place, choice in enumerate(islice(choices, MOST_FILLINGS), 1):
        free = dict(zip(pattern.free_holes, choice, strict=True))
        with suppress(ValueError):  # an f-string cannot hold every expression
            yield _written(pattern.sides[1], site, fillings, free), log2(place) / 2


def _all_fit(patterns: list[Any], nodes: list[Any], fillings: Fillings) -> bool:
    pairs = zip(patterns, nodes, strict=False)
    return len(patterns) == len(nodes) and all(_fits(pattern, node, fillings) for pattern, node in pairs)


def _fits(pattern: Any, node: Any, fillings: Fillings) -> bool:
    """Return whether the code has the pattern's form, and note what stands in the holes."""

    def fills(hole: str, code: list[ast.AST]) -> bool:
        earlier = fillings.setdefault(hole, code)
        return earlier is code or bool(shape(earlier) == shape(code))

    if name := hole_name(pattern):
        wanted = ast.stmt if isinstance(pattern, ast.stmt) else ast.expr
        return isinstance(node, wanted) and not isinstance(node, ast.Starred) and fills(name, [node])
    if type(pattern) is not type(node):
        return False
    match pattern:
        case [ast.Expr() as only] if name := hole_name(only):
            return bool(node) and fills(name, node)
        case list():
            return _all_fit(pattern, node, fillings)
        case ast.Call(callee, [ast.Constant(builtins.Ellipsis)], []):
            return _fits(callee, node.func, fillings) and fills(ARGUMENTS, node.args + node.keywords)
        case ast.AST():
            return all(_fits(value, getattr(node, field), fillings) for field, value in fields(pattern))
    return bool(pattern == node)


def _names_agree(pattern: Pattern, site: Site) -> bool:
    """Return whether each name means here what it meant where the rule came from, and disturbs no other."""
    (before, after), module = pattern.sides, bindings(site.document.tree)
    imported = imports_by_name(*site.document.tree.body)
    if any(name in module and imported.get(name) != line for name, line in pattern.imported.items()):
        return False
    # The variables of a comprehension or a lambda stay inside it.
    inner = bound_names(*(node for node in walk(*after) if isinstance(node, ast.comprehension | ast.Lambda)))
    brought = names(*after) - names(*before) - inner - {"self", "cls", *pattern.free_holes}
    needed = brought - bound_names(*after) - pattern.imported.keys()
    return brought.isdisjoint(site.scope.bindings) and needed <= {*module, *vars(builtins)}


def _written(after: list[ast.AST], site: Site, fillings: Fillings, free: dict[str, str]) -> str:
    """Return `after` with its holes filled, in the style of the site's file.

    `unparse` writes a name as it is, so a name carries each piece of the file's own text.
    """
    document = site.document
    parents = {part: node for node in walk(*after) for part in ast.iter_child_nodes(node)}

    def verbatim(node: ast.AST, level: int = 0) -> ast.Name:
        text = site.source(node, level or isinstance(node, ast.Tuple))  # a bare tuple would spill over
        if "\n" in text and not isinstance(node, ast.Call | ast.keyword | ast.Starred):
            text = f"({text})"
        return ast.Name(text.replace(f"\n{site.indent}", f"\n{_VERBATIM}"))

    def filled(node: ast.AST) -> Any:
        parent, hole = parents.get(node, node), hole_name(node) or ""
        match node, fillings.get(hole):
            case ast.Expr(), [ast.stmt() as first, *_] as block:
                lines = document.lines[first.lineno - 1 : block[-1].end_lineno]  # type: ignore[attr-defined]
                own = (line.removeprefix(document.indent(first)).removesuffix("\n") for line in lines)
                return [ast.Expr(ast.Name(_VERBATIM + line)) for line in own]
            case ast.Name(), [code]:
                return verbatim(code, level_needed(node, parent))
            case ast.Name(), None if hole:
                return ast.Name(free[hole])
            case ast.Constant(builtins.Ellipsis), _ if isinstance(parent, ast.Call) and ARGUMENTS in fillings:
                return [verbatim(argument) for argument in fillings[ARGUMENTS]]
            case ast.Constant(str(value)), _ if not isinstance(parent, INTERPOLATED):
                return ast.Name(_literal(value, document))
        return None

    lines = []
    for line in code_of(rebuilt(after, filled)).split("\n"):
        code = line.lstrip(" ")
        margin = site.indent + document.indent_step * ((len(line) - len(code)) // 4)
        lines.append((margin + code.removeprefix(_VERBATIM)).rstrip())
    return "\n".join(lines).removeprefix(site.indent)


def _literal(value: str, document: Document) -> str:
    quote = document.requoted("'")
    can_be_raw = value.isprintable() and quote not in value and not value.endswith("\\")
    return f"r{quote}{value}{quote}" if "\\" in value and can_be_raw else document.quoted(value)
