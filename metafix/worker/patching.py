"""Puts a candidate into the modules that are already imported, and takes it out again.

A function gets new code in place, which reaches everything that holds it. For any other edit, the plan has
the statements to run again, by file, with a hole for each changed one.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .messages import PlanHole, ReplayPlan
from .project import Project, file_of

HOLE = "__metafix_exec__(__metafix_holes__[{}])"
MOST_OBJECTS, MOST_LEVELS = 20_000, 5
_CACHED: Any = type(lru_cache(len))
_ATOMS = (str, bytes, int, float, bool, type(None))


class LiveFunctions:
    """The live functions of editable files."""

    def __init__(self, project: Project) -> None:
        self._names = project.names
        self.by_code: dict[int, list[FunctionType]] = {}
        self.by_place: dict[tuple[str, int, str], CodeType] = {}

    def find_new(self) -> None:
        for each in gc.get_objects():
            if type(each) is FunctionType and (path := self._names[(code := each.__code__).co_filename]):
                self.by_code.setdefault(id(code), []).append(each)
                self.by_place.setdefault((path, code.co_firstlineno, code.co_name), code)
        gc.freeze()  # or a full collection would count against whichever candidate it fell on


class Swap:
    """One function, and the closures that it made on import."""

    def __init__(self, hole: PlanHole, code: CodeType, functions: LiveFunctions) -> None:
        self._name, self._owner, self._header = hole.function, hole.owner, hole.header
        self.functions = functions.by_code[id(code)]
        self._saved = [
            (place, each, each.__code__, each.__defaults__, each.__kwdefaults__)
            for place, part in enumerate(_nested(code))
            for each in functions.by_code.get(id(part), ())
        ]
        self.has_closures = len(self._saved) > len(self.functions)

    def install(self, source: str, path: str, flags: int) -> None:
        whole = f"class {self._owner}:\n{source}" if self._owner else source
        code = compile(whole, path, "exec", flags, True)
        body = list(_nested(code))[1 + bool(self._owner) :]
        parts = list(_nested(next(part for part in body if part.co_name == self._name)))
        self.undo()
        for place, function, *_ in self._saved:
            function.__code__ = parts[place]
        if not source.startswith(self._header):
            self._set_defaults(ast.parse(whole))

    def undo(self) -> None:
        for _, function, *saved in self._saved:
            function.__code__, function.__defaults__, function.__kwdefaults__ = saved  # type: ignore[assignment]

    def _set_defaults(self, tree: ast.AST) -> None:
        parameters = next(node for node in ast.walk(tree) if isinstance(node, ast.arguments))
        for function in self.functions:
            names = function.__globals__
            members = dict(vars(names[self._owner])) if self._owner else {}
            values = {
                node: eval(ast.unparse(node), names, members)
                for node in filter(None, [*parameters.defaults, *parameters.kw_defaults])
            }
            function.__defaults__ = tuple(values[node] for node in parameters.defaults)
            named = zip(parameters.kwonlyargs, parameters.kw_defaults)
            function.__kwdefaults__ = {name.arg: values[node] for name, node in named if node}


class Patcher:
    """Installs and undoes the edits of one plan."""

    def __init__(
        self, plan: ReplayPlan, project: Project, functions: LiveFunctions, own: Iterable[ModuleType]
    ) -> None:
        self._paths, self._home = project.paths, plan.path
        modules = [(path, vars(module)) for path, module in project.editable_modules()]
        self._lazy = {path for path, names in modules if names.get("annotations") is __future__.annotations}
        self._names = next(names for path, names in modules if path == self._home)
        self.swaps = {
            index: Swap(hole, functions.by_place[self._home, hole.line, hole.function], functions)
            for index, hole in enumerate(plan.holes)
            if hole.function
        }
        self.steps = [
            (self._compile("".join(plan.statements[path]), path), names)
            for path, names in modules
            if path in plan.statements
        ]
        self._saved = [(names, dict(names)) for names in [self._names, *(names for _, names in self.steps)]]
        # What the tests have imported by name.
        self._copies = [
            (taker, name, names)
            for taker in map(vars, own)
            for _, names in self.steps
            for name in taker.keys() & names.keys()
            if taker[name] is names[name] and not project.names[taker.get("__file__") or ""]
        ]

    def install(self, sources: list[str], imports: str) -> None:
        holes = {}
        for index, source in enumerate(sources):
            if index in self.swaps:
                self.swaps[index].install(source, self._paths[self._home], self._flags(self._home))
            else:
                holes[index] = self._compile(source, self._home)
        vars(builtins).update(__metafix_holes__=holes, __metafix_exec__=exec)
        if imports:
            exec(imports, self._names)
        for code, names in self.steps:
            exec(code, names)
        self._copy()

    def undo(self) -> None:
        for swap in self.swaps.values():
            swap.undo()
        for names, saved in self._saved:
            for name in names.keys() - saved.keys():
                if not getattr(names[name], "__name__", "").startswith(f"{names['__name__']}."):
                    del names[name]
            names.update(saved)
        self._copy()

    def may_show(self, ran: Iterable[CodeType]) -> bool:
        """Return whether an edit could show in a case that ran this editable code."""
        edited = {swap.functions[0].__code__.co_name for swap in self.swaps.values()}
        has_closures = any(swap.has_closures for swap in self.swaps.values())
        return bool(self.steps) or has_closures or any(code.co_name in edited for code in ran)

    def _copy(self) -> None:
        for taker, name, names in self._copies:
            taker[name] = names[name]

    def _flags(self, path: str) -> int:
        return __future__.annotations.compiler_flag if path in self._lazy else 0

    def _compile(self, source: str, path: str) -> CodeType:
        source = "if 1:\n" + source if source[:1] in " \t" else source
        code: CodeType = compile(source, self._paths[path], "exec", self._flags(path), True)
        return code


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class Rewind:
    """Puts back what cases change in the project's modules, so that no candidate inherits a cache."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.modules: dict[str, ModuleType] = {}  # the project's own, tests too
        self._examined: set[str] = set()
        self._seen: dict[int, object] = {}
        self._steady: list[tuple[Any, Any]] = []  # each object, and a copy of what it held
        self._changing: list[tuple[Any, Any]] = []
        self._caches: list[Any] = []

    def watch(self, *more: object) -> None:
        """Copy the state of the modules imported since last time, and of whatever they lead to."""
        fresh = {name: module for name, module in list(sys.modules.items()) if name not in self._examined}
        self._examined.update(fresh)
        own = {name: module for name, module in fresh.items() if self._project.is_own(file_of(module))}
        self.modules.update(own)
        pending = deque((each, 0) for each in [*more, *own.values()])
        while pending and len(self._seen) < MOST_OBJECTS:
            value, level = pending.popleft()
            if id(value) not in self._seen and level <= MOST_LEVELS:
                self._seen[id(value)] = value
                with suppress(Exception):
                    pending += ((part, level + 1) for part in self._take(value) if type(part) not in _ATOMS)

    def notice(self) -> bool:
        """Return whether anything has changed for the first time. From now on, `restore` covers it."""
        changed = {id(value): (value, held) for value, held in self._steady if _differs(value, held)}
        if changed:
            self._steady = [pair for pair in self._steady if id(pair[0]) not in changed]
            self._changing += changed.values()
        return bool(changed)

    def restore(self) -> None:
        for cache in self._caches:
            cache.cache_clear()
        for value, held in self._changing:
            if _differs(value, held):
                _put_back(value, held)

    def _take(self, value: Any) -> Iterable[object]:
        """Copy what the value holds, if that can change, and return its parts."""
        kind = type(value)
        if issubclass(kind, (dict, list, set, deque)):
            self._steady.append((value, _contents(value)))
            return list(value.values() if isinstance(value, dict) else value)
        if kind is tuple:
            return list(value)
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if issubclass(kind, ModuleType):
            is_own = value in self.modules.values()
        else:
            is_named = kind in (FunctionType, _CACHED) or issubclass(kind, type)
            is_own = (value if is_named else kind).__module__ in self.modules
        if not is_own:
            return ()
        if kind is _CACHED:
            self._caches.append(value)
            return ()
        if kind is FunctionType:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [*(value.__defaults__ or ()), *cells, *vars(value).values()]
        self._steady.append((value, dict(vars(value))))
        return [part for name, part in vars(value).items() if not name.startswith("__")]


def _contents(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value)
    return set(value) if isinstance(value, set) else list(value)


def _differs(value: Any, held: Any) -> bool:
    try:
        if issubclass(type(value), (dict, list, set, deque)):
            return bool((value if type(value) is type(held) else _contents(value)) != held)
        return bool(vars(value) != held)
    except Exception:  # an array, say, that will not be compared
        return True


def _put_back(value: Any, held: Any) -> None:
    if issubclass(type(value), (dict, list, set, deque)):
        value.clear()
        (value.update if isinstance(value, (dict, set)) else value.extend)(held)
        return
    now, owner = vars(value), type if isinstance(value, type) else object
    for name in now.keys() | held.keys():
        if name not in held and (name.startswith("__") or isinstance(now[name], ModuleType)):
            held[name] = now[name]  # Python adds these only once
        elif name not in held:
            owner.__delattr__(value, name)
        elif now.get(name, held) is not held[name]:
            owner.__setattr__(value, name, held[name])
