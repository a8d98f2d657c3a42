"""Uses that a renaming or a new signature has left behind. Nothing is run or imported."""

import ast
import builtins
import inspect
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from metafix.source.definitions import Function, definitions, enclosing
from metafix.source.index import Binding, Missing, ProjectIndex, Scopes, bindings, defaults, scoped
from metafix.source.syntax import unparse

# On an object of unknown type, these names are most likely Python's own.
_COMMON = {name for kind in (str, bytes, list, dict, set, int, float) for name in dir(kind)}
_KEEP_SIGNATURE = re.compile(r"(\w+\.)*((static|class|abstract)method|(lru_)?cache|override|dataclass)\b")


@dataclass(frozen=True, order=True)
class StaleUse:
    path: str
    line: int
    name: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.problem}"


def left_stale(
    texts: Mapping[str, str], changes: Mapping[str, str], missing: Collection[str] = ()
) -> list[StaleUse]:
    """Return the stale uses of what `changes` mend elsewhere, rename or give another signature.

    `missing` are attributes that are known not to exist, such as those that an error names.
    """
    after, touched, gone, redefined = {**texts, **changes}, set[str](), set[str](), set[str]()
    for path, text in changes.items():
        old, new = (set(each.split("\n")) for each in (texts[path], text))
        was, now = (set(re.findall(r"\.(\w+)", " ".join(lines))) for lines in (old - new, new - old))
        # `.strip()` for `.lstrip()` is no renaming: the new name must be one of the project's.
        is_renaming = any(_is_defined(name, after.values()) for name in now - was - _COMMON)
        gone |= {name for name in was - now if is_renaming or name in missing}
        changed = (n for n, line in enumerate(texts[path].split("\n"), 1) if line.strip() and line not in new)
        for home in set(filter(None, (enclosing(texts[path], line) for line in changed))):
            finder = _Finder(texts, set(re.findall(r"\w+", home.source(texts[path]))), gone)
            touched.update(use.name for use in finder.uses(path, range(home.first_line, home.last_line + 1)))
        redefined |= {name for name, _ in _signatures(texts[path]) - _signatures(text)}
    before, since = (
        Counter(use.name for use in stale_uses(each, touched, gone, changes)) for each in (texts, after)
    )
    return stale_uses(after, {*(before - since), *redefined}, gone | redefined, after)


def stale_uses(
    texts: Mapping[str, str], names: Collection[str], gone: Collection[str], paths: Iterable[str]
) -> list[StaleUse]:
    """Return the uses of `names` in these files that find nothing, or do not fit their callee.

    An object whose type is not plain may be a library's, so it lacks only the attributes that are `gone`.
    """
    finder = _Finder(texts, names, gone)
    users = (path for path in paths if any(name in texts[path] for name in names))
    return sorted({use for path in users for use in finder.uses(path)})


class _Finder:
    def __init__(self, texts: Mapping[str, str], names: Collection[str], gone: Collection[str]) -> None:
        self._index, self._names, self._gone = ProjectIndex(texts), names, gone
        self._by_name = cache(self._find_by_name)

    def uses(self, path: str, lines: range = range(sys.maxsize)) -> Iterator[StaleUse]:
        tree, names = self._index.module(path).tree, self._names
        nodes = list(scoped(tree, lines))
        guarded = _guarded(node for node, _ in nodes)
        renamed = {node.asname for node, _ in nodes if isinstance(node, ast.alias) and node.name in names}
        for node, scopes in nodes:
            match node:
                case _ if node in guarded:
                    pass
                case ast.ImportFrom(names=aliases):
                    for alias in aliases:
                        found = self._index.imported(path, node, alias.name) if alias.name in names else []
                        if isinstance(found, Missing):
                            yield StaleUse(
                                path, alias.lineno, alias.name, f"{found.owner} has no `{alias.name}`"
                            )
                case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) if name in names:
                    found = self._bindings(path, node, scopes)
                    if isinstance(found, Missing):
                        yield StaleUse(path, node.end_lineno or 0, name, f"{found.owner} has no `{name}`")
                case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in names or name in renamed:
                    match self._bindings(path, node.func, scopes):
                        case [callee] if misfit := _misfit(node, self._signature(callee)):
                            name = getattr(callee.node, "name", name)
                            yield StaleUse(
                                path, node.lineno, name, f"the call does not fit `{name}`: {misfit}"
                            )

    def _bindings(self, path: str, node: ast.expr, scopes: Scopes) -> list[Binding] | Missing:
        if isinstance(node, ast.Attribute) and not self._index.meaning(path, node.value, scopes):
            return [] if node.attr in _COMMON else self._by_name(node.attr)
        found = self._index.bindings_of(path, node, scopes)
        is_built_in = isinstance(node, ast.Name) and hasattr(builtins, node.id)
        return [] if is_built_in and isinstance(found, Missing) else found

    def _find_by_name(self, name: str) -> list[Binding] | Missing:
        """Return the method of this name, if the project defines nothing else of that name."""
        paths = [path for path, text in self._index.texts.items() if _is_defined(name, [text])]
        match [(p, d) for p in paths for d in self._index.module(p).definitions if d.short_name == name]:
            case [(path, only)] if only.owner and isinstance(only.node, Function):
                return [Binding(path, only.node, is_bound=True)]
        return Missing("the project") if name in self._gone and not paths else []

    def _signature(self, callee: Binding) -> inspect.Signature | None:
        node = callee.node
        if not isinstance(node, Function | ast.ClassDef):
            return None
        matches = [_KEEP_SIGNATURE.match(unparse(each)) for each in node.decorator_list]
        decorators = {match[2] for match in matches if match}
        if not all(matches):
            return None
        if isinstance(node, Function):
            takes_self = "classmethod" in decorators or (callee.is_bound and "staticmethod" not in decorators)
            return signature_of(node.args, takes_self)
        if node.keywords or (node.bases and "__init__" not in bindings(node)):
            return None
        match self._index.member(Binding(callee.path, node, callee.scopes, is_bound=True), "__init__"):
            case [init]:
                return self._signature(init)
        return _fields_of(node) if "dataclass" in decorators else None


