"""Uses that a renaming or a new signature has left behind. Nothing is run or imported."""

import ast
import builtins
import inspect
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from metafix.source.definitions import Function, definitions, outline, statements
from metafix.source.imports import imports_of
from metafix.source.lookup import Found, Lookup, Meaning, Missing, Scope, bindings, scoped
from metafix.source.syntax import unparse

# On an object of unknown type, these names are most likely Python's own.
_COMMON = {name for kind in (str, bytes, list, dict, set, int, float) for name in dir(kind)}
_KEEP_SIGNATURE = {
    "staticmethod",
    "classmethod",
    "abstractmethod",
    "cache",
    "lru_cache",
    "override",
    "dataclass",
}


@dataclass(frozen=True, order=True)
class StaleUse:
    path: str
    line: int
    name: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.problem}"


def stale_uses(
    texts: Mapping[str, str], names: Collection[str], within: Collection[str] = ()
) -> list[StaleUse]:
    """Uses of `names` that find nothing, or do not fit what they call; in the files `within`, or in all.

    An attribute of an object whose type is not plain is taken to be the project's own.
    """
    finder = _Finder(texts, names)
    paths = [path for path in within or texts if any(name in texts[path] for name in names)]
    return sorted({use for path in paths for use in finder.uses(path)})


def left_stale(
    texts: Mapping[str, str], changes: Mapping[str, str], missing: Collection[str] = ()
) -> list[StaleUse]:
    """After `changes`, the stale uses of what they mend elsewhere, rename or give another signature.

    `missing` are attributes that are known not to exist, such as those that an error names.
    """
    after, mended, redefined = {**texts, **changes}, set(), set()
    for path, text in changes.items():
        was, now = _attributes(texts[path]), _attributes(text)
        # `.strip()` for `.lstrip()` is no renaming: the new name must be one of the project's.
        is_renaming = any(_is_defined(name, after.values()) for name in (now - was).keys() - _COMMON)
        # A name that the patch itself writes, on another object, does exist.
        written = re.findall(r"\.(\w+)", " ".join(set(text.split("\n")) - set(texts[path].split("\n"))))
        mended |= {name for name in was - now if is_renaming or name in missing} - set(written)
        mended |= _used_differently(texts[path], text)
        redefined |= {name for name, _ in _signatures(texts[path]) - _signatures(text)}
    old, new = (Counter(use.name for use in stale_uses(each, mended, changes)) for each in (texts, after))
    return stale_uses(after, {*(old - new), *redefined}) if changes else []


class _Finder:
    def __init__(self, texts: Mapping[str, str], names: Collection[str]) -> None:
        self._texts, self._names, self._lookup = texts, names, Lookup(texts)
        self._only_method = cache(self._find_only_method)

    def uses(self, path: str) -> Iterator[StaleUse]:
        tree = self._lookup.tree(path)
        guarded = _guarded(tree)
        aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
        renamed = {alias.asname for alias in aliases if alias.name in self._names}
        for node, scopes in scoped(tree):
            if node not in guarded:
                yield from self._problems(path, node, scopes, renamed)

    def _problems(
        self, path: str, node: ast.AST, scopes: Sequence[Scope], renamed: Collection[object]
    ) -> Iterator[StaleUse]:
        match node:
            case ast.ImportFrom(names=aliases):
                for alias in (each for each in aliases if each.name in self._names):
                    if isinstance(found := self._lookup.imported(path, node, alias), Missing):
                        yield StaleUse(path, alias.lineno, alias.name, f"{found.owner} has no `{alias.name}`")
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) if name in self._names:
                if isinstance(found := self._meaning(path, node, scopes), Missing):
                    yield StaleUse(path, node.end_lineno or 0, name, f"{found.owner} has no `{name}`")
            case ast.Call(ast.Name(name) | ast.Attribute(_, name) as function):
                found = (
                    self._meaning(path, function, scopes) if name in self._names or name in renamed else None
                )
                if isinstance(found, Found) and (misfit := self._misfit(node, found)):
                    name = getattr(found.node, "name", name)
                    yield StaleUse(path, node.lineno, name, f"the call does not fit `{name}`: {misfit}")

    def _meaning(self, path: str, node: ast.expr, scopes: Sequence[Scope]) -> Meaning:
        found = self._lookup.meaning(path, node, scopes)
        if isinstance(node, ast.Name):
            return None if isinstance(found, Missing) and hasattr(builtins, node.id) else found
        if not isinstance(node, ast.Attribute) or node.attr in _COMMON:
            return found
        return found if self._lookup.meaning(path, node.value, scopes) else self._only_method(node.attr)

    def _find_only_method(self, name: str) -> Meaning:
        if not _is_defined(name, self._texts.values()):
            return Missing("the project")
        paths = (path for path, text in self._texts.items() if _is_defined(name, [text]))
        found = ((path, each) for path in paths for each in statements(self._lookup.tree(path).body))
        match [(path, each) for path, each in found if each.short_name == name]:
            case [(path, only)] if only.owner and isinstance(only.node, Function):
                return Found(path, only.node, is_bound=True)
        return None

    def _misfit(self, call: ast.Call, found: Found) -> str | None:
        signature = self._signature(found)
        keywords = {each.arg: None for each in call.keywords if each.arg}
        given = [each for each in call.args if not isinstance(each, ast.Starred)]
        is_complete = len(given) + len(keywords) == len(call.args) + len(call.keywords)
        try:
            if signature:
                (signature.bind if is_complete else signature.bind_partial)(*given, **keywords)
        except TypeError as error:
            return str(error)
        return None

    def _signature(self, found: Found) -> inspect.Signature | None:
        node = found.node
        if isinstance(node, ast.Module) or not (decorators := _decorators(node)) <= _KEEP_SIGNATURE:
            return None
        if isinstance(node, Function):
            takes_self = "classmethod" in decorators or (found.is_bound and "staticmethod" not in decorators)
            return _signature_of(node.args, takes_self)
        if found.is_bound or node.keywords or (node.bases and "__init__" not in bindings(node)):
            return None
        if isinstance(init := self._lookup.member(Found(found.path, node, True), "__init__"), Found):
            return self._signature(init)
        return _fields_of(node) if "dataclass" in decorators else None


