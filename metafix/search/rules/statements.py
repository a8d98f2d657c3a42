"""Rules that drop, add or move whole statements."""

import ast
from collections.abc import Iterator
from textwrap import dedent, indent

from metafix.search.rule import Rewrite, Rewrites
from metafix.search.rules.values import NEUTRAL, fixed_answers
from metafix.search.scope import Kind
from metafix.search.site import Site
from metafix.source.definitions import is_docstring

_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_UPDATES: dict[Kind, dict[str, float]] = {
    "text": {"{0} = {0}.strip()": 0, "{0} = {0}.lower()": 0, "{0} = {0}.upper()": 1, "{0} = {0}[1:]": 2},
    "number": {"{0} += 1": 0, "{0} -= 1": 0.5, "{0} = abs({0})": 0.5, "{0} = -{0}": 2, "{0} //= 10": 2},
    "list": {
        "{0}.sort()": 0.5,
        "{0} = sorted({0})": 0.4,
        "{0}.reverse()": 1,
        "{0}.pop()": 1,
        "{0}.pop(0)": 2,
    },
    "set": {"{0}.clear()": 1},
    "bool": {"{0} = not {0}": 0.5},
}


def drop_statement(site: Site) -> Rewrites:
    node = site.node
    if not isinstance(node, ast.stmt) or not site.document.has_own_lines(node) or not site.block:
        return
    start, end = site.document.line_span(node)
    size = min(2.0, 0.3 * ((node.end_lineno or 0) - node.lineno))
    if len(site.block) > 1 or site.is_elif:
        yield Rewrite(start, end, "", size)
    elif site.block is getattr(site.parent, "orelse", None):
        yield Rewrite(site.document.line_span(site.parent.body[-1])[1], end, "", size)  # type: ignore[attr-defined]
    if site.previous and len(site.block) > 2 and not is_docstring(site.previous):
        yield Rewrite(site.document.line_span(site.previous)[0], end, "", size + 1.5)
    if isinstance(node, ast.If) and not site.is_elif:
        # One branch, taken always.
        for branch in (node.body, node.orelse):
            if branch and site.at(branch[0]).starts_line:
                lines = site.document.text[
                    site.document.line_span(branch[0])[0] : site.document.line_span(branch[-1])[1]
                ]
                yield Rewrite(start, end, indent(dedent(lines), site.indent), 0.7)
        if node.orelse and site.at(node.orelse[0]).is_elif:
            yield Rewrite(
                site.document.span(node)[0], site.document.span(node.orelse[0])[0] + len("el"), "", 0.7
            )


def keyword(site: Site) -> Rewrites:
    """One keyword for another, or a result that is computed and then thrown away."""
    start = site.document.span(site.node)[0]
    match site.node:
        case ast.Break() | ast.Continue():
            yield site.becomes("continue" if isinstance(site.node, ast.Break) else "break")
        case ast.Return() if site.loop:
            yield from (site.becomes(new, 1.5) for new in ("continue", "break"))
        case ast.Pass() if site.loop:
            yield from (site.becomes(new, 0.5) for new in ("continue", "break"))
        case ast.While():
            yield Rewrite(start, start + len("while"), "if", 1.5)
        case ast.If() if site.is_elif:
            yield Rewrite(start, start + len("elif"), "if", 1)
        case ast.If(orelse=otherwise):
            if isinstance(site.previous, ast.If):
                yield Rewrite(start, start + len("if"), "elif", 1)
            if not otherwise and not isinstance(site.node.body[-1], _JUMPS):
                yield Rewrite(start, start + len("if"), "while", 1.5)
        case ast.Expr(value):
            yield Rewrite(start, start, "return ", 1.5)
            names = (part.id for part in ast.walk(value) if isinstance(part, ast.Name))
            yield from (Rewrite(start, start, f"{name} = ", 1.5) for name in names if name in site.variables)
            if isinstance(value, ast.Call) and site.source(value.func).endswith("Error"):
                yield Rewrite(start, start, "raise ")