def signature_of(arguments: ast.arguments, takes_self: bool) -> inspect.Signature | None:
    """Return the signature that a call must fit, or None if the parameters are not valid."""
    kinds, optional = inspect.Parameter, defaults(arguments)
    groups = [
        (arguments.posonlyargs, kinds.POSITIONAL_ONLY),
        (arguments.args, kinds.POSITIONAL_OR_KEYWORD),
        ([arguments.vararg] if arguments.vararg else [], kinds.VAR_POSITIONAL),
        (arguments.kwonlyargs, kinds.KEYWORD_ONLY),
        ([arguments.kwarg] if arguments.kwarg else [], kinds.VAR_KEYWORD),
    ]
    skipped = 1 if takes_self and (arguments.posonlyargs or arguments.args) else 0
    with suppress(ValueError):  # a repeated name
        listed = [
            kinds(a.arg, kind, default=optional.get(a.arg, kinds.empty)) for g, kind in groups for a in g
        ]
        return inspect.Signature(listed[skipped:])
    return None


def _misfit(call: ast.Call, signature: inspect.Signature | None) -> str | None:
    keywords = {each.arg: None for each in call.keywords if each.arg}
    given = [each for each in call.args if not isinstance(each, ast.Starred)]
    is_complete = len(given) + len(keywords) == len(call.args) + len(call.keywords)
    try:
        if signature:
            (signature.bind if is_complete else signature.bind_partial)(*given, **keywords)
    except TypeError as error:
        return str(error)
    return None


def _fields_of(node: ast.ClassDef) -> inspect.Signature | None:
    fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
    if re.search(r"ClassVar|KW_ONLY|kw_only|init=", " ".join(map(unparse, [*fields, *node.decorator_list]))):
        return None
    names = [ast.arg(unparse(each.target)) for each in fields]
    values = [each.value for each in fields if each.value]
    return signature_of(ast.arguments([], names, None, [], [], None, values), takes_self=False)


def _guarded(nodes: Iterable[ast.AST]) -> set[ast.AST]:
    """Return the code that expects a name to be missing, as a fallback for another version does."""
    return {
        inner
        for node in nodes
        if isinstance(node, ast.Try)
        and any(re.search("(Import|Attribute|Name)Error", ast.dump(h.type)) for h in node.handlers if h.type)
        for statement in node.body
        for inner in ast.walk(statement)
    }


def _is_defined(name: str, texts: Iterable[str]) -> bool:
    pattern = re.compile(rf"\b(def|class) +{name}\b|(^ *|\.){name} *=[^=]|^ *{name}:")
    lines = (line for text in texts if name in text for line in text.split("\n") if name in line)
    return any(pattern.search(line.expandtabs()) for line in lines)


def _signatures(text: str) -> set[tuple[str, object]]:
    """Return each definition's parameters, with the name that a caller uses."""
    found: set[tuple[str, object]] = set()
    for each in filter(lambda each: each.name, definitions(text)):
        name = each.owner.short_name if each.owner and each.short_name == "__init__" else each.short_name
        found.add((name, (each.name, ast.dump(each.node.args) if isinstance(each.node, Function) else "")))
    return found
