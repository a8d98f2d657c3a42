"""Adding and removing a module's imports the way a person would."""

import ast
import copy
import re

from metafix.source.definitions import outline
from metafix.source.files import split_lines

Import = ast.Import | ast.ImportFrom


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def with_import(text: str, statement: Import, alias: ast.alias) -> str:
    """`text` with one name of `statement` imported, in place of any other import of that name."""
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
            text = _replaced(text, node, _with_names(node, kept))
    for node in imports_of(text):
        is_open = node.lineno == node.end_lineno and "*" not in (node.names[0].name, alias.name)
        if isinstance(node, ast.ImportFrom) and origin(node) == origin(statement) and is_open:
            return _replaced(text, node, _with_names(node, [*node.names, alias]))
    return _inserted(text, _with_names(statement, [alias]))


def without_import(text: str, statement: Import, alias: ast.alias) -> str:
    """`text` less one name of `statement`. The other names keep their layout and their comments."""
    for node in imports_of(text):
        for present in node.names:
            if origin(node) == origin(statement) and ast.dump(present) == ast.dump(alias):
                return _cut(text, node, ";") if len(node.names) == 1 else _cut(text, present, ",")
    return text


def imports_of(text: str) -> list[Import]:
    return [node for node in outline(text).body if isinstance(node, Import)]


def origin(node: Import) -> str | None:
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else None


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
    return ast.unparse(new).join(_around(text, node))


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


def _order(node: Import) -> tuple[bool, bool, bool, str]:
    home = origin(node) or ""
    return home != "__future__", home.startswith("."), bool(home), home or node.names[0].name


def _inserted(text: str, new: Import) -> str:
    module, lines, line = outline(text), split_lines(text), ast.unparse(new) + "\n"
    body = module.body[1:] if ast.get_docstring(module) is not None else module.body
    leading: list[Import] = []
    for node in body:
        if not isinstance(node, Import):
            break
        leading.append(node)
    if later := [node for node in leading if _order(node) > _order(new)]:
        at = later[0].lineno - 1
    elif leading:
        at = leading[-1].end_lineno or 0
    elif len(body) < len(module.body):
        at, line = module.body[0].end_lineno or 0, "\n" + line
    else:
        # Below a shebang, an encoding line or a licence.
        at = next((i for i, old in enumerate(lines) if not old.startswith("#")), len(lines))
        line += "\n\n" if lines[at:] and lines[at].strip() else ""
    return "".join([*lines[:at], line, *lines[at:]])
