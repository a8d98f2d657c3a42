"""Puts a candidate into the modules that are already imported.

A function gets new code in place, which reaches everything that holds it. For any other edit, the plan has
the statements to run again, by file, with a hole for each changed one.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import gc
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

from .jobs import PlanHole, ReplayPlan
from .project import Project

HOLE = "__metafix_exec__(__metafix_holes__[{}])"


class Functions:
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

    def __init__(self, hole: PlanHole, code: CodeType, functions: Functions) -> None:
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
    def __init__(
        self, plan: ReplayPlan, project: Project, functions: Functions, own: Iterable[ModuleType]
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

    def _copy(self) -> None:
        for taker, name, names in self._copies:
            taker[name] = names[name]

    def _flags(self, path: str) -> int:
        return __future__.annotations.compiler_flag * (path in self._lazy)

    def _compile(self, source: str, path: str) -> CodeType:
        source = "if 1:\n" + source if source[:1] in " \t" else source
        code: CodeType = compile(source, self._paths[path], "exec", self._flags(path), True)
        return code


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
