"""What the names on a line refer to, across files, without running anything."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import PurePosixPath

from metafix.source.definitions import Definition, Function, definitions, outline
from metafix.source.syntax import unparse

_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)

Line = tuple[str, int]


class Module:
    """What one file defines, imports and reads."""

    def __init__(self, text: str) -> None:
        self._tree, self.definitions = outline(text), definitions(text)

    @cached_property
    def owners(self) -> dict[int, Definition]:
        """The innermost definition of each line."""
        return {line: d for d in self.definitions for line in range(d.first_line, d.last_line + 1)}

    @cached_property
    def named(self) -> dict[str, list[Definition]]:
        """Members of classes are under `.name`. A statement that fills in a table counts as defining it."""
        found: dict[str, list[Definition]] = {}
        for definition in self.definitions:
            for name in definition.short_name.split(",") if definition.name else _filled(definition.node):
                found.setdefault(f".{name}" if definition.owner else name, []).append(definition)
        return found

    @cached_property
    def imports(self) -> dict[str, list[tuple[str, str]]]:
        """For each name, the dotted module that it comes from and its name there."""
        found: dict[str, list[tuple[str, str]]] = {}
        for node in self._nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                source = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    found.setdefault(alias.asname or alias.name, []).append((source, alias.name))
        return found

    @cached_property
    def reads(self) -> dict[int, list[ast.Name | ast.Attribute]]:
        found: dict[int, list[ast.Name | ast.Attribute]] = {}
        for node in self._nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                found.setdefault(node.lineno, []).append(node)
        return found

    @cached_property
    def deciders(self) -> dict[int, list[int]]:
        """For the first line of each branch, the lines of the tests that chose it."""
        found: dict[int, list[int]] = {}
        for node in self._nodes:
            for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
                if not isinstance(block, list) or not block:
                    continue
                if isinstance(node, ast.If | ast.While):
                    found.setdefault(block[0].lineno, []).extend(_lines(node.test))
                for earlier, statement in pairwise(block):
                    if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], _JUMPS):
                        found.setdefault(statement.lineno, []).extend(_lines(earlier.test))
        return found

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self._tree))


_module = lru_cache(maxsize=256)(Module)


class Code:
    """Follows names from a line to what was computed on import, which no trace of a case shows."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._files: dict[tuple[str, str], str | None] = {}
        self._read_by: dict[Line, frozenset[Line]] = {}
        self._behind: dict[ast.stmt, frozenset[Line]] = {}

    def module(self, path: str) -> Module:
        return _module(self._texts.get(path, ""))

    def read_by(self, site: Line) -> frozenset[Line]:
        if site not in self._read_by:
            path, line = site
            # The functions that a line calls are in the trace already.
            found = (entry for entry in self.used(path, [line]) if not _is_code(entry[1]))
            lines = frozenset[Line]().union(*(self._lines_behind(*entry) for entry in found))
            self._read_by[site] = lines | self._default_values(path, line)
        return self._read_by[site]

    def _default_values(self, path: str, line: int) -> set[Line]:
        module = self.module(path)
        owner = module.owners.get(line)
        if not owner or not isinstance(owner.node, Function):
            return set()
        parameters = owner.node.args
        defaults = [
            *zip(
                reversed(parameters.posonlyargs + parameters.args),
                reversed(parameters.defaults),
                strict=False,
            ),
            *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
        ]
        read = {node.id for node in module.reads.get(line, ()) if isinstance(node, ast.Name)}
        return {(path, value.lineno) for parameter, value in defaults if value and parameter.arg in read}

    def _lines_behind(self, path: str, constant: Definition) -> frozenset[Line]:
        """The constant, those that it is made from, and the functions that it calls."""
        if constant.node not in self._behind:
            lines, seen, pending = set[Line](), {constant.node}, [(path, constant)]
            while pending:
                path, definition = pending.pop()
                inside = ast.walk(definition.node) if not _is_assignment(definition) else ()
                lines.add((path, definition.first_line))
                lines.update((path, node.lineno) for node in inside if isinstance(node, ast.stmt))
                calls = {unparse(n.func) for n in ast.walk(definition.node) if isinstance(n, ast.Call)}
                for source, used in self.used(path, range(definition.first_line, definition.last_line + 1)):
                    is_run = isinstance(used.node, Function) and used.name in calls
                    if used.node not in seen and (is_run or not _is_code(used)):
                        seen.add(used.node)
                        pending.append((source, used))
            self._behind[constant.node] = frozenset(lines)
        return self._behind[constant.node]

    def used(self, path: str, lines: Iterable[int]) -> Iterator[tuple[str, Definition]]:
        module = self.module(path)
        for line in lines:
            owner = module.owners.get(line)
            for node in module.reads.get(line, ()):
                if isinstance(node, ast.Attribute):
                    yield from self._attribute(path, node)
                elif not owner or node.id not in _locals(owner.node):
                    yield from self._resolve(path, node.id)
                    if owner and owner.owner and _is_assignment(owner):  # a class's body sees its members
                        yield from ((path, member) for member in module.named.get(f".{node.id}", ()))

    def _attribute(self, path: str, node: ast.Attribute) -> Iterator[tuple[str, Definition]]:
        module, holder = self.module(path), unparse(node.value)
        for source, name in module.imports.get(holder, ()):
            if other := self.file(path, f"{source}.{name}" if source.strip(".") else source + name):
                yield from self._resolve(other, node.attr)
                return
        # An object's class is unknown: take this file's classes, or failing that the ones that it imports.
        if members := module.named.get(f".{node.attr}"):
            yield from ((path, member) for member in members)
            return
        sources = {source for origins in module.imports.values() for source, _ in origins}
        for other in sorted(filter(None, (self.file(path, source) for source in sources))):
            if node.attr in self._texts[other]:
                yield from ((other, member) for member in self.module(other).named.get(f".{node.attr}", ()))

    def _resolve(self, path: str, name: str, hops: int = 4) -> Iterator[tuple[str, Definition]]:
        module = self.module(path)
        yield from ((path, definition) for definition in module.named.get(name, ()))
        for source, original in module.imports.get(name, []) + module.imports.get("*", []) if hops else ():
            if other := self.file(path, source):
                yield from self._resolve(other, name if original == "*" else original, hops - 1)

    def file(self, importer: str, dotted: str) -> str | None:
        """The editable file that an import in `importer` names."""
        if (importer, dotted) not in self._files:
            self._files[importer, dotted] = self._file(importer, dotted)
        return self._files[importer, dotted]

    def _file(self, importer: str, dotted: str) -> str | None:
        relative = dotted.lstrip(".").replace(".", "/")
        folders = list(PurePosixPath(importer).parents)
        if level := len(dotted) - len(dotted.lstrip(".")):
            folders = folders[level - 1 : level]
        else:
            folders = [*reversed(folders), PurePosixPath("src")]
        options = (f"{folder / relative}{end}" for folder in folders for end in (".py", "/__init__.py"))
        return next((path for path in options if dotted and path in self._texts), None)


def _lines(node: ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _is_assignment(definition: Definition) -> bool:
    return isinstance(definition.node, ast.Assign | ast.AnnAssign)


def _is_code(definition: Definition) -> bool:
    return isinstance(definition.node, Function | ast.ClassDef)


def _filled(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement) if not isinstance(statement, ast.If | ast.Try) else ():
        match node:
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.AugAssign(ast.Name(name)):
                yield name
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
                yield name


@lru_cache(maxsize=1 << 10)
def _locals(node: ast.stmt) -> frozenset[str]:
    parts = list(ast.walk(node)) if isinstance(node, Function) else []
    names = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    names |= {part.arg for part in parts if isinstance(part, ast.arg)}
    return frozenset(names.difference(*(part.names for part in parts if isinstance(part, ast.Global))))
