"""Makes the uses of a name follow it to a new spelling or a new place, in every file.

Modules and their names are dotted paths from the project's root, such as `src.shop.money.parse`, or else
as Python knows them.
"""

import ast
import copy
import datetime
import io
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from metafix.search.queue import Texts
from metafix.source.definitions import Function, Import, bound_name, is_python, parse
from metafix.source.document import Document, splice
from metafix.source.imports import imports_of, with_imports, without_import
from metafix.source.index import bindings
from metafix.source.syntax import unparse

_COMMON_TYPES = (str, list, dict, set, float, io.StringIO, datetime.datetime, Path, re.Pattern, re.Match)

Splices = Iterator[tuple[int, int, str]]
Where = Callable[[Document, ast.expr], bool]


def mentioning(texts: Texts, word: str) -> list[Document]:
    return [Document(path, text) for path, text in texts.items() if word in text and is_python(text)]


def everywhere(texts: Texts, word: str, change: Callable[[Document, ast.AST], Splices]) -> Texts:
    """Return the texts after offering `change` each node of the files that hold `word`."""
    changed = dict(texts)
    for document in mentioning(texts, word):
        splices = (each for node in ast.walk(document.tree) for each in change(document, node))
        changed[document.path] = splice(document.text, splices)
    return changed


def renamed(texts: Texts, kind: str, old: str, new: str, where: Where | None = None) -> Texts:
    """Rename an attribute, a variable, a keyword or a key. For a keyword, `where` is asked about its call."""

    def change(document: Document, node: ast.AST) -> Splices:
        if not isinstance(node, ast.expr) or (where and not where(document, node)):
            return
        start, end = document.span(node)
        match kind, node:
            case "attribute", ast.Attribute(owner, name) if name == old:
                modules = (each.names for each in imports_of(document.text) if isinstance(each, ast.Import))
                if unparse(owner) not in {bound_name(alias) for names in modules for alias in names}:
                    yield end - len(old), end, new
            case "variable", ast.Name(name, ast.Load()) if name == old:
                yield start, end, new
            case "keyword", ast.Call(keywords=keywords):
                starts = (document.span(keyword)[0] for keyword in keywords if keyword.arg == old)
                yield from ((at, at + len(old), new) for at in starts)
            case "key", ast.Constant(value) if value == old == document.text[start + 1 : end - 1]:
                is_plain = new.isprintable() and not set(new) & set("\\'\"")
                yield (start + 1, end - 1, new) if is_plain else (start, end, repr(new))

    return everywhere(texts, old, change)


def is_ambiguous(texts: Texts, attribute: str, definitions: int = 0) -> bool:
    """Return whether, beyond so many definitions, other objects have an attribute of this name."""
    members = [d.short_name for each in mentioning(texts, attribute) for d in each.definitions if d.owner]
    return members.count(attribute) > definitions or any(hasattr(kind, attribute) for kind in _COMMON_TYPES)


