"""A pattern as a rule of the search. It only suggests text, which the search runs in its sandbox."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice, permutations
from math import log2

from metafix.learn.rules import trees
from metafix.learn.rules.matching import Bindings, match
from metafix.learn.rules.pattern import Pattern, hole_name, holes
from metafix.learn.rules.template import Template, string_literal
from metafix.search import Rewrite, Rule, Site
from metafix.source.definitions import Function, is_docstring, parse
from metafix.source.document import Document

MOST_FILLINGS = 12
ANYWHERE_COST = 1.0  # a rule that recognises the fault is likelier than one that merely fits
_TEXT_METHODS = frozenset(dir(str)) - {*dir(list), *dir(int)}


def as_rule(pattern: Pattern, cost: float) -> Rule:
    rewriter = Rewriter(pattern)
    if pattern.in_string:
        return Rule(pattern.name, cost, rewriter.in_string, (ast.Constant, ast.JoinedStr))
    first = pattern.sides[0][0]
    cost += ANYWHERE_COST * pattern.fits_anywhere
    if isinstance(first, ast.stmt):
        return Rule(pattern.name, cost, rewriter.statements, ast.stmt if hole_name(first) else type(first))
    if hole_name(first):
        return Rule(pattern.name, cost, rewriter.any_value, ast.expr)
    return Rule(pattern.name, cost, rewriter.expression, type(first))


class Rewriter:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern

    def in_string(self, site: Site) -> Iterator[Rewrite]:
        old, new, node = self._pattern.before, self._pattern.after, site.node
        text = node.value if isinstance(node, ast.Constant) else site.source()
        for found in re.finditer(re.escape(old), text) if isinstance(text, str) else ():
            one = found.string[: found.start()] + new + found.string[found.end() :]
            for edited, cost in ((found.string.replace(old, new), 0.0), (one, 0.5)):
                is_plain = isinstance(node, ast.Constant)
                yield site.becomes(string_literal(edited, site.document) if is_plain else edited, cost)

    def expression(self, site: Site) -> Iterator[Rewrite]:
        for bindings, cost in self._matches(site, [site.node]):
            yield site.becomes(self._template.fill(site, bindings), cost, self._pattern.imports)

    def any_value(self, site: Site) -> Iterator[Rewrite]:
        """A variable that is read again later is better mended once, before the statement."""
        node = site.node
        doubt = site.mismatch("text") if self._takes_text else 0.0
        if not site.is_value or isinstance(node, ast.Constant) or _is_library(site) or doubt is None:
            return
        for bindings, cost in self._matches(site, [node]):
            text, statement = self._template.fill(site, bindings), site.at(site.statement)
            yield site.becomes(text, cost + doubt, self._pattern.imports)
            if isinstance(node, ast.Name) and _is_read_again(site, node) and statement.starts_line:
                rewrite = statement.preceded_by(f"{node.id} = {text}", cost=cost + doubt - 0.25)
                yield rewrite._replace(imports=self._pattern.imports)

    def statements(self, site: Site) -> Iterator[Rewrite]:
        before, document, first = self._pattern.sides[0], site.document, site.statement
        block = site.block or [first]
        run = block[block.index(first) :][: len(before)]
        if site.is_elif or not all(_is_movable(statement, document) for statement in run):
            return
        start, end = document.span(first)[0], document.span(run[-1])[1]
        if hole_name(before[-1]):  # a statement takes its comment along
            end = start + len(document.text[start : document.line_span(run[-1])[1]].removesuffix("\n"))
        for bindings, cost in self._matches(site, [*run]):
            text = self._template.fill(site, bindings, site.indent)
            if text.count("#") >= document.text.count("#", start, end):
                yield Rewrite(start, end, text, cost, self._pattern.imports)

    def _matches(self, site: Site, nodes: list[ast.AST]) -> Iterator[tuple[Bindings, float]]:
        bindings = match(self._pattern.sides[0], nodes)
        if bindings is None or not self._names_agree(site):
            return
        free = self._pattern.free_holes
        fillings = permutations(_at_hand(site, nodes)[: 8 // len(free) + 1] if free else (), len(free))
        for place, filling in enumerate(islice(fillings, MOST_FILLINGS), 1):
            yield bindings | {name: [node] for name, node in zip(free, filling, strict=True)}, log2(place) / 2

    def _names_agree(self, site: Site) -> bool:
        """Each name must mean here what it meant where the rule came from, and disturb no other."""
        variables, imported = site.scope.bindings.keys(), _imports(site.document)
        defined = _defined(site.document)
        for name, line in self._imports.items():
            if name in defined or name in variables or imported.get(name, line) != line:
                return False
        return variables.isdisjoint(self._assigned | self._needed) and all(
            name in trees.BUILT_IN_NAMES or name in defined or name in imported for name in self._needed
        )

    @cached_property
    def _template(self) -> Template:
        return Template(self._pattern.sides[1])

    @cached_property
    def _imports(self) -> dict[str, str]:
        return trees.imports_by_name(*parse.__wrapped__("\n".join(self._pattern.imports)).body)

    @cached_property
    def _needed(self) -> set[str]:
        before, after = self._pattern.sides
        provided = {"self", "cls", *holes(*after), *self._imports, *trees.bound_names(*after)}
        return trees.names(*after) - trees.names(*before) - provided

    @cached_property
    def _assigned(self) -> set[str]:
        """Variables of the rule's own, but for those of comprehensions and lambdas, which stay inside."""
        before, after = self._pattern.sides
        inner = (node for node in trees.walk(*after) if isinstance(node, ast.comprehension | ast.Lambda))
        return trees.bound_names(*after) - trees.bound_names(*inner, *before) - {"_", *holes(*after)}

    @cached_property
    def _takes_text(self) -> bool:
        [subject], after = self._pattern.sides
        return any(
            node.attr in _TEXT_METHODS and hole_name(node.value) == hole_name(subject)
            for node in trees.walk(*after)
            if isinstance(node, ast.Attribute)
        )


