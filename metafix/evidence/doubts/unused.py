"""What the code still has and, with the patch, no longer uses."""

import ast
import builtins
import re
from collections.abc import Iterator

from metafix.evidence.doubts.change import Change, Side
from metafix.evidence.doubts.study import Study
from metafix.source.definitions import Function

Uses = set[tuple[str, str]]  # a function, and a name in it


def unused(study: Study, change: Change) -> Iterator[str]:
    (was_set, was_read), (is_set, is_read) = (_uses(change, side) for side in (change.old, change.new))
    lost = sorted(was_set & was_read & is_set - is_read)[:1]
    lost += _bypassed(study, change, was_read - is_read, is_read - was_read - is_set)
    yield from (f"With it, `{function}` no longer makes any use of `{name}`." for function, name in lost)
    yield from (f"With it, nothing makes any use of `self.{name}`." for name in _idle_fields(study, change))
    for function, name in sorted(was_set - is_set):
        elsewhere = re.findall(rf"\.{name[5:]}\b( *(?:=(?!=)|:))?", change.new.text)
        if name.startswith("self.") and elsewhere and not any(elsewhere) and not study.origin.is_trusted:
            yield f"With it, `{function}` no longer sets `{name}`, which is still read."


def _bypassed(study: Study, change: Change, lost: Uses, gained: Uses) -> Iterator[tuple[str, str]]:
    """Helpers. A model may put another means in the place of one; the search may not orphan one."""
    helpers = {node.name for node in change.new.tree.body if isinstance(node, Function)}
    remaining = {found.name for found in change.touched(change.new)}
    is_replaced = any(not hasattr(builtins, name) for _, name in gained)
    for function, name in sorted(lost):
        is_orphan = name.startswith("_") and len(re.findall(rf"\b{name}\b", change.new.text)) == 1
        is_suspect = not is_replaced if study.origin.is_trusted else is_orphan
        if is_suspect and function in remaining and name in helpers - {function}:
            yield function, name


def _idle_fields(study: Study, change: Change) -> Iterator[str]:
    workspace = study.judge.workspace
    names = {
        node.attr
        for node in change.removed
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    for name in sorted(names):
        texts = (workspace.text(path, study.patch.changes) for path in workspace.files)
        uses = [use for text in texts for use in re.findall(rf"(self)?\.{name}\b( *=(?!=))?", text)]
        if uses and all(map(all, uses)):
            yield name


def _uses(change: Change, side: Side) -> tuple[Uses, Uses]:
    """The names that each changed function sets, and those that it reads."""
    given, read = set(), set()
    for found in change.touched(side):
        for node in ast.walk(found.node) if isinstance(found.node, Function) else ():
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name) if name not in ("self", "cls", "_"):
                    given.add((found.name, name))
                case ast.Name(name):
                    read.add((found.name, name))
                case ast.Global(names) | ast.Nonlocal(names):
                    read.update((found.name, name) for name in names)
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    given.add((found.name, f"self.{name}"))
    return given, read