def dotted(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def is_within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")


def moved(texts: Texts, old: str, new: str) -> Texts:
    """Make the uses of a module, or of a name in one, follow it."""
    result, importers = dict(texts), []
    old_name, new_name = old.rpartition(".")[2], new.rpartition(".")[2]
    for document in mentioning(texts, old_name):
        move = _Move(document, Importer(document.path, texts, gone=[old]), old, new)
        result[document.path] = move.text()
        if move.is_passed_on and old_name != new_name:
            importers.append(dotted(document.path))
    # A module that imported the name has it under the new one now, which its own importers must know.
    for module in importers:
        result |= moved(result, f"{module}.{old_name}", f"{module}.{new_name}")
    return result


class Importer:
    """Translates between names from the root and the way in which one file's imports spell them.

    Unlike the project index, it knows modules that are `gone`, and it can write an import.
    """

    def __init__(self, path: str, texts: Texts, gone: Iterable[str] = ()) -> None:
        self._text, self._package = texts[path], PurePosixPath(path).parts[:-1]
        self._modules = [*map(dotted, texts), *gone]
        # The folders that its absolute imports may start from.
        folders = map(str, PurePosixPath(path).parents[:-1])
        self._roots = ["", "src.", *(f"{dotted(f)}." for f in folders if f"{f}/__init__.py" not in texts)]

    def absolute(self, name: str, level: int = 0) -> str:
        if level:
            return ".".join(filter(None, [*self._package[: len(self._package) + 1 - level], name]))
        top = name.partition(".")[0]
        roots = (root for root in self._roots if any(is_within(each, root + top) for each in self._modules))
        return next(roots, "") + name

    def spelled(self, name: str, is_relative: bool = False) -> str:
        package, parts = self._package, tuple(name.split("."))
        if is_relative:
            for size in range(len(package), 0, -1):
                if parts[:size] == package[:size] != ("src",):
                    return "." * (len(package) - size + 1) + ".".join(parts[size:])
        if re.search(rf"(?m)^\s*(from|import) {parts[0]}\b", self._text):
            return name
        return name[max(len(root) for root in self._roots if f"{name}.".startswith(root)) :]

    def statement(self, name: str, like: Import | None = None, alias: str | None = None) -> str:
        """Return an import of `name` that is relative if `like` is, or else if any of the file's is."""
        home, _, last = name.rpartition(".")
        is_relative = any(getattr(node, "level", 0) for node in ([like] if like else imports_of(self._text)))
        source, entry = self.spelled(home, is_relative), unparse(ast.alias(last, alias))
        return f"from {source} import {entry}" if source else f"import {entry}"


class _Move:
    """The changes that one file needs when a name moves."""

    def __init__(self, document: Document, importer: Importer, old: str, new: str) -> None:
        self._document, self._importer, self._old, self._new = document, importer, old, new
        self._old_home, _, self._old_name = old.rpartition(".")
        self._new_home, _, self._new_name = new.rpartition(".")
        self._module = dotted(document.path)
        self._bound: dict[str, tuple[str, Import]] = {}  # what each imported name stands for
        self._needed: list[str] = []
        self._dropped: list[tuple[Import, ast.alias]] = []
        self._is_bare = self._module == self._old_home  # the file says the old name by itself
        self.is_passed_on = False  # other files can import it from this one

    def text(self) -> str:
        tree = self._document.tree
        splices = [each for node in ast.walk(tree) for each in self._import(node)]
        text = splice(self._document.text, [*splices, *self._uses(tree)])
        for statement, alias in self._dropped:
            text = without_import(text, statement, alias)
        if self._needed:
            text = with_imports(text, *self._needed)
            unused = _names_in(tree) - _names_in(parse(text))
            for statement in imports_of(text):
                for alias in (each for each in statement.names if bound_name(each) in unused):
                    text = without_import(text, statement, alias)
        return text

    def _import(self, node: ast.AST) -> Splices:
        absolute, span = self._importer.absolute, self._document.span
        if isinstance(node, ast.Import):
            for alias in node.names:
                self._bound[bound_name(alias)] = (
                    absolute(alias.name if alias.asname else bound_name(alias)),
                    node,
                )
                start = span(alias)[0]
                yield from self._module_name(absolute(alias.name), start, start + len(alias.name), False)
        elif isinstance(node, ast.ImportFrom):
            source = absolute(node.module or "", node.level)
            if is_within(source, self._old):
                found = re.compile(r"from\s*([\w.]+)").match(self._document.text, span(node)[0])
                assert found
                yield from self._module_name(source, *found.span(1), bool(node.level))
                return
            for alias in node.names:
                self._bound[bound_name(alias)] = f"{source}.{alias.name}".lstrip("."), node
                if source == self._old_home and alias.name in (self._old_name, "*"):
                    self._is_bare |= not alias.asname
                    if alias.name != "*":
                        yield from self._imported_name(node, alias)

    def _module_name(self, name: str, start: int, end: int, is_relative: bool) -> Splices:
        if is_within(name, self._old):
            yield start, end, self._importer.spelled(self._new + name.removeprefix(self._old), is_relative)

    def _imported_name(self, node: ast.ImportFrom, alias: ast.alias) -> Splices:
        statement, is_global = (
            self._importer.statement(self._new, node, alias.asname),
            node in self._document.tree.body,
        )
        self.is_passed_on |= is_global and not alias.asname
        if self._new_home == self._old_home:
            yield *self._document.span(alias), unparse(ast.alias(self._new_name, alias.asname))
        elif is_global:
            self._dropped.append((node, alias))
            if self._new_home != self._module:
                self._needed.append(statement)
        else:
            rest = copy.copy(node)  # so that a lazy import stays lazy
            rest.names = [each for each in node.names if each is not alias]
            kept = f"{unparse(rest)}\n{self._document.indent(node)}" if rest.names else ""
            yield *self._document.span(node), kept + statement

    def _uses(self, node: ast.AST) -> Splices:
        document = self._document
        match node:
            case ast.Name(self._old_name, ast.Load()) if self._is_bare:
                if self._module == self._old_home != self._new_home:
                    self._needed.append(self._importer.statement(self._new))
                yield *document.span(node), self._new_name
            case ast.Name(self._old_name) if self._meaning(node) == self._old:  # by `import old`
                yield *document.span(node), self._importer.spelled(self._new)
            case ast.Attribute(attr=self._old_name) if self._meaning(node) == self._old:
                yield *document.span(node), self._attribute(node)
            case ast.Assign([ast.Name("__all__")]) if self._is_bare:
                for found in re.compile(rf"['\"]({self._old_name})['\"]").finditer(
                    document.text, *document.span(node)
                ):
                    yield *found.span(1), self._new_name
            case _:
                own = bindings(node).get(self._old_name, []) if isinstance(node, Function) else []
                if not self._is_bare or all(isinstance(each, Import) for each in own):  # or a local hides it
                    for child in ast.iter_child_nodes(node):
                        yield from self._uses(child)

    def _attribute(self, node: ast.Attribute) -> str:
        """Return the new text of a use through its module, and note any import that it needs."""
        importer = self._importer
        if self._old_home == self._new_home:
            return self._document.source(node).removesuffix(node.attr) + self._new_name
        if self._new_home in (self._module, "builtins"):
            return self._new_name
        _, statement = self._bound[unparse(node).partition(".")[0]]
        if isinstance(statement, ast.Import):
            if not any(is_within(importer.absolute(alias.name), self._old) for alias in statement.names):
                self._needed.append(f"import {importer.spelled(self._new_home or self._new)}")
            return importer.spelled(self._new)
        self._needed.append(importer.statement(self._new_home or self._new, statement))
        return ".".join(self._new.split(".")[-2:])

    def _meaning(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._meaning(node.value)}.{node.attr}"
        return self._bound.get(getattr(node, "id", ""), ("?",))[0]


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
