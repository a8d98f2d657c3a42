"""Adding and removing a module's imports the way a person would."""

import ast
import copy
import re
from collections.abc import Collection, Mapping

from metafix.source.definitions import Import, bound_name, origin, outline
from metafix.source.import_order import inserted, name_position, opening_imports
from metafix.source.syntax import split_lines, unparse


def with_import(text: str, statement: Import, alias: ast.alias, own: Collection[str] = ()) -> str:
    """`text` with one name of `statement` imported, in place of any other import of that name.

    `own` names the project's top-level packages and modules.
    """
    for node in imports_of(text):
        for present in node.names:
            if origin(node) == origin(statement) and (present.name, present.asname) == (
                alias.name,
                alias.asname,
            ):
                return text
    for node in reversed(imports_of(text)):
        # `import os.path` and `import os` bind one name, but to the same thing.
        if isinstance(node, ast.Import) and isinstance(statement, ast.Import) and not alias.asname:
            continue
        kept = [
            present for present in node.names if bound_name(present) != bound_name(alias) or alias.name == "*"
        ]
        if not kept:
            return _replaced(text, node, _with_names(statement, [alias]))
        if len(kept) < len(node.names):
            text = without_import(text, node, next(each for each in node.names if each not in kept))
    homes = [node for node in imports_of(text) if origin(node) and node.names[0].name != "*"]
    is_one_a_line = len(set(map(origin, homes))) < len(homes) and all(len(n.names) == 1 for n in homes)
    for node in homes:
        if origin(node) == origin(statement) and alias.name != "*" and not is_one_a_line:
            return _joined(text, node, alias)
    return inserted(text, _with_names(statement, [alias]), own)


def with_new_in_order(before: str, text: str, own: Collection[str]) -> str:
    """`text` with the imports that it has gained moved to where `before` would have them."""
    had = {origin(node) or node.names[0].name for node in imports_of(before)}
    opening, lines = opening_imports(text), split_lines(text)
    new = [
        node
        for node in opening
        if (origin(node) or node.names[0].name) not in had
        and lines[node.lineno - 1] == unparse(node) + "\n"
        # A comment may say why it stands there, and the order of stars decides what a name means.
        and not (node.lineno > 1 and lines[node.lineno - 2].startswith("#"))
        and node.names[0].name != "*"
    ]
    if len(new) == len(opening):
        return text
    for node in reversed(new):
        above, below = _around(text, node)
        # The gap above the first import is that of them all.
        text = above + below.lstrip("\n") if node is opening[0] else _cut(text, node, ";")
    for node in new:
        text = inserted(text, node, own)
    return text


def without_import(text: str, statement: Import, alias: ast.alias) -> str:
    """`text` less one name of `statement`. The other names keep their layout and their comments."""
    for node in imports_of(text):
        for present in node.names:
            if origin(node) == origin(statement) and ast.dump(present) == ast.dump(alias):
                return _cut(text, node, ";") if len(node.names) == 1 else _cut(text, present, ",")
    return text


def imports_of(text: str) -> list[Import]:
    return [node for node in outline(text).body if isinstance(node, Import)]


def module_path(stem: str, texts: Mapping[str, str]) -> str | None:
    """The file of a module such as `shop/cart`. One inside a package cannot be had by its last name alone."""
    for path in texts:
        for ending in (f"/{stem}.py", f"/{stem}/__init__.py"):
            folder = f"/{path}".removesuffix(ending)
            if folder != f"/{path}" and f"{folder}/__init__.py"[1:] not in texts:
                return path
    return None


def module_stem(path: str, statement: ast.ImportFrom) -> str:
    """What `statement`, in the file `path`, imports from."""
    folders = path.split("/")[: -statement.level] if statement.level else []
    return "/".join([*folders, *filter(None, (statement.module or "").split("."))])


def _joined(text: str, node: Import, alias: ast.alias) -> str:
    """With one more name, in the statement's own layout."""
    at, name = name_position(node.names, alias), unparse(alias)
    is_last = at == len(node.names)
    before, after = _around(text, node.names[at - is_last])
    start, own = before.rpartition("\n")[2], text[len(before) : len(text) - len(after)]
    rest = re.match(r" *(,?)( *(#.*)?\n)", after)
    if start.strip() or not rest or before.removesuffix(start).endswith("\\\n"):
        return before + (f"{own}, {name}" if is_last else f"{name}, {own}") + after
    if is_last:
        return f"{before}{own},{rest[2]}{start}{name}{rest[1]}\n{after[rest.end() :]}"
    return f"{before}{name},\n{start}{own}{after}"


def _with_names(node: Import, names: list[ast.alias]) -> Import:
    changed = copy.copy(node)
    changed.names = names
    return changed


def _around(text: str, node: Import | ast.alias) -> tuple[str, str]:
    lines = split_lines(text)
    last = node.end_lineno or node.lineno
    before = lines[node.lineno - 1].encode()[: node.col_offset].decode()
    after = lines[last - 1].encode()[node.end_col_offset :].decode()
    return "".join([*lines[: node.lineno - 1], before]), "".join([after, *lines[last:]])


def _replaced(text: str, node: Import, new: Import) -> str:
    return unparse(new).join(_around(text, node))


def _cut(text: str, node: Import | ast.alias, separator: str) -> str:
    before, after = _around(text, node)
    above, _, start = before.rpartition("\n")
    alone = re.match(rf" *{separator}? *(#.*)?(\n|$)", after)
    if alone and not start.strip() and not above.endswith("\\"):
        before, after = before.removesuffix(start), after[alone.end() :]
        # The blank lines below an import that stood alone go with it, unless they are the wider gap.
        gap = max(len(before) - len(before.rstrip("\n")) - 1, len(after) - len(after.lstrip("\n")))
        return (before.rstrip("\n") + "\n" * (gap + 1) if before.strip() else "") + after.lstrip("\n")
    if following := re.match(rf"[ \\\n]*{separator}[ \\\n]*", after):
        return before + after[following.end() :]
    return before.rstrip(" \\\n").removesuffix(separator) + after
