"""Makes the uses of a module, or of a name in one, follow it to a new name or place.

Names are dotted paths from the project's root, such as `src.shop.money.parse`, or else as Python knows them.
"""

import ast
import copy
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from metafix.search.guesses.guess import Replacement, Texts, mentioning, replaced
from metafix.source.definitions import Function, Import, bound_name, parse
from metafix.source.document import Document
from metafix.source.imports import imports_of, with_import, without_import
from metafix.source.syntax import unparse


def dotted(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def from_root(name: str, importer: str, texts: Texts, *more: str) -> str:
    """What an absolute import in `importer` names. `more` are modules that no longer exist."""
    modules, top = [*map(dotted, texts), *more], name.partition(".")[0]
    for folder in _import_roots(importer, texts):
        if any(_is_within(module, folder + top) for module in modules):
            return folder + name
    return name


def importing(text: str, path: str, name: str, texts: Texts) -> str:
    """`text` with a name imported, in the file's own manner."""
    home, _, last = name.rpartition(".")
    is_relative = any(getattr(node, "level", 0) for node in imports_of(text))
    statement = f"from {_spelled(home, path, texts, is_relative)} import {last}" if home else f"import {last}"
    return with_statement(text, statement)


def with_statement(text: str, statement: str) -> str:
    [node] = parse(statement).body
    assert isinstance(node, Import)
    return with_import(text, node, node.names[0])


def moved(texts: Texts, old: str, new: str) -> Texts:
    result, passed_on = dict(texts), []
    old_name, new_name = old.rpartition(".")[2], new.rpartition(".")[2]
    for document in mentioning(texts, old_name):
        move = _Move(document, texts, old, new)
        result[document.path] = move.text()
        passed_on += [dotted(document.path)] * (move.is_imported and old_name != new_name)
    # A module that imported the name has it under the new one now, which its own importers must know.
    for module in passed_on:
        result |= moved(result, f"{module}.{old_name}", f"{module}.{new_name}")
    return result


class _Move:
    """In one file."""

    def __init__(self, document: Document, texts: Texts, old: str, new: str) -> None:
        self._document, self._texts, self._old, self._new = document, texts, old, new
        self._old_home, _, self._old_name = old.rpartition(".")
        self._new_home, _, self._new_name = new.rpartition(".")
        self._module = dotted(document.path)
        self._bound: dict[str, tuple[str, Import]] = {}  # what each imported name stands for
        self._needed: dict[str, None] = {}
        self._dropped: list[tuple[Import, ast.alias]] = []
        self.is_imported = False
        self._is_bare = self._module == self._old_home  # the file says the old name by itself

    def text(self) -> str:
        tree = self._document.tree
        changes = [each for node in ast.walk(tree) if isinstance(node, Import) for each in self._import(node)]
        text = replaced(self._document.text, [*changes, *self._uses(tree)])
        for statement, alias in self._dropped:
            text = without_import(text, statement, alias)
        for needed in self._needed:
            text = with_statement(text, needed)
        for statement in imports_of(text) if self._needed else ():
            for alias in statement.names:
                if _reads(tree, bound_name(alias)) and not _reads(parse(text), bound_name(alias)):
                    text = without_import(text, statement, alias)
        return text

    def _import(self, node: Import) -> Iterator[Replacement]:
        span = self._document.span
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name if alias.asname else bound_name(alias)
                self._bound[bound_name(alias)] = self._absolute(top), node
                if _is_within(full := self._absolute(alias.name), self._old):
                    new = self._spelled(self._new + full.removeprefix(self._old))
                    yield span(alias)[0], span(alias)[0] + len(alias.name), new
            return
        package = PurePosixPath(self._document.path).parts[: -node.level]
        source = (
            ".".join(filter(None, [*package, node.module])) if node.level else self._absolute(node.module)
        )
        if _is_within(source, self._old):
            found = re.compile(r"from\s*([\w.]+)").match(self._document.text, span(node)[0])
            assert found
            yield *found.span(1), self._spelled(self._new + source.removeprefix(self._old), node)
            return
        for alias in node.names:
            self._bound[bound_name(alias)] = f"{source}.{alias.name}".lstrip("."), node
            self._is_bare |= alias.name == "*" and source == self._old_home
            if source == self._old_home and alias.name == self._old_name:
                self._is_bare |= not alias.asname
                self.is_imported |= not alias.asname and node in self._document.tree.body
                yield from self._imported_name(node, alias)

    def _imported_name(self, node: ast.ImportFrom, alias: ast.alias) -> Iterator[Replacement]:
        entry = unparse(ast.alias(self._new_name, alias.asname))
        statement = self._statement(self._new_home, entry, node)
        if self._new_home == self._old_home:
            yield *self._document.span(alias), entry
        elif node in self._document.tree.body:
            self._dropped.append((node, alias))
            self._needed |= {statement: None} if self._new_home != self._module else {}
        else:
            rest = copy.copy(node)  # so that a lazy import stays lazy
            rest.names = [each for each in node.names if each is not alias]
            kept = f"{unparse(rest)}\n{self._document.indent(node)}" if rest.names else ""
            yield *self._document.span(node), kept + statement

    def _uses(self, node: ast.AST) -> Iterator[Replacement]:
        match node:
            case ast.Name(self._old_name, ast.Load()) if self._is_bare:
                if self._module == self._old_home != self._new_home:
                    like = next((n for n in imports_of(self._document.text) if getattr(n, "level", 0)), None)
                    self._needed[self._statement(self._new_home, self._new_name, like)] = None
                yield *self._document.span(node), self._new_name
            case ast.Name(self._old_name) if self._meaning(node) == self._old:  # by `import old`
                yield *self._document.span(node), self._spelled(self._new)
            case ast.Attribute(attr=self._old_name) if self._meaning(node) == self._old:
                yield self._attribute(node)
            case ast.Assign([ast.Name("__all__")], ast.List(names) | ast.Tuple(names)) if self._is_bare:
                for name in (each for each in names if getattr(each, "value", "") == self._old_name):
                    text = self._document.source(name)
                    yield *self._document.span(name), text.replace(self._old_name, self._new_name)
            case _:
                if not (isinstance(node, Function) and _binds(node, self._old_name) and self._is_bare):
                    yield from (each for child in ast.iter_child_nodes(node) for each in self._uses(child))

    def _attribute(self, node: ast.Attribute) -> Replacement:
        start, end = self._document.span(node)
        if self._old_home == self._new_home:
            return end - len(node.attr), end, self._new_name
        _, statement = self._bound[unparse(node).partition(".")[0]]
        if self._new_home in (self._module, "builtins"):
            return start, end, self._new_name
        if isinstance(statement, ast.Import):
            if not any(_is_within(self._absolute(alias.name), self._old) for alias in statement.names):
                self._needed[f"import {self._spelled(self._new_home or self._new)}"] = None
            return start, end, self._spelled(self._new)
        package, _, module = self._new_home.rpartition(".")
        self._needed[self._statement(package, module or self._new_name, statement)] = None
        return start, end, f"{module}.{self._new_name}".lstrip(".")

    def _meaning(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._meaning(node.value)}.{node.attr}"
        return self._bound.get(getattr(node, "id", ""), ("?",))[0]

    def _statement(self, home: str, entry: str, like: Import | None) -> str:
        return f"from {source} import {entry}" if (source := self._spelled(home, like)) else f"import {entry}"

    def _absolute(self, name: str | None) -> str:
        return from_root(name or "", self._document.path, self._texts, self._old)

    def _spelled(self, name: str, like: Import | None = None) -> str:
        return _spelled(name, self._document.path, self._texts, bool(getattr(like, "level", 0)))


def _spelled(name: str, importer: str, texts: Texts, is_relative: bool) -> str:
    """As `importer` would say it."""
    package, parts = PurePosixPath(importer).parts[:-1], tuple(name.split("."))
    for size in range(len(package), 0, -1) if is_relative else ():
        if parts[:size] == package[:size] and package[:size] != ("src",):
            return "." * (len(package) - size + 1) + ".".join(parts[size:])
    roots = [root for root in _import_roots(importer, texts) if f"{name}.".startswith(root)]
    is_rooted = re.search(rf"^\s*(from|import) {parts[0]}\b", texts.get(importer, ""), re.MULTILINE)
    return name if is_rooted else name[max(map(len, roots)) :]


def _import_roots(importer: str, texts: Texts) -> list[str]:
    """The folders that its absolute imports may start from, each with a dot at its end."""
    folders = [str(each) for each in PurePosixPath(importer).parents][:-1]
    inner = [dotted(folder) + "." for folder in folders if f"{folder}/__init__.py" not in texts]
    return ["", "src.", *inner]


def _is_within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")


def _reads(tree: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))


def _binds(function: ast.AST, name: str) -> bool:
    return any(
        getattr(node, "arg", "") == name
        if isinstance(node, ast.arg)
        else isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        for node in ast.walk(function)
    )
