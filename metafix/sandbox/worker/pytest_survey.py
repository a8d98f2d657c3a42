"""Collects the original's tests and describes them, without running any."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import linecache
import os
import reprlib
import textwrap
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from .project import is_standard
from .pytest_plugin import Plugin, Wrapper, examples

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = 12


class Survey(Plugin):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._seen: set[str] = set()  # the node ids in every file that was opened, selected or not

    @pytest.hookimpl(hookwrapper=True, specname="pytest_make_collect_report")
    def pytest_note_what_was_seen(self, collector: Any) -> Wrapper:
        report = (yield).get_result()
        if isinstance(collector, (pytest.Module, pytest.Class)) and not isinstance(collector, pytest.Package):
            self._seen.update(node.nodeid for node in report.result)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        plugins = [
            each for each in session.config.pluginmanager.get_plugins() if isinstance(each, ModuleType)
        ]
        selected = {node.nodeid for item in session.items for node in item.listchain()}
        found = {
            "tests": {name: _described(item) for name, item in self.named(session.items).items()},
            "errors": {name: why for name, why in self.uncollected.items() if "skipped" not in why},
            "protected": [*self.test_files, *filter(None, (vars(each).get("__file__") for each in plugins))],
            "patterns": session.config.getini("python_files"),
            "has_unselected": bool(self._seen - selected),
            "copy": self._installed_copy(),
        }
        self.channel.ready()
        self.channel.send(found, spoiled=True)

    def _installed_copy(self) -> list[str] | None:
        """A name that should import an editable file, what it imports instead, and that file."""
        project, tree = self.project, Path(self.project.tree)
        is_any_loaded = not project.texts.keys().isdisjoint(project.loaded)
        for top in sorted({_top_module(Path(path)) for path in project.texts}):
            # Elsewhere, a namesake of an installed package is most likely an example or a vendored copy.
            if top.is_relative_to(tree / "src"):
                name = ".".join(top.relative_to(tree / "src").with_suffix("").parts)
            elif top.parent in (tree, tree / "lib") or (top.is_dir() and not is_any_loaded):
                name = top.stem
            else:
                continue
            origin = _origin(name)
            if origin and not is_standard(origin) and not project.is_own(origin):
                return [name, origin, str(top)]
        return None


def _origin(module: str) -> str | None:
    with suppress(ImportError, ValueError, AttributeError):
        spec = importlib.util.find_spec(module)
        if spec and spec.has_location and spec.origin:
            return os.path.realpath(spec.origin)
    return None


def _top_module(path: Path) -> Path:
    while (path.parent / "__init__.py").is_file() and path.parent != path:
        path = path.parent
    return path


def _described(item: Any) -> dict[str, Any]:
    parameters = {}
    for name, value in getattr(getattr(item, "callspec", None), "params", {}).items():
        parameters[name] = _BRIEF.repr(value)
    source = examples(item) or ""
    with suppress(Exception):
        code = inspect.unwrap(item.function).__code__
        source = source or _functions(code.co_filename)[code.co_firstlineno]
    return {"path": str(item.path), "source": source, "parameters": parameters, "examples": examples(item)}


@cache
def _functions(path: str) -> dict[int, str]:
    """By first line. Without decorators, which can hold a table of every other case."""
    lines = linecache.getlines(path)
    return {
        min(each.lineno for each in [node, *node.decorator_list]): textwrap.dedent(
            "".join(lines[node.lineno - 1 : node.end_lineno])
        )
        for node in _definitions(ast.parse("".join(lines)))
    }


def _definitions(parent: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    found = []
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            found.append(node)
        elif isinstance(node, ast.stmt):
            found += _definitions(node)
    return found
