"""Adding an import to a module the way a person would."""

import ast
import copy

from metafix.source.definitions import parse
from metafix.source.files import split_lines

Import = ast.Import | ast.ImportFrom


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def with_import(text: str, statement: Import, alias: ast.alias) -> str:
    """`text` with one name of `statement` imported, in place of any other import of that name."""
    for node in _imports(text):
        for present in node.names:
            if _origin(node) == _origin(statement) and (present.name, present.asname) == (
                alias.name,
                alias.asname,
            ):
                return text
    for node in reversed(_imports(text)):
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
    for node in _imports(text):
        is_open = node.lineno == node.end_lineno and "*" not in (node.names[0].name, alias.name)
        if isinstance(node, ast.ImportFrom) and _origin(node) == _origin(statement) and is_open:
            return _replaced(text, node, _with_names(node, [*node.names, alias]))
    return _inserted(text, _with_names(statement, [alias]))


def _imports(text: str) -> list[Import]:
    return [node for node in parse(text).body if isinstance(node, Import)]


def _origin(node: Import) -> str | None:
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else None


def _with_names(node: Import, names: list[ast.alias]) -> Import:
    changed = copy.copy(node)
    changed.names = names
    return changed


def _replaced(text: str, node: Import, new: Import) -> str:
    lines = split_lines(text)
    last = node.end_lineno or node.lineno
    before = lines[node.lineno - 1].encode()[: node.col_offset].decode()
    after = lines[last - 1].encode()[node.end_col_offset :].decode()
    return "".join([*lines[: node.lineno - 1], before, ast.unparse(new), after, *lines[last:]])


def _order(node: Import) -> tuple[bool, bool, bool, str]:
    origin = _origin(node)
    return origin != "__future__", (origin or "").startswith("."), bool(origin), origin or node.names[0].name


def _inserted(text: str, new: Import) -> str:
    module, lines, line = parse(text), split_lines(text), ast.unparse(new) + "\n"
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
