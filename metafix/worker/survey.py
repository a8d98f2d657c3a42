"""Describes the tests that a runner has collected."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import linecache
import os
import reprlib
import textwrap
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from .messages import CollectedTest, Survey, function_of
from .project import Project, file_of, is_standard

MOST_TEXTS, LONGEST_TEXT = 12, 600
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = 12


def pytest_survey(project: Project, config: Any, collected: dict[str, Any]) -> Survey:
    plugins = [file_of(each) for each in config.pluginmanager.get_plugins() if isinstance(each, ModuleType)]
    # A plugin that the project itself installs is code like any other.
    installed = {file_of(plugin) for plugin, _ in config.pluginmanager.list_plugin_distinfo()}
    for path in set(plugins) - installed:
        project.protect(path)
    return survey(project, collected)


def survey(project: Project, collected: dict[str, Any]) -> Survey:
    tests, siblings = {}, Counter[str]()
    for name, item in collected.items():
        tests[name] = _described(item, siblings[function_of(name)])
        siblings[function_of(name)] += 1
    imported = [name for name, _ in project.editable_modules()]
    return Survey(tests, project.protected, imported, _installed_copy(project, bool(imported)))


def doctest_of(item: Any) -> str | None:
    """Return a doctest's text. It lies in a file that may be editable, so the judge checks it."""
    doctest = getattr(item, "dtest", None)
    return doctest and "".join(f">>> {example.source}{example.want}" for example in doctest.examples)


def function_behind(item: Any) -> Any:
    """Return the function that a test's author wrote, which a library's decorator may hide in a closure."""
    found = [inspect.unwrap(item.function)]
    for function in found:
        if "-packages" not in function.__code__.co_filename:
            return function
        held = (cell.cell_contents for cell in function.__closure__ or ())
        found += (each for each in held if inspect.isfunction(each) and each not in found)
    return found[0]


def _installed_copy(project: Project, is_any_loaded: bool) -> tuple[str, str, str] | None:
    tree = Path(project.tree)
    for top in sorted({_top_module(Path(path)) for path in project.paths.values()}):
        # Elsewhere, a namesake of an installed package is most likely an example or a vendored copy.
        if top.is_relative_to(tree / "src"):
            name = ".".join(top.relative_to(tree / "src").with_suffix("").parts)
        elif top.parent in (tree, tree / "lib") or (top.is_dir() and not is_any_loaded):
            name = top.stem
        else:
            continue
        origin = _origin(name)
        is_own = project.is_own(origin) or project.is_own(project.seen(origin))
        if origin and not is_standard(origin) and not is_own and (top.is_dir() or not is_any_loaded):
            return name, origin, str(top)
    return None


def _origin(module: str) -> str:
    with suppress(Exception):
        spec = importlib.util.find_spec(module)
        if spec and spec.has_location and spec.origin:
            return os.path.realpath(spec.origin)
    return ""


def _top_module(path: Path) -> Path:
    while (path.parent / "__init__.py").is_file() and path.parent != path:
        path = path.parent
    return path


def _described(item: Any, position: int) -> CollectedTest:
    test = CollectedTest(position, doctest_of(item) or "", doctest=doctest_of(item))
    for name, value in getattr(getattr(item, "callspec", None), "params", {}).items():
        with suppress(Exception):
            test.parameters[name] = _BRIEF.repr(value)
        if type(value) is str:
            test.texts.append(value[:LONGEST_TEXT])
    with suppress(Exception):
        function = function_behind(item)
        code = function.__code__
        test.source = test.source or _functions(code.co_filename)[code.co_firstlineno]
        constants = (text for text in code.co_consts if type(text) is str and text != function.__doc__)
        if not test.texts:
            test.texts = [text[:LONGEST_TEXT] for text in constants if text in test.source][:MOST_TEXTS]
    return test


@cache
def _functions(path: str) -> dict[int, str]:
    """Return each function's source by its first line, without decorators: they may list every case."""
    lines, found = linecache.getlines(path), {}
    pending = list(ast.parse("".join(lines)).body)
    for node in pending:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            first = min(each.lineno for each in [node, *node.decorator_list])
            found[first] = textwrap.dedent("".join(lines[node.lineno - 1 : node.end_lineno]))
        else:
            pending += (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt))
    return found
