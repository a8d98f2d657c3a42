"""What the names in a project's code refer to, as far as its text makes that plain. Nothing is run."""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import PurePosixPath

from metafix.source.definitions import (
    Broken,
    Definition,
    Function,
    Import,
    bound_name,
    definitions,
    first_line,
    origin,
    outline,
)

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Scope = ast.Module | ast.ClassDef | Function | ast.Lambda | Comprehension
Scopes = tuple[Scope, ...]  # those around a node, outermost first
Read = tuple[ast.Name | ast.Attribute, Scopes]
Line = tuple[str, int]
Located = tuple[str, Definition]

_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_MOST_STEPS = 12  # imports and base classes may form a cycle


@dataclass(frozen=True)
class Binding:
    """What gives a name its value. It is an import only where that leads to nothing in the project."""

    path: str
    node: ast.AST
    scopes: Scopes = ()
    is_bound: bool = False  # an instance of the class; a method of an instance


@dataclass(frozen=True)
class Missing:
    owner: str  # the file or class that certainly lacks the name


class Module:
    """What one file defines and reads, by line."""

    def __init__(self, text: str) -> None:
        self.tree, self.definitions = outline(text), definitions(text)
        self._reads_in = cache(self._find_reads)

    @cached_property
    def owners(self) -> dict[int, Definition]:
        """The innermost definition of each line."""
        return {line: d for d in self.definitions for line in range(d.first_line, d.last_line + 1)}

    def reads(self, line: int) -> list[Read]:
        """Return the names and attributes that a line reads. Only the definition around it is looked at."""
        owner, lines = self.owners.get(line), range(line, line + 1)
        if owner and not isinstance(owner.node, ast.ClassDef):
            lines = range(owner.first_line, owner.last_line + 1)
        return self._reads_in(lines).get(line, [])

    def _find_reads(self, lines: range) -> dict[int, list[Read]]:
        found: dict[int, list[Read]] = {}
        for node, scopes in scoped(self.tree, lines):
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                found.setdefault(node.lineno, []).append((node, scopes))
        return found

    @cached_property
    def fillers(self) -> dict[str, list[Definition]]:
        """The statements that change a table on import, by the table's name."""
        found: dict[str, list[Definition]] = {}
        loose = (d for d in self.definitions if not d.name and not isinstance(d.node, ast.If | ast.Try))
        for definition in loose:
            for node in ast.walk(definition.node):
                match node:
                    case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.Expr(
                        ast.Call(ast.Attribute(ast.Name(name)))
                    ):
                        found.setdefault(name, []).append(definition)
        return found

    @cached_property
    def deciders(self) -> dict[int, list[int]]:
        """The lines of the tests that choose each branch, by the branch's first line."""
        found: dict[int, list[int]] = {}
        for node in _statements(self.tree):
            for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
                if not isinstance(block, list) or not block:
                    continue
                if isinstance(node, ast.If | ast.While):
                    found.setdefault(block[0].lineno, []).extend(_lines(node.test))
                for earlier, statement in pairwise(block):
                    if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], _JUMPS):
                        found.setdefault(statement.lineno, []).extend(_lines(earlier.test))
        return found


_module = lru_cache(maxsize=256)(Module)


