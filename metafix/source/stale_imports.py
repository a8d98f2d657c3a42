"""The imports that a patch leaves behind. One that names what no longer exists would fail the module."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from metafix.source.definitions import Import, bound_name, origin, outline
from metafix.source.imports import imports_of, module_path, module_stem, without_import
from metafix.source.recovery import Broken

Imported = tuple[Import, ast.alias]
_MISSPELT = 0.65
# Such as `"Reader"` in `__all__`, or `"list[Reader]"` as an annotation; not prose.
_EXPRESSION = re.compile(r"(?!.*\w \w)[][\w.,| ]+")


def without_stale(
    path: str, before: str, texts: Mapping[str, str], given: Sequence[Imported], has_seen_imports: bool
) -> str:
    """The file's text in `texts`, less what the patch stopped using or replaced by an import in `given`."""
    text = texts[path]
    read, was_read = _variables(text), _variables(before)
    had = {_key(*each) for each in _each(before)}
    added = [each for each in given if _key(*each) not in had]
    for statement, alias in list(_each(text)):
        key, name = _key(statement, alias), bound_name(alias)
        if key not in had or key[0] == "__future__":
            continue
        exists = _exists(path, statement, alias, texts)
        may_fail = not exists and has_seen_imports
        is_respelt = may_fail and any(_is_respelling(key, _key(*each)) for each in added)
        if name in read:
            # `import os.pth` binds a name that `import os.path` binds too.
            is_stale = is_respelt and not key[0] and "." in alias.name and text.count(alias.name) == 1
        else:
            is_swapped = any(key[0] and key[0] == origin(each) for each, _ in added)
            is_repeated = any(key == _key(*each) for each in given)
            is_let_go = name in was_read or (is_swapped and has_seen_imports and not is_repeated)
            is_stale = (
                (is_respelt and not is_repeated)
                or (exists is False and (is_let_go or bool(added)))
                or (is_let_go and not _is_exported(path, alias, texts))
            )
        if is_stale:
            text = without_import(text, statement, alias)
    return text


def _each(text: str) -> Iterator[Imported]:
    return ((statement, alias) for statement in imports_of(text) for alias in statement.names)


def _key(statement: Import, alias: ast.alias) -> tuple[str, str, str]:
    return origin(statement) or "", alias.name, alias.asname or ""


def _is_respelling(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    pairs = zip(old, new, strict=True)
    return all(a.lower() == b.lower() or SequenceMatcher(None, a, b).ratio() >= _MISSPELT for a, b in pairs)


def _variables(text: str) -> set[str]:
    names = set()
    for node in ast.walk(outline(text)):
        if isinstance(node, ast.Name):
            names.add(node.id)
        text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
        if ">>>" in text or _EXPRESSION.fullmatch(text[:100]):
            names.update(re.findall(r"(?<![\w.])\w+", text))
    return names


def _is_exported(path: str, alias: ast.alias, texts: Mapping[str, str]) -> bool:
    module, name = PurePosixPath(path).stem, bound_name(alias)
    if module == "__init__" or name == "*" or alias.asname == alias.name:
        return True
    users = (text for other, text in texts.items() if other != path and module in text and name in text)
    return any(
        re.search(rf"\b{re.escape(module)}\.{name}\b", text)
        or any(
            (origin(statement) or "").rpartition(".")[2] == module and each.name in (name, "*")
            for statement, each in _each(text)
        )
        for text in users
    )


def _exists(path: str, statement: Import, alias: ast.alias, texts: Mapping[str, str]) -> bool | None:
    """Whether what is imported is there. None unless it comes from one of `texts`."""
    if isinstance(statement, ast.Import):
        return bool(module_path(alias.name.replace(".", "/"), texts)) or None
    stem = module_stem(path, statement)
    if not (home := module_path(stem, texts)):
        return None
    if alias.name == "*" or module_path(f"{stem}/{alias.name}", texts):
        return True
    bound: set[object] = set()
    for node in ast.walk(outline(texts[home])):
        if isinstance(node, ast.alias):
            bound.add(bound_name(node))
        elif isinstance(node, ast.Name):
            bound.add(node.id if isinstance(node.ctx, ast.Store) or node.id == "globals" else None)
        else:
            bound.add("*" if isinstance(node, Broken) else getattr(node, "name", None))
    if alias.name in bound and home != path:
        return True
    # A package may have submodules that are not editable.
    return None if bound & {"*", "__getattr__", "globals"} or home.endswith("__init__.py") else False