def move_statement(site: Site) -> Rewrites:
    node, previous, document = site.node, site.previous, site.document
    if not isinstance(node, ast.stmt) or not site.starts_line:
        return
    start, end = document.line_span(node)
    lines = document.line_source(node)
    for distance, earlier in enumerate(reversed(site.block[: site.block.index(node)][-3:])):
        if not is_docstring(earlier):
            first, last = document.line_span(earlier)
            yield Rewrite(first, end, lines + document.text[first:start], 0.5 + distance)
            if distance:
                yield Rewrite(
                    first, end, document.text[last:start] + lines + document.text[first:last], 0.5 + distance
                )
    if previous and (inner := getattr(previous, "orelse", None) or getattr(previous, "body", None)):
        yield Rewrite(start, end, indent(dedent(lines), document.indent(inner[-1])), 0.5)
    parent = site.parent
    if isinstance(parent, ast.If | ast.For | ast.While) and len(site.block) > 1:
        outside = indent(dedent(lines), document.indent(parent))
        first, last = document.line_span(parent)
        if site.block[-1] is node:
            yield Rewrite(start, last, document.text[end:last] + outside)
        if parent.body[0] is node:
            yield Rewrite(first, end, outside + document.text[first:start], 0.5)
    if isinstance(node, ast.For | ast.While) and isinstance(previous, ast.Assign):
        # Something that should start afresh on each turn.
        first, last = document.line_span(previous)
        body = document.line_span(node.body[0])[0]
        inside = indent(dedent(document.line_source(previous)), document.indent(node.body[0]))
        yield Rewrite(first, body, document.text[last:body] + inside, 1)


def add_statement(site: Site) -> Rewrites:
    """A missing step, before the statement or, at the end of a block, after it."""
    node = site.node
    if not isinstance(node, ast.stmt) or not site.starts_line:
        return
    steps = list(_steps(site))
    # The end of a block is where a step is most often forgotten, and a function's start for a clean-up.
    is_first = site.parent is site.scope.node and (not site.previous or is_docstring(site.previous))
    for step, cost in steps:
        yield site.preceded_by(step, cost=cost + (0 if is_first else 0.7))
    if site.block[-1] is node and not isinstance(node, _JUMPS):
        if site.loop and isinstance(site.parent, ast.If):
            steps += [("break", -2), ("continue", -1.5)]
        bound = {
            part.id for part in ast.walk(node) if isinstance(part, ast.Name)
        } & site.scope.bindings.keys()
        steps += [(f"return {name}", 0 if site.parent is site.scope.node else 1.5) for name in sorted(bound)]
        steps += [(text, 1) for text in site.scope.exits[:3]]
        if site.parent is site.scope.node:
            steps += [(f"return {answer}", -1) for answer in fixed_answers(site)]
        yield from (site.followed_by(step, cost=cost) for step, cost in steps)
        if isinstance(node, ast.If) and not node.orelse:
            step_in = site.document.indent_step
            yield from (site.followed_by("else:", step_in + step, cost=cost + 1) for step, cost in steps)


def _steps(site: Site) -> Iterator[tuple[str, float]]:
    variables = dict(list(site.variables.items())[:8])
    for name, kind in variables.items():
        for step, cost in _UPDATES.get(kind, {}).items():
            yield step.format(name), cost
        for value in NEUTRAL.get(kind, ())[:2] if site.loop else ():
            yield f"{name} = {site.document.quoted(value)}", 0.5
        for other, other_kind in variables.items():
            if other == name:
                continue
            if kind == other_kind or kind is None:
                yield f"{name} = {other}", 1
                if kind in ("number", "text", "list"):
                    yield f"{name} += {other}", 1.5
                if kind == "number" and name < other:
                    yield f"{name}, {other} = {other}, {name}", 2.5
            if kind in ("list", None):
                yield f"{name}.append({other})", 1
            if kind == "set":
                yield f"{name}.add({other})", 0.5
    for node in site.scope.nodes[:600]:
        is_step = isinstance(node, ast.Assign | ast.AugAssign | ast.Expr) and node is not site.node
        if is_step and len(known := site.source(node)) <= 60 and "\n" not in known:
            yield known, 1