class ProjectIndex:
    """Resolves names among `texts`. A file is parsed only when a question leads to it."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.module = cache(lambda path: _module(texts.get(path, "")))
        self.read_by = cache(self._read_by)
        self.imported_files = cache(self._imported_files)
        self._lines_behind = cache(self._find_lines_behind)

    def file(self, importer: str, dotted: str) -> str | None:
        """Return the file of the module that an import in `importer` names, such as `shop.cart` or `.tax`."""
        folders, name = PurePosixPath(importer).parents, dotted.lstrip(".")
        if level := len(dotted) - len(name):
            stem = PurePosixPath(*folders[level - 1 : level], *name.split("."))
            return next((p for p in (f"{stem}.py", str(stem / "__init__.py")) if p in self.texts), None)
        homes = self._importable.get(name, {})
        return next((homes[each] for each in [*reversed(folders), *homes] if each in homes), None)

    def bindings_of(
        self, path: str, node: ast.AST, scopes: Scopes, steps: int = 0
    ) -> list[Binding] | Missing:
        """Return all that may give a name or an attribute its value; nothing where that cannot be told."""
        if isinstance(node, ast.Attribute):
            owner = self.meaning(path, node.value, scopes, steps + 1)
            return self.member(owner, node.attr, steps + 1) if owner else []
        if not isinstance(node, ast.Name):
            return []
        for depth in range(len(scopes), 1, -1):
            scope, inner = scopes[depth - 1], scopes[depth:]
            is_hidden = isinstance(scope, ast.ClassDef) and not all(
                isinstance(s, Comprehension) for s in inner
            )
            if node.id in bindings(scope) and not is_hidden:
                return self._bound(path, node.id, scopes[:depth], steps)
        return self.member(Binding(path, self.module(path).tree), node.id, steps)

    def meaning(self, path: str, node: ast.AST, scopes: Scopes, steps: int = 0) -> Binding | None:
        """Return the one module, class, instance, function or import that an expression stands for."""
        if steps >= _MOST_STEPS:
            return None
        if isinstance(node, ast.Call):
            return _instance(self.meaning(path, node.func, scopes, steps + 1))
        found = self.bindings_of(path, node, scopes, steps)
        if isinstance(found, Missing) or len(found) != 1:
            return None
        [only] = found
        match only.node:
            case ast.arg(arg="self") if isinstance(only.scopes[-2], ast.ClassDef):
                return Binding(only.path, only.scopes[-2], only.scopes[:-2], is_bound=True)
            case ast.arg(annotation=ast.expr() as kind) | ast.AnnAssign(annotation=kind):
                return _instance(self.meaning(only.path, kind, only.scopes, steps + 1))
            case ast.Assign(value=ast.Call() as value):
                return self.meaning(only.path, value, only.scopes, steps + 1)
        return only if isinstance(only.node, ast.Module | ast.ClassDef | Function | Import) else None

    def member(self, owner: Binding, name: str, steps: int = 0) -> list[Binding] | Missing:
        """Return the bindings of `owner.name`."""
        node = owner.node
        if not isinstance(node, ast.Module | ast.ClassDef) or steps >= _MOST_STEPS:
            return [owner] if isinstance(node, Import) else []
        if name in bindings(node):
            found = self._bound(owner.path, name, (*owner.scopes, node), steps + 1)
            return [replace(b, is_bound=owner.is_bound) if isinstance(b.node, Function) else b for b in found]
        if isinstance(node, ast.Module):
            return self._undefined_in_module(owner.path, name, steps + 1)
        if _may_appear(node, name):
            return []
        for base in node.bases:
            parent = self.meaning(owner.path, base, owner.scopes, steps + 1)
            if not parent or not isinstance(parent.node, ast.ClassDef):
                return []
            inherited = self.member(replace(parent, is_bound=owner.is_bound), name, steps + 1)
            if not isinstance(inherited, Missing):
                return inherited
        return Missing(node.name)

    def imported(self, path: str, statement: Import, name: str, steps: int = 0) -> list[Binding] | Missing:
        """Return the bindings of what `statement` imports as `name`; nothing if it is not the project's."""
        source = origin(statement)
        submodule = name if source is None else f"{source}.{name}" if source.strip(".") else source + name
        home, inner = self.file(path, source or ""), self.file(path, submodule)
        # A package may give a submodule's name to something else, unless this is the import that does so.
        if inner and (not home or home == path or name not in bindings(self.module(home).tree)):
            return [Binding(inner, self.module(inner).tree)]
        return self.member(Binding(home, self.module(home).tree), name, steps + 1) if home else []

    def used(self, path: str, lines: Iterable[int]) -> Iterator[Located]:
        """Yield the definitions that these lines may read."""
        for node, scopes in (read for line in lines for read in self.module(path).reads(line)):
            found = self.bindings_of(path, node, scopes)
            found = [] if isinstance(found, Missing) else found
            for each in found:
                if not each.scopes or isinstance(each.node, Import):
                    continue
                if all(isinstance(scope, ast.Module | ast.ClassDef) for scope in each.scopes):
                    module = self.module(each.path)
                    definition = module.owners[_lines(each.node).start]
                    yield each.path, definition
                    yield from ((each.path, filler) for filler in module.fillers.get(definition.name, ()))
            # An object may be of a subclass, or of a class that is not known.
            if isinstance(node, ast.Attribute) and all(len(each.scopes) > 1 for each in found):
                yield from self._members_called(path, node.attr)

    def _members_called(self, path: str, name: str) -> list[Located]:
        """Return the members of this name in the file's classes, or else in those of the files it imports."""
        for homes in ([path], self.imported_files(path)):
            found = [(home, d) for home in homes for d in _members(self.texts[home], name)]
            if found:
                return found
        return []

    def _imported_files(self, path: str) -> list[str]:
        files = []
        for node in _statements(self.module(path).tree):
            if isinstance(node, Import):
                files.append(self.file(path, origin(node) or ""))
                prefix = "" if isinstance(node, ast.Import) else f"{origin(node)}{'.' if node.module else ''}"
                files += (self.file(path, prefix + alias.name) for alias in node.names)
        return list(dict.fromkeys(filter(None, files)))

    def _read_by(self, site: Line) -> frozenset[Line]:
        """Return the lines that ran on import to make what a line reads, which no trace of a case shows."""
        path, line = site
        # The functions that a line calls are in the trace already.
        constants = (each for each in self.used(path, [line]) if _is_value(each[1]))
        lines = {behind for constant in constants for behind in self._lines_behind(*constant)}
        for node, scopes in self.module(path).reads(line):
            functions = [scope for scope in scopes if isinstance(scope, Function)]
            if (
                isinstance(node, ast.Name)
                and functions
                and (default := defaults(functions[-1].args).get(node.id))
            ):
                lines.add((path, default.lineno))
        return frozenset(lines)

    def _find_lines_behind(self, path: str, constant: Definition) -> set[Line]:
        """Return the lines of a constant, of those that it is made from, and of what it calls."""
        lines, pending = set[Line](), [(path, constant)]
        for path, definition in pending:
            nodes = list(ast.walk(definition.node))
            lines.add((path, definition.first_line))
            lines.update((path, node.lineno) for node in nodes if isinstance(node, ast.stmt))
            calls = {getattr(node.func, "id", "") for node in nodes if isinstance(node, ast.Call)}
            for home, used in self.used(path, range(definition.first_line, definition.last_line + 1)):
                is_run = isinstance(used.node, Function) and used.name in calls
                if (is_run or _is_value(used)) and (home, used) not in pending:
                    pending.append((home, used))
        return lines

    def _bound(self, path: str, name: str, scopes: Scopes, steps: int) -> list[Binding]:
        found = []
        for node in bindings(scopes[-1])[name]:
            followed: list[Binding] | Missing = []
            if isinstance(node, Import):
                alias = next(each for each in node.names if bound_name(each) == name)
                followed = self.imported(path, node, alias.name if alias.asname else name, steps)
            found += followed if followed and isinstance(followed, list) else [Binding(path, node, scopes)]
        return found

    def _undefined_in_module(self, path: str, name: str, steps: int) -> list[Binding] | Missing:
        tree = self.module(path).tree
        if path.endswith("__init__.py") and (inner := self.file(path, f".{name}")):
            return [Binding(inner, self.module(inner).tree)]
        for star in bindings(tree).get("*", ()):
            found = self.imported(path, star, name, steps) if isinstance(star, Import) else []
            if found and isinstance(found, list):
                return found
        return [] if _may_appear(tree, name) else Missing(path)

    @cached_property
    def _importable(self) -> dict[str, dict[PurePosixPath, str]]:
        """The files by dotted name, and by the folder that it starts from. No package is such a folder."""
        found: dict[str, dict[PurePosixPath, str]] = {}
        for path in filter(lambda path: path.endswith(".py"), self.texts):
            module = PurePosixPath(path.removesuffix(".py").removesuffix("/__init__"))
            for depth, folder in enumerate(module.parents, 1):
                if str(folder / "__init__.py") not in self.texts or not folder.parts:
                    found.setdefault(".".join(module.parts[-depth:]), {})[folder] = path
        return found


