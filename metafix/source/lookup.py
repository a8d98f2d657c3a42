"""What an expression refers to among a project's own files, as far as their text makes that plain."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from metafix.source.definitions import Function, outline
from metafix.source.imports import Import, bound_name, module_path, module_stem

Scope = ast.Module | ast.ClassDef | Function | ast.Lambda
_MOST_STEPS = 12  # imports and base classes may form a cycle


@dataclass(frozen=True)
class Found:
    path: str
    node: ast.Module | ast.ClassDef | Function
    is_bound: bool = False  # an instance of the class; a method of an instance


@dataclass(frozen=True)
class Missing:
    owner: str  # the file or class that lacks the name


@dataclass(frozen=True)
class Foreign:
    """From outside the project."""


Meaning = Found | Missing | Foreign | None


class Lookup:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        # A project may have more files than `outline` remembers.
        self.tree = cache(lambda path: outline(texts[path]))
        self._module_path = cache(lambda stem: module_path(stem, texts))

    def meaning(self, path: str, node: ast.AST, scopes: Sequence[Scope], steps: int = 0) -> Meaning:
        """`scopes` are those around `node`, outermost first. None where it cannot be told."""
        match node if steps < _MOST_STEPS else None:
            case ast.Name(name):
                return self._variable(path, name, scopes, steps + 1)
            case ast.Attribute(value, name):
                return self.member(self.meaning(path, value, scopes, steps + 1), name, steps + 1)
            case ast.Call(function):
                return _instance(self.meaning(path, function, scopes, steps + 1))
        return None

    def imported(self, path: str, statement: Import, alias: ast.alias, steps: int = 0) -> Meaning:
        if isinstance(statement, ast.Import):
            return self._module(alias.name.replace(".", "/") if alias.asname else bound_name(alias))
        return self.member(self._module(module_stem(path, statement)), alias.name, steps + 1)

    def member(self, owner: Meaning, name: str, steps: int = 0) -> Meaning:
        if not isinstance(owner, Found) or isinstance(owner.node, Function) or steps >= _MOST_STEPS:
            return owner if isinstance(owner, Foreign) else None
        module, bound = self.tree(owner.path), bindings(owner.node)
        if isinstance(owner.node, ast.Module):
            is_package = owner.path.endswith("__init__.py")
            inner = f"{owner.path.removesuffix('__init__.py')}{name}"
            for path in (f"{inner}.py", f"{inner}/__init__.py") if is_package else ():
                if path in self._texts and name not in bound:
                    return Found(path, self.tree(path))
        if name in bound:
            found = self._bound(owner.path, name, [module, owner.node], steps + 1)
            is_method = isinstance(found, Found) and isinstance(found.node, Function)
            return (
                replace(found, is_bound=owner.is_bound) if isinstance(found, Found) and is_method else found
            )
        if (
            {"*", "__getattr__"} & bound.keys()
            or name.startswith("__")
            or {name, "*"} & _attributes_set(owner.node)
        ):
            return None
        if isinstance(owner.node, ast.Module):
            return Missing(owner.path)
        for base in owner.node.bases:
            parent = self.meaning(owner.path, base, [module], steps + 1)
            found = self.member(_instance(parent) if owner.is_bound else parent, name, steps + 1)
            if not isinstance(found, Missing):
                return found
        return Missing(owner.node.name)

    def _module(self, stem: str) -> Meaning:
        path = self._module_path(stem)
        return Found(path, self.tree(path)) if path else Foreign()

    def _variable(self, path: str, name: str, scopes: Sequence[Scope], steps: int) -> Meaning:
        for depth in range(len(scopes), 0, -1):
            scope = scopes[depth - 1]
            if name in bindings(scope) and (depth == len(scopes) or not isinstance(scope, ast.ClassDef)):
                return self._bound(path, name, scopes[:depth], steps)
        return self.member(Found(path, self.tree(path)), name, steps)

    def _bound(self, path: str, name: str, scopes: Sequence[Scope], steps: int) -> Meaning:
        match bindings(scopes[-1])[name]:
            case [ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() as node]:
                return Found(path, node)
            case [ast.Import() | ast.ImportFrom() as node]:
                alias = next(each for each in node.names if bound_name(each) == name)
                found = self.imported(path, node, alias, steps)
                return None if isinstance(found, Missing) else found  # the import is what is at fault
            case [ast.arg(arg="self")] if isinstance(home := scopes[-2], ast.ClassDef):
                return Found(path, home, is_bound=True)
            case [ast.arg(annotation=ast.expr() as kind) | ast.AnnAssign(annotation=kind)]:
                return _instance(self.meaning(path, kind, scopes, steps))
            case [ast.Assign(value=ast.Call() as value)]:
                return self.meaning(path, value, scopes, steps)
        return None


def scoped(tree: ast.AST) -> Iterator[tuple[ast.AST, tuple[Scope, ...]]]:
    """Every node, with the scopes around it."""
    pending: list[tuple[ast.AST, tuple[Scope, ...]]] = [(tree, ())]
    while pending:
        yield (entry := pending.pop())
        node, scopes = entry
        inner = (*scopes, node) if isinstance(node, Scope) else scopes
        pending += ((child, inner) for child in ast.iter_child_nodes(node))


@lru_cache(maxsize=512)
def bindings(scope: Scope) -> Mapping[str, Sequence[ast.AST]]:
    """What gives each name of a scope its value."""
    bound: dict[str, list[ast.AST]] = {}
    assignments: dict[ast.AST, ast.AST] = {}
    pending = list(ast.iter_child_nodes(scope))
    for node in pending:
        pending += () if isinstance(node, Scope) else ast.iter_child_nodes(node)
        names: list[object] = []
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                assignments[target] = node
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                names += map(bound_name, aliases)
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.append(name)
            case _ if not isinstance(node, ast.alias):
                names += (getattr(node, field, None) for field in ("name", "rest"))
        for each in names:
            if isinstance(each, str):
                bound.setdefault(each, []).append(assignments.get(node, node))
    return bound


def _instance(kind: Meaning) -> Meaning:
    if isinstance(kind, Found) and isinstance(kind.node, ast.ClassDef) and not kind.is_bound:
        return replace(kind, is_bound=True)
    return None


@lru_cache(maxsize=512)
def _attributes_set(owner: ast.AST) -> set[str]:
    """By its functions. `*` stands for those whose names are only known at run time."""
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