def _at_hand(site: Site, matched: list[ast.AST]) -> list[ast.AST]:
    """For a free hole: the variables of the matched code, then its other values, then those in scope."""
    heads = [getattr(node, "test", None) or getattr(node, "iter", node) for node in matched]
    parts = [part for part in trees.walk(*heads) if part not in matched and site.at(part).is_value]
    is_loose = not isinstance(site.scope.node, Function)  # a script's variables are the module's
    variables = [n for n in parts if isinstance(n, ast.Name) and (is_loose or n.id in site.variables)]
    values = [node for node in parts if isinstance(node, ast.Attribute | ast.Subscript)]
    found: list[ast.AST] = [*variables, *values, *map(ast.Name, site.variables)]
    return list({trees.shape(node): node for node in found}.values())


def _is_library(site: Site) -> bool:
    name = getattr(site.node, "id", None)
    return (
        name in trees.BUILT_IN_NAMES or name in _imports(site.document)
    ) and name not in site.scope.bindings


def _is_read_again(site: Site, variable: ast.Name) -> bool:
    reads = [
        node
        for node in site.scope.nodes
        if isinstance(node, ast.Name) and node.id == variable.id and isinstance(node.ctx, ast.Load)
    ]
    is_bound = site.scope.bindings.get(variable.id, variable.lineno) < site.statement.lineno
    return is_bound and len(reads) > 1 and reads[0] is variable


def _is_movable(statement: ast.stmt, document: Document) -> bool:
    is_code = not isinstance(statement, Function | ast.ClassDef) and not is_docstring(statement)
    return is_code and document.has_own_lines(statement)


@lru_cache(maxsize=16)
def _imports(document: Document) -> dict[str, str]:
    return trees.imports_by_name(*document.tree.body)


@lru_cache(maxsize=16)
def _defined(document: Document) -> set[str]:
    return trees.module_names(document.tree)