def scoped(tree: ast.AST, lines: range = range(sys.maxsize)) -> Iterator[tuple[ast.AST, Scopes]]:
    """Yield every node, with the scopes around it. Statements that lie outside `lines` are passed over."""
    pending: list[tuple[ast.AST, Scopes]] = [(tree, ())]
    for node, scopes in pending:
        if isinstance(node, ast.stmt) and not _overlaps(node, lines):
            continue
        yield node, scopes
        inner = (*scopes, node) if isinstance(node, Scope) else scopes
        pending += ((child, inner) for child in ast.iter_child_nodes(node))


def _overlaps(node: ast.stmt, lines: range) -> bool:
    return lines.start <= (node.end_lineno or node.lineno) and first_line(node) < lines.stop


def _statements(tree: ast.AST) -> list[ast.AST]:
    """Return the nodes that are not in an expression, which are a tenth of them all."""
    found = [tree]
    for node in found:
        found += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return found


@lru_cache(maxsize=1 << 12)
def bindings(scope: Scope) -> Mapping[str, Sequence[ast.AST]]:
    """Return the nodes that give each of a scope's own names its value."""
    bound: dict[str, list[ast.AST]] = {}
    assignments: dict[ast.AST, ast.AST] = {}
    outer: list[str] = []
    pending = list(ast.iter_child_nodes(scope))
    for node in pending:
        if not isinstance(node, Scope | Import):
            pending += ast.iter_child_nodes(node)
        names: list[str] = []
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                assignments[target] = node
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                names += map(bound_name, aliases)
            case ast.Global(declared) | ast.Nonlocal(declared):
                outer += declared
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.append(name)
            case _:  # a definition, a handler or a pattern
                name = getattr(node, "name", None) or getattr(node, "rest", "")
                names += [name] if name and isinstance(name, str) else []
        for name in names:
            bound.setdefault(name, []).append(assignments.get(node, node))
    return {name: nodes for name, nodes in bound.items() if name not in outer}


