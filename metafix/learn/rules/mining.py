"""The rules that an accepted patch teaches."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from metafix.learn.rules import plain, trees
from metafix.learn.rules.edits import Edit, in_block
from metafix.learn.rules.generalising import Setting, generalised
from metafix.learn.rules.pattern import Pattern
from metafix.source.definitions import Function, is_python, parse, statements
from metafix.source.files import SourceFile

MOST_RULES = 4  # a patch with more ideas than this is a rewrite, and its pieces mean nothing alone
MOST_NEW_NODES = 150
Body = Function | ast.Module


def mine(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> list[Pattern]:
    found: list[Pattern] = []
    for path in after:
        old, new = (SourceFile(Path(path), side[path]).text for side in (before, after))
        if is_python(old) and is_python(new):
            found += _from_file(parse(old), parse(new))
    distinct = list(dict.fromkeys(found))
    return distinct if len(distinct) <= MOST_RULES else []


def _from_file(old: ast.Module, new: ast.Module) -> Iterator[Pattern]:
    imports, defined = trees.imports_by_name(*ast.walk(new)), trees.module_names(old)
    old = plain.stripped(old)
    new = plain.with_helpers_inlined(plain.stripped(new), old)
    for ours, theirs, variables in _bodies(old, new):
        if trees.shape(ours.body) != trees.shape(theirs.body):
            plain.inline_variables(theirs, variables)
            for edit in in_block(ours.body, theirs.body, variables):
                yield from _patterns(edit, Setting(variables, imports, defined))


def _bodies(old: ast.Module, new: ast.Module) -> Iterator[tuple[Body, Body, set[str]]]:
    """Each function before and after, and the statements outside any, with their variables."""
    originals = {found.name: found.node for found in statements(old.body)}
    for found in statements(new.body):
        if isinstance(found.node, Function) and isinstance(original := originals.get(found.name), Function):
            yield original, found.node, trees.bound_names(original.args, *original.body)
    ours, theirs = (ast.Module(list(_loose(module.body)), []) for module in (old, new))
    yield ours, theirs, {name for name in trees.bound_names(ours) if not name.isupper()}


def _loose(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            yield from _loose(statement.body)
        elif not isinstance(statement, Function):
            yield statement


def _patterns(edit: Edit, setting: Setting) -> Iterator[Pattern]:
    if sum(1 for _ in trees.walk(*edit.new)) > MOST_NEW_NODES + sum(1 for _ in trees.walk(*edit.old)):
        return
    # The same change made twice side by side is also worth making once.
    parts = {generalised(part, setting) for part in edit.parts}
    yield from filter(None, [generalised(edit, setting), *(parts if len(parts) == 1 else ())])