def _signature_of(arguments: ast.arguments, takes_self: bool) -> inspect.Signature | None:
    kinds = inspect.Parameter
    positional = [(each, kinds.POSITIONAL_ONLY) for each in arguments.posonlyargs]
    listed: list[tuple[ast.arg | None, inspect._ParameterKind]] = [
        *positional,
        *((each, kinds.POSITIONAL_OR_KEYWORD) for each in arguments.args),
    ]
    optional = [each for each, _ in listed[len(listed) - len(arguments.defaults) :]]
    optional += (
        each for each, value in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if value
    )
    listed = [*listed[takes_self:], (arguments.vararg, kinds.VAR_POSITIONAL)]
    listed += [
        *((each, kinds.KEYWORD_ONLY) for each in arguments.kwonlyargs),
        (arguments.kwarg, kinds.VAR_KEYWORD),
    ]
    with suppress(ValueError):  # a repeated name
        return inspect.Signature(
            [kinds(a.arg, kind, default=None if a in optional else kinds.empty) for a, kind in listed if a]
        )
    return None


def _fields_of(node: ast.ClassDef) -> inspect.Signature | None:
    fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
    if re.search(r"ClassVar|KW_ONLY|kw_only|init=", " ".join(map(unparse, [*fields, *node.decorator_list]))):
        return None
    names = [ast.arg(unparse(each.target)) for each in fields]
    defaults = [each.value for each in fields if each.value]
    return _signature_of(ast.arguments([], names, None, [], [], None, defaults), takes_self=False)


def _decorators(node: ast.ClassDef | Function) -> set[str]:
    return {unparse(each).partition("(")[0].rpartition(".")[2] for each in node.decorator_list}


def _guarded(tree: ast.Module) -> set[ast.AST]:
    """Code that expects a name to be missing, as a fallback for another version does."""
    return {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.Try)
        and any(re.search("(Import|Attribute|Name)Error", ast.dump(h.type)) for h in node.handlers if h.type)
        for statement in node.body
        for inner in ast.walk(statement)
    }


def _is_defined(name: str, texts: Iterable[str]) -> bool:
    pattern = re.compile(rf"\b(def|class) +{name}\b|(^ *|\.){name} *=[^=]|^ *{name}:")
    lines = (line for text in texts if name in text for line in text.split("\n") if name in line)
    return any(pattern.search(line.expandtabs()) for line in lines)


def _attributes(text: str) -> Counter[str]:
    return Counter(node.attr for node in ast.walk(outline(text)) if isinstance(node, ast.Attribute))


def _used_differently(before: str, after: str) -> set[str]:
    """Variables, imports and callees of which some use is gone or has other arguments."""

    def uses(text: str) -> Iterator[tuple[str, object]]:
        imports = imports_of(text)
        real = {alias.asname: alias.name for statement in imports for alias in statement.names}
        modules = {alias.asname or alias.name for statement in imports for alias in statement.names}
        for node in ast.walk(outline(text)):
            match node:
                case ast.Name(name, ast.Load()):
                    yield name, None
                case ast.Attribute(ast.Name(owner), name) if owner in modules:
                    yield name, owner
                case ast.ImportFrom(module, aliases):
                    yield from ((alias.name, module) for alias in aliases)
                case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments, keywords):
                    shape = (len(arguments), *(each.arg for each in keywords))
                    if isinstance(node.func, ast.Name) or f".{name}(" in after:
                        yield real.get(name, name), shape

    return {name for name, _ in Counter(uses(before)) - Counter(uses(after))}


def _signatures(text: str) -> set[tuple[str, object]]:
    """By the name that a caller uses."""
    found: set[tuple[str, object]] = set()
    for each in filter(lambda each: each.name, definitions(text)):
        name = each.owner.short_name if each.owner and each.short_name == "__init__" else each.short_name
        found.add((name, (each.name, ast.dump(each.node.args) if isinstance(each.node, Function) else "")))
    return found