@lru_cache(maxsize=1 << 12)
def free_names(statement: ast.stmt) -> set[str]:
    """Return the names that a statement reads from the scope around it."""
    return {
        node.id
        for node, scopes in scoped(statement)
        if isinstance(node, ast.Name)
        and isinstance(node.ctx, ast.Load)
        and not any(node.id in bindings(scope) for scope in scopes if not isinstance(scope, ast.ClassDef))
    }


def defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    """Return the default value of each parameter that has one."""
    positional = zip(
        reversed(arguments.posonlyargs + arguments.args), reversed(arguments.defaults), strict=False
    )
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return {parameter.arg: value for parameter, value in [*positional, *keywords] if value}


def _instance(kind: Binding | None) -> Binding | None:
    if kind and isinstance(kind.node, ast.ClassDef) and not kind.is_bound:
        return replace(kind, is_bound=True)
    return None


def _may_appear(owner: ast.Module | ast.ClassDef, name: str) -> bool:
    """Return whether a module or a class may get an attribute that its body does not bind."""
    is_dynamic = name.startswith("__") or "*" in bindings(owner) or "__getattr__" in bindings(owner)
    is_broken = any(isinstance(node, Broken) for node in owner.body)
    return is_dynamic or is_broken or not _set_later(owner).isdisjoint((name, "*"))


@lru_cache(maxsize=512)
def _set_later(owner: ast.AST) -> set[str]:
    """Return the attributes that functions set. `*` stands for those whose names are not written out."""
    names: set[str] = set()
    for node in ast.walk(owner):
        match node:
            case ast.Attribute(_, name, ast.Store()) if isinstance(owner, ast.ClassDef):
                names.add(name)
            case ast.Global(declared):
                names.update(declared)
            case ast.Name("setattr" | "globals"):
                names.add("*")
    return names


@lru_cache(maxsize=1 << 12)
def _members(text: str, name: str) -> list[Definition]:
    return [d for d in _module(text).definitions if d.owner and d.short_name == name] if name in text else []


def _lines(node: ast.AST) -> range:
    first = getattr(node, "lineno", 0)
    return range(first, getattr(node, "end_lineno", first) + 1)


def _is_value(definition: Definition) -> bool:
    """Return whether the statement works something out, unlike a function, a class or a bare annotation."""
    node = definition.node
    return (
        bool(node.value) if isinstance(node, ast.AnnAssign) else not isinstance(node, Function | ast.ClassDef)
    )
